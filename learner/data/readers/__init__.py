"""Reading the folders and zips that labelling tools export. docs/development/readers.md has the design."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rich.progress import Progress

from cil.learner.data.dataset import Dataset
from cil.learner.data.readers import class_folders, class_table, coco, labelme, masks, parts, voc_xml, yolo
from cil.learner.data.readers.assemble import assemble
from cil.learner.data.readers.listing import Listing, Request
from cil.learner.data.readers.tree import Tree
from cil.learner.data.readers.unread import contents, unread_labels, unrecognised
from cil.runtime.errors import CilError

# By their names in --format. A reader fills the listing and gives its format's title, or None if it has no evidence.
READERS: dict[str, Callable[[Tree, Listing], str | None]] = {
    "masks": masks.read,
    "voc": masks.read_voc,
    "coco": coco.read,
    "yolo": yolo.read,
    "labelme": labelme.read,
    "voc-xml": voc_xml.read,
    "parts": parts.read,
    "csv": class_table.read,
    "classes": class_folders.read,
    "images": parts.read_unlabelled,
}


def read_dataset(path: Path, *, progress: Progress | None = None, **options: Any) -> Dataset:
    """Check a folder or zip, and give its training split. The options are the fields of `Request`."""
    tree, request = Tree(path), Request(**options)
    if request.format and request.format not in READERS:
        raise CilError(f"cil reads no format {request.format!r}. Give --format one of: {', '.join(READERS)}.")
    if not tree.files:
        raise CilError(f"{tree} is empty. Give a folder that holds images.")
    for rank in _ranks(request):
        claims = {}
        for name in rank:
            listing = Listing("", "segmentation", request=request)
            if title := READERS[name](tree, listing):
                listing.format, claims[name] = title, listing
        if len(claims) > 1:
            found = " and ".join(f"{listing.format} (--format {name})" for name, listing in claims.items())
            raise CilError(f"{tree} holds labels in more than one format: {found}. Choose one with that flag.")
        for listing in claims.values():
            if (listing.entries or tree.images) and parts.serves(listing):
                return assemble(str(tree), listing, progress, tree.files)
    if not tree.images:
        raise CilError(f"{tree} has no images, only {contents(tree)}. Add JPEG, PNG, BMP, TIFF, WebP or PNM images.")
    if request.format:
        raise CilError(f"{tree} has nothing for --format {request.format}: it holds {contents(tree)}. Leave it out.")
    if request.is_unlabelled:
        raise CilError(f"{unread_labels(tree)} If no image of {tree} shows a class or a defect, give --format images.")
    raise unrecognised(tree, [name for name in READERS if name != "images"])


def _ranks(request: Request) -> list[list[str]]:
    """The first rank with a claim wins. Box files often lie beside masks or outlines, which say more."""
    if request.format:
        return [[request.format]]
    boxes, classes = [["voc-xml"]], [["csv"], ["classes"]]
    later = classes + boxes if request.model_task == "classification" else boxes + classes
    return [["parts"], ["masks", "voc", "coco", "yolo", "labelme"], *later, ["images"]]
