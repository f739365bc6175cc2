"""The runs of a benchmark, summed up over seeds and class orders."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean, stdev

from cil.runtime.model.manifest import Task
from cil.tools.bench.metrics import Score
from cil.tools.bench.published import Figures
from cil.tools.bench.run import Run

SCORES = ("old", "new", "all", "average", "forgetting")
_OF_LAST_STEP = ("old", "new", "all", "without_background")
COSTS = ("store_bytes", "head_bytes", "image_bytes", "seconds")
Table = tuple[list[str], list[list[object]]]


@dataclass(frozen=True)
class Spread:
    mean: float
    std: float | None  # the sample standard deviation; None for one run

    def __str__(self) -> str:
        return f"{self.mean:.1f}" if self.std is None else f"{self.mean:.1f} ±{self.std:.1f}"


@dataclass(frozen=True)
class Result:
    """All the runs of one contender."""

    name: str
    summary: dict[str, Spread | None]
    published: Figures | None
    runs: list[Run]


@dataclass(frozen=True)
class Report:
    data: str
    data_set: str
    task: Task
    protocol: str
    disjoint: bool
    training_images: int
    test_images: int
    device: str
    results: list[Result]
    notes: list[str]
    shots: int | None = None

    @property
    def measure(self) -> str:
        return "mIoU with background" if self.task == "segmentation" else "accuracy"

    @property
    def title(self) -> str:
        shots = f", {self.shots}-shot" if self.shots else ""
        return f"{self.data}, {self.protocol}{' disjoint' if self.disjoint else ''}{shots}"

    def score_table(self) -> Table:
        rows: list[list[object]] = []
        scores = (*SCORES, "without_background") if self.task == "segmentation" else SCORES
        for result in self.results:
            rows.append([result.name, *map(result.summary.get, scores)])
            if result.published:
                rows.append([f"{result.name}, published", *map(result.published.get, scores)])
        return ["Method", *(name.replace("without_", "all without ").capitalize() for name in scores)], rows

    def cost_table(self) -> Table:
        rows: list[list[object]] = [
            [result.name, *(spread and round(spread.mean) for spread in map(result.summary.get, COSTS))]
            for result in self.results
        ]
        return ["Method", *(name.replace("_", " ").capitalize() for name in COSTS)], rows


def spread_of(values: Sequence[Score]) -> Spread | None:
    known = [float(value) for value in values if value is not None]
    return Spread(mean(known), stdev(known) if len(known) > 1 else None) if known else None


def summarise(runs: Sequence[Run], published: Figures | None) -> Result:
    of_last_step = {name: [getattr(run.stages[-1], name) for run in runs] for name in _OF_LAST_STEP}
    of_run = {
        name: [getattr(run, name) for run in runs] for name in ("average", "forgetting", "mean_forgetting", *COSTS)
    }
    summary = {name: spread_of(values) for name, values in (of_last_step | of_run).items()}
    return Result(runs[0].name, summary, published, list(runs))
