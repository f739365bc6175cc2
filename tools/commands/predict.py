"""`cil predict`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from cil.tools.console import DEFAULT_MODEL, EngineOption, JsonOption, ModelOption, output, print_json, print_note
from cil.tools.region_options import RoiOption, TileOption

app = typer.Typer()


@app.command()
def predict(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="An image, a video or a folder of them.")],
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.")],
    overlay: Annotated[bool, typer.Option("--overlay", help="Also draw the answers over the images.")] = False,
    roi: RoiOption = None,
    tile: TileOption = None,
    model: ModelOption = DEFAULT_MODEL,
    engine: EngineOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Write a mask, or a class, for each image or video frame."""
    from cil.runtime.region import Region
    from cil.tools.predict import predict_into

    start, out = time.perf_counter(), out.expanduser()
    region = Region.parse(roi, tile)
    summary = predict_into(source.expanduser(), out, model, engine, region, overlay=overlay, say=print_note)
    seconds = time.perf_counter() - start
    if as_json:
        print_json({**vars(summary), "out": str(out), "seconds": round(seconds, 3)})
    else:
        count = f"{summary.images:,} image{'s' * (summary.images != 1)}"
        output.print(f"Predicted {count} on {summary.engine} in {seconds:.1f} s, into {out}", soft_wrap=True)
