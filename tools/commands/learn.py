"""`cil learn`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cil.runtime.errors import CilError
from cil.tools.console import (
    DEFAULT_MODEL,
    DeviceOption,
    JsonOption,
    MaskThresholdOption,
    MaxDropOption,
    ModelOption,
    SeedOption,
    WeightsOption,
)

app = typer.Typer()


def _first(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Fixed by the first step", **settings)


@app.command()
def learn(
    new_classes: Annotated[Path | None, typer.Option(metavar="DIR", help="A labelled folder or zip.")] = None,
    background: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Instead: images that show none of the classes.")
    ] = None,
    model: ModelOption = DEFAULT_MODEL,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="Learn only these of the folder's classes.")
    ] = None,
    mask_threshold: MaskThresholdOption = None,
    fill_boxes: Annotated[bool, typer.Option("--fill-boxes", help="Fill boxes instead of outlining them.")] = False,
    method: Annotated[str | None, _first("mixture (the default), star or praka.")] = None,
    preset: Annotated[str | None, _first("For mixture: fast, balanced (the default) or accurate.")] = None,
    backbone: Annotated[str | None, _first("Such as dinov2-small, dinov2-base or resnet18.")] = None,
    size: Annotated[str | None, _first("The size that images are stretched to.", metavar="N|WxH")] = None,
    tile: Annotated[
        str | None, _first("Learn and predict in tiles of this many pixels, for small objects.", metavar="N|WxH")
    ] = None,
    min_images: Annotated[int | None, _first("The fewest images behind any stored prototype.")] = None,
    value_range: Annotated[
        str | None, _first("The values of 16-bit and float images that are black and white.", metavar="LOW,HIGH|own")
    ] = None,
    budget: Annotated[int | None, typer.Option(metavar="BYTES", help="Hold the store under this size.")] = None,
    unknown: Annotated[
        float | None, typer.Option(metavar="DISTANCE", help='Classification answers "unknown" beyond this; 0 is off.')
    ] = None,
    max_drop: MaxDropOption = None,
    val: Annotated[Path | None, typer.Option(metavar="DIR", help="Judge the old classes on this folder.")] = None,
    epochs: Annotated[int | None, typer.Option(help="For star and praka.")] = None,
    options: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="An option of the method. Repeatable.")
    ] = None,
    device: DeviceOption = "auto",
    weights: WeightsOption = None,
    seed: SeedOption = 0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what the folder holds, and learn nothing.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="PATH", help="With --dry-run: write a contact sheet.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Learn one folder of images as a step, then check and commit its export."""
    from cil.learner.steps.learner import Learner
    from cil.tools.learn.step_table import print_step

    folder = new_classes or background
    if folder is None or (new_classes and background):
        raise CilError("Give one folder: --new-classes DIR, or --background DIR to correct false alarms.")
    if out and not dry_run:
        raise CilError("--out names the contact sheet of --dry-run. To choose the model folder, use --model.")
    chosen = None if classes is None else [name.strip() for name in classes.split(",") if name.strip()]
    if dry_run:
        from cil.learner.data.outlines.boxes import sam_loader
        from cil.learner.flags import FixedFlags
        from cil.tools.learn.dry_run import describe_folder

        flags = FixedFlags.parse(method, backbone, size, preset, min_images, tile)
        describe_folder(
            folder,
            model,
            flags,
            classes=chosen,
            background=background is not None,
            out=out,
            as_json=as_json,
            value_range=value_range,
            mask_threshold=mask_threshold,
            load_sam=None if fill_boxes else sam_loader(device, weights),
        )
        return
    report = Learner(model, device=device, weights=weights, progress=True).learn(
        folder,
        background=background is not None,
        classes=chosen,
        method=method,
        backbone=backbone,
        size=size,
        preset=preset,
        min_images=min_images,
        budget=budget,
        unknown=unknown,
        seed=seed,
        epochs=epochs,
        options=parse_options(options or []),
        max_drop=max_drop,
        val=val,
        value_range=value_range,
        mask_threshold=mask_threshold,
        fill_boxes=fill_boxes,
        tile=tile,
    )
    if report.model_hash:  # under torchrun, the first process alone has a report
        print_step(report, as_json=as_json)


def parse_options(items: list[str]) -> dict[str, str]:
    if bad := [item for item in items if "=" not in item]:
        raise CilError(f"--set {bad[0]} has no value. Write it as --set NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items)}
