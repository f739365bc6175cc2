"""Reading the folders and zips that labelling tools export. See docs/data.md.

A format is one module with `read(tree) -> Listing | None`, which answers None for a tree that is not its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from rich.progress import Progress

from cil.learner.data.dataset import Dataset
from cil.learner.data.readers import class_folders, class_table, coco, labelme, masks, voc, voc_xml, yolo
from cil.learner.data.readers.assemble import assemble, build
from cil.learner.data.readers.checking import check
from cil.learner.data.readers.deep_images import WantedRange, settle_range
from cil.learner.data.readers.deep_images import wanted_range as wanted_range
from cil.learner.data.readers.listing import Listing, background_entry
from cil.learner.data.readers.tree import Tree
from cil.learner.data.readers.unread import refuse_masks, refuse_shapes, why_no_labels
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task
from cil.runtime.wording import some

Reader = Callable[[Tree], Listing | None]

# At most one of these may claim a folder. LabelMe files with flags alone give a classification.
SEGMENTATION: tuple[Reader, ...] = (masks.read, voc.read, coco.read, yolo.read, labelme.read)
# Tried in turn when none does.
CLASSIFICATION: tuple[Reader, ...] = (class_table.read, class_folders.read)

_OTHER_IMAGES = (".avif", ".cr2", ".dcm", ".dng", ".gif", ".heic", ".heif", ".jp2", ".jxl", ".nef")


def read_dataset(
    path: Path,
    *,
    classes: Sequence[str] | None = None,
    scoring: bool = False,
    value_range: WantedRange = "fit",
    mask_threshold: int | None = None,
    model_task: Task | None = None,
    format: str | None = None,
    assume: Sequence[str] = (),
    progress: Progress | None = None,
) -> Dataset:
    """Check a labelled folder or zip, and give its training split; with `scoring`, any held-out split."""
    tree = _open(path)
    listing = _segmentation(tree) or _boxes_or_classes(tree, for_classifier=model_task == "classification")
    if mask_threshold is not None:
        masks.apply_threshold(listing, mask_threshold)
    listing.warnings += _unread_images(tree)
    return assemble(str(tree), listing, classes=classes, scoring=scoring, value_range=value_range, progress=progress)


def read_background(path: Path, *, value_range: WantedRange = "fit", progress: Progress | None = None) -> Dataset:
    """Images that show none of the classes. Labels are not needed; any that are there must be empty."""
    tree = _open(path)
    listing = _segmentation(tree) or voc_xml.read(tree)
    if listing is None or listing.task == "classification":
        _require_images(tree)
        if listing is None:
            refuse_shapes(tree)
            refuse_masks(tree)
        listing = Listing("images", "segmentation", list(map(background_entry, tree.images)))
    checked = check(str(tree), listing, ("train", "validation", "test"), progress)
    if drawn := checked.drawn():
        raise CilError(
            f"{tree} has labels that show {some(drawn)}, and --background is for images without any object. "
            "Give it as --new-classes, or remove the images that show objects."
        )
    data = build(str(tree), checked, (), settle_range(str(tree), checked, value_range, learning=False))
    return replace(data, warnings=(*dict.fromkeys(listing.warnings), *_unread_images(tree)))


def read_good(path: Path, *, value_range: WantedRange = "fit", progress: Progress | None = None) -> Dataset:
    """The good parts of a folder, each with a mask of 0."""
    tree = _open(path)
    _require_images(tree)
    checked = check(
        str(tree), Listing("images", "segmentation", list(map(background_entry, tree.images))), ("train",), progress
    )
    return build(str(tree), checked, (), settle_range(str(tree), checked, value_range, learning=True))


def _open(path: Path) -> Tree:
    tree = Tree(path)
    if not tree.files:
        raise CilError(f"{tree} is empty. Give a folder that holds images.")
    return tree


def _segmentation(tree: Tree) -> Listing | None:
    listings = [listing for read in SEGMENTATION if (listing := read(tree))]
    if len(listings) > 1:
        found = (f"{item.format} ({item.entries[0].label})" if item.entries else item.format for item in listings)
        raise CilError(
            f"{tree} holds labels in more than one format: {' and '.join(found)}. "
            "Give the folder of one export, or move the other labels out."
        )
    if listings and not listings[0].entries:
        _require_images(tree)
    return listings[0] if listings else None


def _boxes_or_classes(tree: Tree, *, for_classifier: bool) -> Listing:
    """Box files come after every other format of shapes: they often lie beside masks or outlines, which say more."""
    readers = (*CLASSIFICATION, voc_xml.read) if for_classifier else (voc_xml.read, *CLASSIFICATION)
    listing = next(filter(None, (read(tree) for read in readers)), None)
    if listing and listing.format != class_folders.FORMAT:
        return listing
    # Almost any layout has folders. They are surely classes if there are several, and the model is a classifier.
    _require_images(tree)
    if not (for_classifier and listing and listing.entries and len(listing.entries[0].legend.declared()) > 1):
        refuse_shapes(tree)
    refuse_masks(tree)
    if listing is None:
        raise why_no_labels(tree)
    return listing


def _require_images(tree: Tree) -> None:
    if not tree.images:
        found = some(sorted({file.suffix or file.stem for file in tree.files}))
        raise CilError(f"{tree} has no images, only {found} files. Add JPEG, PNG, BMP, TIFF, WebP or PNM images.")


def _unread_images(tree: Tree) -> list[str]:
    files = tree.with_suffix(*_OTHER_IMAGES)
    return [f"Images of a kind that cil cannot read are left out: {some(files, 2)}. Convert them."] if files else []
