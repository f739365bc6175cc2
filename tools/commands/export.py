"""`cil export`."""

from pathlib import Path
from typing import Annotated

import typer

from cil.tools.console import DEFAULT_MODEL, JsonOption, ModelOption, messages, output, print_json

app = typer.Typer()


@app.command()
def export(
    format: Annotated[str, typer.Option("--format", metavar="NAME", help="onnx, trt or triton.")] = "onnx",
    out: Annotated[
        Path | None, typer.Option("--out", metavar="PATH", help="By default, beside the model folder.")
    ] = None,
    model: ModelOption = DEFAULT_MODEL,
    precision: Annotated[
        str | None,
        typer.Option("--precision", metavar="NAME", help="fp16 or fp32. By default, fp16 for trt and otherwise fp32."),
    ] = None,
    single_tile: Annotated[
        bool, typer.Option("--single-tile", help="Export a model that sees tiles. Your program must cut the frames.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Write the model as an ONNX file, TensorRT engines or a Triton repository."""
    from cil.export.formats import export_step

    done = export_step(model, format, out, precision, single_tile=single_tile)
    if as_json:
        document = {"format": format, "out": str(done.path), "precision": done.precision, "model_hash": done.model_hash}
        print_json(document if done.verified is None else {**document, "verified": done.verified})
    else:
        output.print(f"Wrote {done.path} ({format}, {done.precision})", soft_wrap=True)
    if done.verified is False:
        messages.print("These engines are unverified: there is no GPU here to run them. Export again on the device.")
