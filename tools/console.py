"""What all commands share: their common options, and how they print."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

DEFAULT_MODEL = Path("cil-model")
ModelOption = Annotated[Path, typer.Option("--model", envvar="CIL_MODEL", metavar="DIR", help="The model folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
DeviceOption = Annotated[str, typer.Option("--device", help="auto, cpu, cuda or cuda:N.")]
EngineOption = Annotated[str, typer.Option("--engine", help="auto, trt, cuda, cpu, int8 or openvino.")]
SeedOption = Annotated[int, typer.Option("--seed", help="The same inputs and seed give the same model.")]
CommentOption = Annotated[str | None, typer.Option("--comment", metavar="TEXT", help="Why, for the model's log.")]
MaxDropOption = Annotated[
    float | None,
    typer.Option("--max-drop", metavar="POINTS", help="The most that an old class may fall, in place of the usual 10."),
]
ValOption = Annotated[Path | None, typer.Option("--val", metavar="DIR", help="Judge the old classes on this folder.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Commit the step even if the guard objects.")]
FalseRejectsOption = Annotated[
    float | None,
    typer.Option("--false-rejects", metavar="PERCENT", help="The share of good parts that the threshold may reject."),
]
UnknownOption = Annotated[
    str | None,
    typer.Option(
        "--unknown", metavar="auto|off|DISTANCE", help='When a classifier answers "unknown". It starts at auto.'
    ),
]
MaskThresholdOption = Annotated[
    int | None,
    typer.Option("--mask-threshold", metavar="GREY", help="In soft masks, the class is this grey and above."),
]
WeightsOption = Annotated[
    Path | None, typer.Option("--weights", metavar="DIR", help="A local folder of pretrained weights (or CIL_WEIGHTS).")
]

# Markup is off, because class names and paths are the user's text.
output = Console(markup=False, highlight=False, emoji=False)
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_json(document: Any) -> None:
    sys.stdout.write(json.dumps(document, indent=2, allow_nan=False) + "\n")  # one write, so that it fails whole


def print_note(note: str) -> None:
    messages.print(f"note: {note}")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Numbers are formatted and set to the right. Without column names there is no header."""
    body = list(rows)
    table = Table(title=title, title_justify="left", box=box.SIMPLE, show_header=any(columns))
    table.min_width = len(title or "")  # or a narrow table would wrap its title
    for index, column in enumerate(columns):
        numeric = any(columns) and any(isinstance(row[index], int | float) for row in body)
        table.add_column(column, justify="right" if numeric else "left", overflow="fold")
    for row in body:
        table.add_row(*map(_cell, row))
    output.print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
