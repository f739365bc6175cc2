"""`cil learn`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cil.runtime.errors import CilError
from cil.tools.console import (
    DEFAULT_MODEL,
    RARELY,
    READING,
    CommentOption,
    DeviceOption,
    FalseRejectsOption,
    ForceOption,
    JsonOption,
    MaskThresholdOption,
    MaxDropOption,
    ModelOption,
    SeedOption,
    UnknownOption,
    ValOption,
    WeightsOption,
)

app = typer.Typer()


def _folder(text: str) -> Any:
    return typer.Option(help=text, metavar="DIR")


def _reading(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=READING, **settings)


def _first(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Fixed by the first step", **settings)


def _rarely(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=RARELY, **settings)


@app.command()
def learn(
    new_classes: Annotated[Path | None, _folder("A labelled folder or zip. A known name improves that class.")] = None,
    good: Annotated[Path | None, _folder("Instead: good parts. What is unlike them is then flagged.")] = None,
    background: Annotated[Path | None, _folder("Instead: images that show none of the classes.")] = None,
    view: Annotated[Path | None, _folder('Instead: pictures of a view that gives "cannot judge", but is fine.')] = None,
    model: ModelOption = DEFAULT_MODEL,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what the folder holds, and learn nothing.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="With --dry-run: draw the labels into this picture.")
    ] = None,
    comment: CommentOption = None,
    false_rejects: FalseRejectsOption = None,
    unknown: UnknownOption = None,
    val: ValOption = None,
    max_drop: MaxDropOption = None,
    force: ForceOption = False,
    size: Annotated[
        str | None, _first("The size that images are stretched to. By default it suits the labels.", metavar="N|WxH")
    ] = None,
    tile: Annotated[
        str | None, _first("Learn and predict in tiles of this many pixels, for small objects.", metavar="N|WxH")
    ] = None,
    preset: Annotated[
        str | None, _first("For mixture: fast, balanced (the default) or accurate.", metavar="NAME")
    ] = None,
    min_images: Annotated[int | None, _first("The fewest images behind any stored prototype.", metavar="N")] = None,
    value_range: Annotated[
        str | None, _first("The values of 16-bit and float images that are black and white.", metavar="LOW,HIGH|own")
    ] = None,
    method: Annotated[str | None, _first("mixture (the default), star or praka.", metavar="NAME")] = None,
    backbone: Annotated[str | None, _first("Such as dinov2-small, dinov2-base or resnet18.", metavar="NAME")] = None,
    classes: Annotated[str | None, _reading("Learn only these of the folder's classes.", metavar="A,B")] = None,
    format: Annotated[
        str | None,
        _reading(
            "The format of the labels, where cil cannot tell: masks, voc, coco, yolo, labelme, voc-xml, parts, csv, "
            "classes or images.",
            metavar="NAME",
        ),
    ] = None,
    assume: Annotated[
        str | None,
        _reading("Settle a doubt about the labels. The message that stops a step names the word.", metavar="A,B"),
    ] = None,
    mask_threshold: MaskThresholdOption = None,
    fill_boxes: Annotated[bool, _reading("Fill boxes instead of outlining them.", "--fill-boxes")] = False,
    budget: Annotated[int | None, _rarely("Hold the store under this size from now on.", metavar="BYTES")] = None,
    epochs: Annotated[int | None, _rarely("How long star and praka train.", metavar="N")] = None,
    options: Annotated[
        list[str] | None, _rarely("An option of the method. Repeatable.", "--set", metavar="NAME=VALUE")
    ] = None,
    device: DeviceOption = "auto",
    weights: WeightsOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Learn one folder of images as a step. The guard refuses one that harms a class."""
    from cil.learner.steps.learner import Learner
    from cil.tools.learn.step_table import print_step

    folders = [folder for folder in (new_classes, background, good, view) if folder]
    if len(folders) != 1:
        raise CilError(
            "Give one folder: --new-classes DIR, --good DIR, --view DIR, or --background DIR to correct false alarms."
        )
    if out and not dry_run:
        raise CilError("--out names the contact sheet of --dry-run. To choose the model folder, use --model.")
    reading: dict[str, Any] = {
        "background": background is not None,
        "classes": None if classes is None else [name.strip() for name in classes.split(",") if name.strip()],
        "format": format,
        "assume": assume or (),
        "value_range": value_range,
        "mask_threshold": mask_threshold,
    }
    fixed: dict[str, Any] = {
        "method": method,
        "backbone": backbone,
        "size": size,
        "preset": preset,
        "min_images": min_images,
        "tile": tile,
    }
    if dry_run:
        from cil.learner.data.outlines.boxes import sam_loader
        from cil.learner.flags import FixedFlags
        from cil.tools.learn.dry_run import describe_folder

        load_sam = None if fill_boxes else sam_loader(device, weights)
        reading["good"] = bool(good or view)
        describe_folder(
            folders[0], model, FixedFlags.parse(**fixed), out=out, as_json=as_json, load_sam=load_sam, **reading
        )
        return
    report = Learner(model, device=device, weights=weights, progress=True).learn(
        folders[0],
        **reading,
        **fixed,
        good=good is not None,
        view=view is not None,
        fill_boxes=fill_boxes,
        budget=budget,
        unknown=unknown,
        false_rejects=false_rejects,
        seed=seed,
        epochs=epochs,
        options=parse_options(options or []),
        max_drop=max_drop,
        val=val,
        force=force,
        comment=comment,
    )
    if report.model_hash:  # under torchrun, the first process alone has a report
        print_step(report, as_json=as_json)


def parse_options(items: list[str]) -> dict[str, str]:
    if bad := [item for item in items if "=" not in item]:
        raise CilError(f"--set {bad[0]} has no value. Write it as --set NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items)}
