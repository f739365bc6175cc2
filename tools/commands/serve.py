"""`cil serve`."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cil.tools.console import DEFAULT_MODEL, EngineOption, JsonOption, ModelOption, output, print_json
from cil.tools.region_options import RoiOption, TileOption

if TYPE_CHECKING:
    from cil.runtime.answers.predictor import LoadedStep

app = typer.Typer()


def _teaching(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Teaching")


@app.command()
def serve(
    context: typer.Context,
    source: Annotated[
        str | None,
        typer.Option("--source", envvar="CIL_SOURCE", help="0, csi://0, rtsp://..., a video or a folder of images."),
    ] = None,
    cameras: Annotated[
        Path | None,
        typer.Option(
            "--cameras", metavar="FILE", help="A YAML file of cameras with their zones and rules, MQTT and Modbus."
        ),
    ] = None,
    zones: Annotated[
        Path | None, typer.Option("--zones", metavar="FILE", help="A YAML file of zones, lines and rules for --source.")
    ] = None,
    modbus: Annotated[
        int | None,
        typer.Option("--modbus", metavar="PORT", min=0, max=65535, help="Take a PLC's triggers on Modbus TCP."),
    ] = None,
    records: Annotated[
        Path | None,
        typer.Option("--records", metavar="DIR", help="Where totals and verdicts last. By default, your data folder."),
    ] = None,
    systemd: Annotated[
        bool, typer.Option("--systemd", help="Print a systemd unit for these settings, and stop.")
    ] = False,
    reuse: Annotated[bool, typer.Option("--reuse/--no-reuse", help="Compute only the patches that changed.")] = True,
    look_every: Annotated[
        float | None,
        typer.Option(
            "--look-every", metavar="SECONDS", min=0, help="The longest that a patch is reused. 0 is --no-reuse."
        ),
    ] = None,
    teach: Annotated[bool, _teaching("Teach classes by pointing at them on the live page.", "--teach")] = False,
    preset: Annotated[str | None, _teaching("For a first step: fast, balanced (the default) or accurate.")] = None,
    size: Annotated[str | None, _teaching("For a first step: the size that frames are stretched to, N or WxH.")] = None,
    device: Annotated[str, _teaching("Where to learn: auto, cpu, cuda or cuda:N.")] = "auto",
    weights: Annotated[Path | None, _teaching("A local folder of pretrained weights (or CIL_WEIGHTS).")] = None,
    port: Annotated[int, typer.Option("--port", min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, typer.Option("--host", help="Any address but localhost needs a token.")] = "127.0.0.1",
    token: Annotated[str | None, typer.Option("--token", envvar="CIL_TOKEN", help="What clients must present.")] = None,
    roi: RoiOption = None,
    tile: TileOption = None,
    model: ModelOption = DEFAULT_MODEL,
    engine: EngineOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Watch cameras, count objects, judge parts, answer over HTTP, and take up new classes without a restart."""
    from cil.runtime.answers.region import Region
    from cil.runtime.cameras.site import plan_site
    from cil.runtime.model.folder import ModelFolder
    from cil.runtime.server import run
    from cil.runtime.sinks.findings import describe_step
    from cil.tools.systemd import print_unit
    from cil.tools.teach.extension import teaching_extension
    from cil.tools.teach.messages import Setup

    def announce(url: str, step: "LoadedStep | None") -> None:
        if as_json:
            print_json({"url": url, **describe_step(step)})
        else:
            served = f"step {step.number} ({step.hash[:12]}) on {step.engine.name}" if step else "without a model"
            output.print(f"Serving {served} at {url}", soft_wrap=True)
        sys.stdout.flush()

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("cil").setLevel(logging.INFO)
    folder, region = ModelFolder(model), Region.parse(roi, tile)
    site = plan_site(model, source, cameras, zones, region, look_every, reuse=reuse, records=records, modbus=modbus)
    extension = teaching_extension(Setup(model, device, weights, preset, size, tile), enabled=teach)
    if systemd:
        print_unit(context, site)
        return
    run.serve(
        folder,
        site,
        host=host,
        port=port,
        token=token,
        engine=engine,
        region=region,
        on_ready=announce,
        extension=extension,
        needs_model=not teach,
    )
