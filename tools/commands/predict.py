"""`cil predict`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from cil.runtime.wording import count
from cil.tools.console import (
    DEFAULT_MODEL,
    EngineOption,
    JsonOption,
    ModelOption,
    output,
    print_json,
    print_note,
    print_table,
)
from cil.tools.region_options import CameraOption, RoiOption, TileOption, ZonesOption, read_view

app = typer.Typer()


@app.command()
def predict(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="An image, a video or a folder of them.")],
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.")],
    model: ModelOption = DEFAULT_MODEL,
    overlay: Annotated[bool, typer.Option("--overlay", help="Also draw the answers over the images.")] = False,
    objects: Annotated[bool, typer.Option("--objects", help="Also list every object, in objects.csv.")] = False,
    zones: ZonesOption = None,
    camera: CameraOption = None,
    confidence: Annotated[
        bool, typer.Option("--confidence", help="Also write how sure the model is of each pixel.")
    ] = False,
    roi: RoiOption = None,
    tile: TileOption = None,
    reuse: Annotated[
        bool, typer.Option("--reuse/--no-reuse", help="In a video, compute only the patches that changed.")
    ] = True,
    engine: EngineOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Write a mask or a class for each image or video frame, and a verdict where rules or good parts give one."""
    from cil.tools.predict import predict_into

    start, out = time.perf_counter(), out.expanduser()
    region, layout = read_view(zones, camera, roi, tile)
    summary = predict_into(
        source.expanduser(),
        out,
        model,
        engine,
        region,
        overlay=overlay,
        objects=objects,
        confidence=confidence,
        layout=layout,
        reuse=reuse,
        say=print_note,
    )
    seconds = time.perf_counter() - start
    if as_json:
        print_json({**vars(summary), "out": str(out), "seconds": round(seconds, 3)})
    else:
        _print_totals(summary.totals)
        if summary.verdicts:
            tally = ", ".join(f"{number:,} {verdict}" for verdict, number in sorted(summary.verdicts.items())[::-1])
            output.print(f"Verdicts: {tally}. The reasons are in {out / 'verdicts.csv'}", soft_wrap=True)
        images = count(summary.images, "image")
        output.print(f"Predicted {images} on {summary.engine} in {seconds:.1f} s, into {out}", soft_wrap=True)


def _print_totals(totals: list[dict[str, Any]]) -> None:
    zones = [
        (recording["path"], zone["name"], name, entries, float(zone["seconds"][name]))
        for recording in totals
        for zone in recording["zones"]
        for name, entries in zone["entries"].items()
    ]
    lines = [
        (recording["path"], line["name"], name, forward, line["backward"][name])
        for recording in totals
        for line in recording["lines"]
        for name, forward in line["forward"].items()
    ]
    if zones:
        print_table(("Recording", "Zone", "Class", "Entries", "Seconds inside"), zones)
    if lines:
        print_table(("Recording", "Line", "Class", "Forward", "Backward"), lines)
