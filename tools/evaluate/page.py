"""`cil eval --html`: one file with the scores, and the worst images with their errors drawn."""

from cil.tools import pages
from cil.tools.evaluate.run import Evaluation
from cil.tools.evaluate.tables import Table, headline, tables_of

WORST_IMAGES = 12
TITLE = "cil eval: "


def picture_notice(result: Evaluation) -> str:
    if not (shown := len({image.name for image in (*result.worst, *result.worst_parts)})):
        return "holds no pictures."
    count = f"{shown} of your images" if shown > 1 else "one of your images"
    return f"holds small copies of {count}. Share and delete it as you would the images themselves."


def render_page(result: Evaluation, command: str) -> str:
    """`command` is how it was made."""
    return pages.render(
        "cil.tools.evaluate",
        title=TITLE + result.where,
        result=result,
        command=command,
        notice=picture_notice(result),
        figures=headline(result),
        tables=[*tables_of(result), *_calibration(result)],
    )


def _calibration(result: Evaluation) -> list[Table]:
    if not (calibration := result.calibration):
        return []
    explanation = (
        "A score can be trusted if the answers that have it are right about as often as it says. "
        f"Here the two differ by {calibration.error:.1f} points on average: the expected calibration error."
    )
    rows = [(item.score, item.accuracy, item.answers) for item in reversed(calibration.bins)]
    return [Table("Scores against accuracy", explanation, ["Mean score", "Right", "Answers"], rows)]
