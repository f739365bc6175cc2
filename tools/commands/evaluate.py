"""`cil eval`."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from cil.runtime.errors import CilError
from cil.tools.console import (
    DEFAULT_MODEL,
    READING,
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
from cil.tools.region_options import CameraOption, RoiOption, TileOption, ZonesOption, read_view

app = typer.Typer()


@app.command("eval")
def evaluate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A labelled folder or zip.")],
    model: ModelOption = DEFAULT_MODEL,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a page. It holds copies of the worst images.")
    ] = None,
    zones: ZonesOption = None,
    camera: CameraOption = None,
    min_score: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=SCORE", help="Try a class's least score, without storing it. May be repeated."),
    ] = None,
    roi: RoiOption = None,
    tile: TileOption = None,
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The format of the labels, where cil cannot tell.", rich_help_panel=READING),
    ] = None,
    assume: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Settle a doubt about the labels, as for cil learn.", rich_help_panel=READING),
    ] = None,
    mask_threshold: MaskThresholdOption = None,
    engine: EngineOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Score the model on a labelled folder, by pixel, object and part, and show where it is wrong."""
    from cil.tools import pages
    from cil.tools.evaluate import evaluate_model, page, tables

    if html:
        html = html.expanduser()
        pages.check_destination(html, page.TITLE)
    region, layout = read_view(zones, camera, roi, tile)
    result = evaluate_model(
        model,
        folder,
        engine,
        roi=region.roi_xywh,
        tile=region.tile_wh,
        layout=layout,
        min_scores=dict(map(_class_and_score, min_score or ())),
        mask_threshold=mask_threshold,
        format=format,
        assume=assume or (),
        worst=page.WORST_IMAGES if html else 0,
    )
    for note in result.notes:
        print_note(note)
    if html:
        flags = {"--model": model, "--zones": zones, "--camera": camera, "--roi": roi, "--tile": tile}
        flags |= {"--format": format, "--assume": assume}
        given = [*flags.items(), ("--mask-threshold", mask_threshold), *(("--min-score", s) for s in min_score or ())]
        words = [str(word) for flag, value in given if value is not None for word in (flag, value)]
        pages.write_page(html, page.render_page(result, shlex.join(["cil", "eval", str(folder), *words])))
        print_note(f"{html} {page.picture_notice(result)}")
    if as_json:
        print_json(result.document())
        return
    for table in tables.tables_of(result):
        print_table(table.columns, table.rows, table.title)
    if parts := result.parts:
        if parts.auroc is not None:
            output.print(f"AUROC of the parts, by {parts.score}: {parts.auroc:.1f}")
        output.print(f"Low and High bound the true share with 95% confidence. {tables.what_is_bad(parts)}")
    if result.calibration:
        output.print(f"Expected calibration error: {result.calibration.error:.1f} points")
    messages.print(f"{result.scores.images:,} images of {result.where}, on {result.engine}")


def _class_and_score(text: str) -> tuple[str, float]:
    name, _, score = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name, float(score)
    raise CilError(f"--min-score {text} names no class and score. Write it as in --min-score crack=0.6")
