"""`cil eval --html`: one file with the scores, and the worst images with their errors drawn."""

from base64 import b64encode
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from pathlib import Path

from cil.runtime.errors import CilError
from cil.tools.evaluate.calibration import Calibration
from cil.tools.evaluate.pictures import Panel
from cil.tools.evaluate.run import Evaluation
from cil.tools.evaluate.tables import Cell, Table, tables_of
from cil.tools.evaluate.worst import WorstImage

WORST_IMAGES = 12
_DOCTYPE = "<!doctype html>"


def check_destination(out: Path, model: Path) -> None:
    if out.resolve().is_relative_to(model.resolve()):
        raise CilError(f"--html {out} would put pictures into {model}, which holds none. Give --html another place.")
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise CilError(f"--html {out} does not name a page. Give a file's name that ends in .html.")


def picture_notice(result: Evaluation) -> str:
    if not result.worst:
        return "holds no pictures."
    count = f"{len(result.worst)} of your images" if len(result.worst) > 1 else "one of your images"
    return f"holds small copies of {count}. Share and delete it as you would the images themselves."


def render_page(result: Evaluation, command: str) -> str:
    """`command` is how it was made."""
    style = files("cil.tools.evaluate").joinpath("page.css").read_text(encoding="utf-8")
    notes = "".join(f"<li>{escape(note)}</li>" for note in result.notes)
    parts = [
        f'{_DOCTYPE}<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>cil eval: {escape(result.where)}</title><style>{style}</style></head><body>",
        f"<h1>How the model does on {escape(result.where)}</h1>",
        f'<p class="notice">This page {picture_notice(result)}</p>',
        f'<dl class="figures">{"".join(_figures(result))}</dl>',
        f'<ul class="notes">{notes}</ul>' if notes else "",
        *map(_table, tables_of(result)),
        _calibration(result.calibration) if result.calibration else "",
        _worst(result),
        f"<footer><code>{escape(command)}</code><br>",
        f"Engine {escape(result.engine)}, model <code>{result.model_hash}</code></footer></body></html>\n",
    ]
    return "\n".join(parts)


def _figures(result: Evaluation) -> Iterator[str]:
    scores, figures = result.scores, dict[str, Cell]()
    if result.objects and result.boxes_only:
        total = result.objects.all
        figures = {"F1 of objects": total.f1, "Precision": total.precision, "Recall": total.recall}
    elif scores.task == "segmentation":
        figures = {"Mean IoU": scores.overall}
    else:
        figures = {"Accuracy": scores.overall}
    if len(scores.by_class) > 1 and not result.boxes_only:
        weakest = min(scores.by_class, key=scores.by_class.__getitem__)
        figures[f"Weakest class: {weakest}"] = scores.by_class[weakest]
    if result.calibration:
        figures["Calibration error"] = result.calibration.error
    for name, value in (figures | {"Images": scores.images}).items():
        yield f"<div><dt>{escape(name)}</dt><dd>{_text(value)}</dd></div>"


def _text(value: Cell) -> str:
    if isinstance(value, float):
        return f"{value:.1f}%"
    return "&ndash;" if value is None else f"{value:,}" if isinstance(value, int) else escape(value)


def _cell(value: Cell) -> str:
    if isinstance(value, str):
        return f'<th scope="row">{escape(value)}</th>'
    bar = f'<span class="bar"><i style="width:{value:.0f}%"></i></span>' if isinstance(value, float) else ""
    return f"<td>{_text(value)}{bar}</td>"


def _table(table: Table) -> str:
    kinds = ("name" if isinstance(value, str) else "number" for value in table.rows[0])
    header = "".join(
        f'<th scope="col" class="{kind}">{name}</th>' for name, kind in zip(table.columns, kinds, strict=True)
    )
    rows = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in table.rows)
    return (
        f"<section><h2>{table.title}</h2><p>{escape(table.explanation)}</p>"
        f'<div class="scroll"><table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table></div></section>'
    )


def _calibration(calibration: Calibration) -> str:
    explanation = (
        "A score can be trusted if the answers that have it are right about as often as it says. "
        f"Here the two differ by {calibration.error:.1f} points on average: the expected calibration error."
    )
    rows = [(item.score, item.accuracy, item.answers) for item in reversed(calibration.bins)]
    return _table(Table("Scores against accuracy", explanation, ["Mean score", "Right", "Answers"], rows))


def _worst(result: Evaluation) -> str:
    if not result.worst:
        return "<section><h2>The worst images</h2><p>No image has an error.</p></section>"
    if result.scores.task == "classification":
        kind, order = "photos", "The mistakes of which the model is surest come first."
    elif result.boxes_only:
        kind, order = "rows", "The images with the most missed and false objects come first."
    else:
        kind, order = "rows", "The images that cost the mean IoU most come first."
    advice = "Check the labels too: a wrong or missing label looks like the model's error."
    images = "".join(map(_image, result.worst))
    return f'<section><h2>The worst images</h2><p>{order} {advice}</p><div class="{kind}">{images}</div></section>'


def _image(image: WorstImage) -> str:
    findings = "".join(f"<li>{escape(finding)}</li>" for finding in image.findings)
    panels = "".join(_panel(panel, image.name) for panel in image.panels)
    return f'<article><h3>{escape(image.name)}</h3><ul>{findings}</ul><div class="panels">{panels}</div></article>'


def _panel(panel: Panel, name: str) -> str:
    key = "".join(f'<span><i style="background:rgb{colour}"></i>{escape(text)}</span>' for text, colour in panel.key)
    caption = f"<figcaption><b>{panel.title}</b>{key}</figcaption>" if panel.title else ""
    source = f"data:image/jpeg;base64,{b64encode(panel.jpeg).decode()}"
    description = escape(f"{panel.title} {name}".strip())
    return f'<figure><img src="{source}" alt="{description}">{caption}</figure>'
