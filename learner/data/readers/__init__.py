"""Reading the folders and zips that labelling tools export. See docs/data.md and docs/development/readers.md.

A format is one module with `read(tree, request) -> Listing | None`, which claims a tree only on positive evidence.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from rich.progress import Progress

from cil.learner.data.dataset import Dataset
from cil.learner.data.readers import class_folders, class_table, coco, labelme, masks, parts, voc, voc_xml, yolo
from cil.learner.data.readers.assemble import assemble, assemble_unlabelled
from cil.learner.data.readers.deep_images import WantedRange
from cil.learner.data.readers.deep_images import wanted_range as wanted_range
from cil.learner.data.readers.listing import Listing, background_entry
from cil.learner.data.readers.request import Request, parse_assumptions
from cil.learner.data.readers.scan import scan
from cil.learner.data.readers.sense import refuse_masks
from cil.learner.data.readers.tree import Tree
from cil.learner.data.readers.unread import contents, unread_labels, unrecognised
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task

# By their names in --format.
READERS: dict[str, Callable[[Tree, Request], Listing | None]] = {
    "masks": masks.read,
    "voc": voc.read,
    "coco": coco.read,
    "yolo": yolo.read,
    "labelme": labelme.read,
    "voc-xml": voc_xml.read,
    "parts": parts.read,
    "csv": class_table.read,
    "classes": class_folders.read,
}
# The first rank with a claim wins. Box files often lie beside masks or outlines, which say more.
_SHAPES = (("parts",), ("masks", "voc", "coco", "yolo", "labelme"))
_BOXES, _CLASSES = (("voc-xml",),), (("csv",), ("classes",))
_NO_LABELS = "images"  # the format of --good and --background


def read_dataset(
    path: Path,
    *,
    classes: Sequence[str] | None = None,
    scoring: bool = False,
    value_range: WantedRange = "fit",
    mask_threshold: int | None = None,
    model_task: Task | None = None,
    format: str | None = None,
    assume: str | Sequence[str] = (),
    progress: Progress | None = None,
) -> Dataset:
    """Check a labelled folder or zip, and give its training split; with `scoring`, any held-out split."""
    tree, request = (
        Tree(path),
        Request("scoring" if scoring else "classes", format, parse_assumptions(assume), model_task),
    )
    listing = _claim(
        tree, request, _SHAPES + (_CLASSES + _BOXES if model_task == "classification" else _BOXES + _CLASSES)
    )
    if listing is None:
        sample = map(
            background_entry, dict.fromkeys([] if unread_labels(tree) else tree.images[:32] + tree.images[-32:])
        )
        refuse_masks(tree, scan(list(sample), "classification", None, look=True)[0], "classes")
        raise unrecognised(tree, ", ".join(READERS))
    if scoring and listing.task == "classification" and model_task == "segmentation":
        listing = parts.from_classes(listing) or listing
    if mask_threshold is not None:
        masks.apply_threshold(listing, mask_threshold)
    return assemble(
        str(tree),
        listing,
        classes=classes,
        scoring=scoring,
        value_range=value_range,
        progress=progress,
        files=tree.files,
    )


def read_unlabelled(
    path: Path,
    *,
    good: bool = False,
    value_range: WantedRange = "fit",
    mask_threshold: int | None = None,
    format: str | None = None,
    assume: str | Sequence[str] = (),
    progress: Progress | None = None,
) -> Dataset:
    """Images that show none of the classes, or with `good`, a folder's good training parts. Labels are not needed."""
    tree, request = Tree(path), Request("good" if good else "background", format, parse_assumptions(assume))
    listing = None if format == _NO_LABELS else _claim(tree, request, _SHAPES + _BOXES + _CLASSES * good)
    if listing is None and format is None and (found := unread_labels(tree)):
        raise CilError(f"{found} If no image of {tree} shows a class or a defect, give --format {_NO_LABELS}.")
    if listing and listing.task == "classification":
        if (as_parts := parts.from_classes(listing)) is None and good and listing.format != class_folders.FORMAT:
            raise CilError(f"{tree} has no class called good, ok or normal. Give a folder of the good parts alone.")
        listing = as_parts if good else None
    listing = listing or parts.plain(tree, request)
    if mask_threshold is not None:
        masks.apply_threshold(listing, mask_threshold)
    return assemble_unlabelled(str(tree), listing, value_range, progress, tree.files)


def _claim(tree: Tree, request: Request, ranks: Sequence[Sequence[str]]) -> Listing | None:
    if request.format is not None and request.format not in READERS:
        raise CilError(f"cil reads no format {request.format!r}. Give --format one of: {', '.join(READERS)}.")
    if not tree.files:
        raise CilError(f"{tree} is empty. Give a folder that holds images.")
    for rank in [[request.format]] if request.format else ranks:
        claims = {name: listing for name in rank if (listing := READERS[name](tree, request))}
        if len(claims) > 1:
            found = " and ".join(f"{listing.format} (--format {name})" for name, listing in claims.items())
            raise CilError(f"{tree} holds labels in more than one format: {found}. Choose one with that flag.")
        for listing in claims.values():
            if listing.entries or tree.images:
                return replace(listing, request=request)
    if not tree.images:
        raise CilError(f"{tree} has no images, only {contents(tree)}. Add JPEG, PNG, BMP, TIFF, WebP or PNM images.")
    if request.format:
        raise CilError(f"{tree} has nothing for --format {request.format}: it holds {contents(tree)}. Leave it out.")
    return None
