"""`cil serve`."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cil.tools.console import DEFAULT_MODEL, RARELY, EngineOption, JsonOption, ModelOption, output, print_json
from cil.tools.region_options import RoiOption, TileOption

if TYPE_CHECKING:
    from cil.runtime.answers.predictor import LoadedStep

app = typer.Typer()


def _teaching(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="With --teach")


def _in(panel: str, name: str, text: str, **settings: Any) -> Any:
    return typer.Option(name, help=text, rich_help_panel=panel, **settings)


@app.command()
def serve(
    context: typer.Context,
    source: Annotated[
        str | None,
        typer.Option(
            "--source",
            envvar="CIL_SOURCE",
            metavar="SOURCE",
            help="A camera such as 0, csi://0 or rtsp://..., a video, or images.",
        ),
    ] = None,
    cameras: Annotated[
        Path | None,
        typer.Option(
            "--cameras", metavar="FILE", help="A YAML file of cameras with their zones and rules, MQTT and Modbus."
        ),
    ] = None,
    teach: Annotated[bool, typer.Option("--teach", help="Teach good parts and classes on the live page.")] = False,
    model: ModelOption = DEFAULT_MODEL,
    zones: Annotated[
        Path | None, typer.Option("--zones", metavar="FILE", help="A YAML file of zones, lines and rules for --source.")
    ] = None,
    roi: RoiOption = None,
    tile: TileOption = None,
    records: Annotated[
        Path | None,
        typer.Option("--records", metavar="DIR", help="Where totals and verdicts last. By default, your data folder."),
    ] = None,
    systemd: Annotated[
        bool, typer.Option("--systemd", help="Print a systemd unit for these settings, and stop.")
    ] = False,
    engine: EngineOption = "auto",
    port: Annotated[
        int, _in("Network", "--port", "For HTTP. 0 takes a free one.", metavar="PORT", min=0, max=65535)
    ] = 8000,
    host: Annotated[
        str, _in("Network", "--host", "Where to listen. Any address but localhost needs a token.", metavar="ADDRESS")
    ] = "127.0.0.1",
    token: Annotated[
        str | None, _in("Network", "--token", "What HTTP clients must present.", metavar="TEXT", envvar="CIL_TOKEN")
    ] = None,
    modbus: Annotated[
        int | None,
        _in("Network", "--modbus", "Take a PLC's triggers on Modbus TCP.", metavar="PORT", min=0, max=65535),
    ] = None,
    preset: Annotated[
        str | None, _teaching("For a first step: fast, balanced (the default) or accurate.", "NAME")
    ] = None,
    size: Annotated[str | None, _teaching("For a first step: the size that frames are stretched to.", "N|WxH")] = None,
    device: Annotated[str, _teaching("Where to learn: auto, cpu, cuda or cuda:N.", "NAME")] = "auto",
    weights: Annotated[Path | None, _teaching("A local folder of pretrained weights (or CIL_WEIGHTS).", "DIR")] = None,
    reuse: Annotated[bool, _in(RARELY, "--reuse/--no-reuse", "Compute only the patches that changed.")] = True,
    look_every: Annotated[
        float | None,
        _in(RARELY, "--look-every", "The longest that a patch is reused, by default 10.", metavar="SECONDS", min=0),
    ] = None,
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
