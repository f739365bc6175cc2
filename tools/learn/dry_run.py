"""`cil learn --dry-run`: what a folder holds. It leaves the model alone, and loads torch only to draw outlines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from cil.learner.data.dataset import Dataset
from cil.learner.data.outlines.boxes import SamLoader, plan_for_boxes
from cil.learner.flags import FixedFlags
from cil.learner.mixture import recipe
from cil.learner.steps.class_sizes import Sizing, size_step
from cil.learner.steps.reading import ReadOptions
from cil.learner.steps.records import is_learned
from cil.runtime.errors import raise_together
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.model.manifest import Manifest
from cil.runtime.progress import progress_bars
from cil.runtime.wording import count
from cil.tools.console import messages, output, print_json, print_table
from cil.tools.learn.contact_sheet import sheet_path, write_contact_sheet
from cil.tools.learn.step_table import print_sizes


def describe_folder(
    folder: Path,
    model: Path,
    flags: FixedFlags,
    *,
    classes: Sequence[str] | None,
    background: bool,
    out: Path | None,
    as_json: bool,
    value_range: str | None = None,
    mask_threshold: int | None = None,
    load_sam: SamLoader | None = None,
    good: bool = False,
    format: str | None = None,
    assume: str | Sequence[str] = (),
) -> None:
    sheet = sheet_path(out, folder) if out else None
    snapshot = ModelFolder(model).load() if ModelFolder(model).exists() else None
    flags.check(snapshot)
    with progress_bars() as progress:
        reading = ReadOptions.of(
            snapshot, classes, background, value_range, mask_threshold, good=good, format=format, assume=assume
        )
        data = reading.folder(folder, progress)
    if sheet:
        write_contact_sheet(data, sheet, load_sam)
    sizes = _sizing(data, snapshot, flags)
    told = (*sizes.notes, *(f"The step would be refused. {item.text}" for item in sizes.objections)) if sizes else ()
    data = replace(data, warnings=(*data.warnings, *plan_for_boxes(data, fill=load_sam is None), *told))
    summary = {
        **_summarise(data, snapshot.manifest if snapshot else None),
        "size": sizes and sizes.settings.size,
        "tile": sizes and sizes.settings.tile,
        "class_sizes": sizes.sides if sizes else {},
        "contact_sheet": sheet and str(sheet),
    }
    if as_json:
        print_json(summary)
    else:
        _print(data, summary)
    raise_together(data.where, data.doubts)


def _sizing(data: Dataset, snapshot: Snapshot | None, flags: FixedFlags) -> Sizing | None:
    """None for a new model of another method than the default, which would need torch to tell."""
    if snapshot is None and flags.method not in (None, "mixture"):
        return None
    return size_step(data, snapshot.manifest if snapshot else None, flags, recipe.configure)


def _summarise(data: Dataset, manifest: Manifest | None) -> dict[str, Any]:
    """Shares are in percent: of all pixels, or of all images for classification."""
    areas = (sample.size_wh[0] * sample.size_wh[1] for sample in data.samples)
    total = sum(areas) if data.task == "segmentation" else len(data.samples)
    images = Counter(label for sample in data.samples for label in sample.labels)
    return {
        "format": data.format,
        "task": data.task,
        "images": len(data.samples),
        "held_out_images": len(data.validation.samples) if data.validation else 0,
        "classes": [
            {
                "name": name,
                "known": bool(manifest and manifest.find(name)),
                "images": images[label],
                "share": 100 * data.pixel_counts[label] / total,
            }
            for label, name in enumerate(data.names[1:], 1)
        ],
        "background_share": 100 * data.pixel_counts[0] / total,
        "ignored_share": 100 * (total - sum(data.pixel_counts)) / total,
        "already_learned": bool(manifest and is_learned(manifest, data)),
        "account": data.account and asdict(data.account),
        "warnings": list(data.warnings),
        "doubts": list(data.doubts),
    }


def _print(data: Dataset, summary: dict[str, Any]) -> None:
    output.print(f"{data.where}: {data.format}, {data.task}, {count(len(data.samples), 'image')}", soft_wrap=True)
    output.print(str(data.account))
    rows = [
        (item["name"], "known" if item["known"] else "new", item["images"], item["share"])
        for item in summary["classes"]
    ]
    if data.task == "segmentation":
        rows.append(("(none of these)", "", data.images_with(0), summary["background_share"]))
    if summary["ignored_share"]:
        rows.append(("(ignored)", "", None, summary["ignored_share"]))
    print_table(["Class", "", "Images", "% of pixels" if data.task == "segmentation" else "% of images"], rows)
    if summary["size"]:
        print_sizes(summary["size"], summary["tile"], summary["class_sizes"])
    for warning in data.warnings:
        messages.print(f"note: {warning}")
    if summary["already_learned"]:
        messages.print("note: The model has already learned this folder, and would not change.")
    if summary["contact_sheet"]:
        output.print(f"Contact sheet: {summary['contact_sheet']}", soft_wrap=True)
