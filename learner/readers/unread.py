"""Naming the cause when no reader claims a folder."""

from cil.learner.readers.listing import some
from cil.learner.readers.tree import MAX_JSON_BYTES, Tree
from cil.runtime.errors import CilError

# What gives an export away, what it is, and what to export in its place.
_OTHER_EXPORTS = (
    (b"<annotations>", "CVAT's own XML", "Segmentation mask 1.1 or COCO 1.0"),
    (b'"from_name"', "Label Studio's own JSON", "COCO or YOLO, with images"),
    (b'"shape_attributes"', "VGG Image Annotator's own JSON", "COCO"),
)
_FILES_EXAMINED = 20


def other_export(tree: Tree) -> CilError | None:
    for file in tree.with_suffix(".json", ".xml")[:_FILES_EXAMINED]:
        data = file.read(MAX_JSON_BYTES)
        for mark, kind, instead in _OTHER_EXPORTS:
            if mark in data:
                return CilError(f"{file} is {kind}, which cil does not read. Export as {instead}.")
    return None


def why_no_labels(tree: Tree) -> CilError:
    others = tree.with_suffix(".csv", ".json", ".npy", ".txt", ".xlsx", ".xml")
    unread = f" These are empty, not UTF-8, or in no format that cil reads: {some(others, 3)}." if others else ""
    return other_export(tree) or CilError(
        f"{tree} has images and no labels.{unread} Add masks/ and classes.txt beside images/, put the images in a "
        "folder for each class, or give the top folder of a labelling tool's export."
    )
