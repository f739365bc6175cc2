"""`cil eval`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from cil.runtime.files import write_atomically
from cil.tools.console import (
    DEFAULT_MODEL,
    EngineOption,
    JsonOption,
    MaskThresholdOption,
    ModelOption,
    messages,
    output,
    print_json,
    print_note,
    print_table,
)
from cil.tools.region_options import RoiOption, TileOption

app = typer.Typer()


@app.command("eval")
def evaluate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A labelled folder or zip.")],
    model: ModelOption = DEFAULT_MODEL,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a page. It holds copies of the worst images.")
    ] = None,
    roi: RoiOption = None,
    tile: TileOption = None,
    mask_threshold: MaskThresholdOption = None,
    engine: EngineOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Score the model on a labelled folder, and show where it is wrong."""
    from cil.tools.evaluate import evaluate_model, page, tables

    if html:
        html = html.expanduser()
        page.check_destination(html, model.expanduser())
    worst = page.WORST_IMAGES if html else 0
    result = evaluate_model(model, folder, engine, roi=roi, tile=tile, mask_threshold=mask_threshold, worst=worst)
    for note in result.notes:
        print_note(note)
    if html:
        flags = {"--model": model, "--roi": roi, "--tile": tile, "--mask-threshold": mask_threshold}
        words = [str(word) for flag, value in flags.items() if value is not None for word in (flag, value)]
        text = page.render_page(result, shlex.join(["cil", "eval", str(folder), *words]))
        write_atomically(html, text.encode(errors="replace"))  # a file's name need not be valid text
        print_note(f"{html} {page.picture_notice(result)}")
    if as_json:
        print_json(result.document())
        return
    for table in tables.tables_of(result):
        print_table(table.columns, table.rows, table.title)
    if result.calibration:
        output.print(f"Expected calibration error: {result.calibration.error:.1f} points")
    messages.print(f"{result.scores.images:,} images of {result.where}, on {result.engine}")
