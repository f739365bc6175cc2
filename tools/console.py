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
GUARD, READING, RARELY = "The guard", "Reading the folder", "Rarely needed"  # panels of --help
ModelOption = Annotated[Path, typer.Option("--model", envvar="CIL_MODEL", metavar="DIR", help="The model folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
DeviceOption = Annotated[
    str,
    typer.Option("--device", metavar="NAME", help="Where to learn: auto, cpu, cuda or cuda:N.", rich_help_panel=RARELY),
]
EngineOption = Annotated[
    str, typer.Option("--engine", metavar="NAME", help="What runs the model: auto, trt, cuda, cpu, int8 or openvino.")
]
SeedOption = Annotated[
    int,
    typer.Option(
        "--seed",
        metavar="N",
        help="With as many CPU threads, the same seed gives the same model.",
        rich_help_panel=RARELY,
    ),
]
CommentOption = Annotated[str | None, typer.Option("--comment", metavar="TEXT", help="Why, for the model's log.")]
MaxDropOption = Annotated[
    float | None,
    typer.Option(
        "--max-drop",
        metavar="POINTS",
        help="The most that an old class may fall. By default half its score, and in segmentation 10 points.",
        rich_help_panel=GUARD,
    ),
]
ValOption = Annotated[
    Path | None,
    typer.Option("--val", metavar="DIR", help="Judge the old classes on this labelled folder.", rich_help_panel=GUARD),
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Commit the step even if the guard objects.", rich_help_panel=GUARD)
]
FalseRejectsOption = Annotated[
    float | None,
    typer.Option("--false-rejects", metavar="PERCENT", help="The share of good parts that may fail. It starts at 5."),
]
UnknownOption = Annotated[
    str | None,
    typer.Option(
        "--unknown", metavar="WHEN", help='When a classifier answers "unknown": auto, off, or beyond a distance.'
    ),
]
MaskThresholdOption = Annotated[
    int | None,
    typer.Option(
        "--mask-threshold",
        metavar="GREY",
        help="In soft masks, the class is this grey and above.",
        rich_help_panel=READING,
    ),
]
WeightsOption = Annotated[
    Path | None,
    typer.Option(
        "--weights",
        metavar="DIR",
        help="A local folder of pretrained weights (or CIL_WEIGHTS).",
        rich_help_panel=RARELY,
    ),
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
    if output.measure(table).maximum >= output.width:
        _stack_headings_of_numbers(table)
    output.print(table)


def _stack_headings_of_numbers(table: Table) -> None:
    """Or rich would narrow all wide columns alike, and break names and headings within a word."""
    for column in table.columns:
        if column.justify == "right":
            column.max_width = max(map(len, [*str(column.header).split(), *map(str, column.cells)]))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
