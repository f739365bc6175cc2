"""The score after each step, one line a contender."""

import io

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cil.tools.bench.report import Report, spread_of


def plot_png(report: Report) -> bytes:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for result in report.results:
        steps = zip(*(run.stages for run in result.runs), strict=True)
        points = {stages[0].classes: spread for stages in steps if (spread := spread_of([s.all for s in stages]))}
        means, errors = [point.mean for point in points.values()], [point.std or 0 for point in points.values()]
        style = "D" if len(points) == 1 else "o--" if result.name.endswith("fine-tuning") else "o-"
        axes.errorbar(list(points), means, errors, fmt=style, label=result.name, clip_on=False)
        if result.published:
            axes.plot(max(points), result.published["all"], "k*", label=f"{result.name}, published")
    axes.set(xlabel="Classes learned", ylabel=f"{report.measure} over them, %", ylim=(0, 100))
    axes.set_title(report.title, parse_math=False, loc="left")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return to_png(figure)


def to_png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return picture.getvalue()
