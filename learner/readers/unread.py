"""Labels that no reader takes. They are refused by name, so that their folder is never read as something else."""

import re
from collections.abc import Iterator

from cil.learner.readers.layout import without_role
from cil.learner.readers.listing import some
from cil.learner.readers.stray_masks import find_stray_mask
from cil.learner.readers.tree import MAX_JSON_BYTES, Tree, fold
from cil.runtime.errors import CilError

_DOCUMENTS = (".json", ".jsonl", ".ndjson", ".geojson", ".xml")
LABEL_SUFFIXES = (*_DOCUMENTS, ".csv", ".mat", ".npy", ".npz", ".tsv", ".txt", ".xlsx")
# What gives an export away, what it is, and what to export in its place.
_OTHER_EXPORTS = (
    (rb"<annotations>", "CVAT's own XML", "Segmentation mask 1.1 or COCO 1.0"),
    (rb'"from_name"', "Label Studio's own JSON", "COCO or YOLO, with images"),
    (rb'"shape_attributes"', "VGG Image Annotator's own JSON", "COCO"),
    (rb'["<](bbox|bounding_?[bB]ox|coordinates|points|polygon|rle)[">]', "a format of shapes", "COCO, YOLO or masks"),
)
_FILES_EXAMINED = 20
_BRUSH_MASK = re.compile(r"task-\d+-annotation-\d+-by-.*")


def refuse_unread_labels(tree: Tree) -> None:
    if cause := next(_unread_labels(tree), None):
        raise CilError(cause)


def _unread_labels(tree: Tree) -> Iterator[str]:
    for file in tree.with_suffix(*_DOCUMENTS)[:_FILES_EXAMINED]:
        data = file.read(MAX_JSON_BYTES)
        for mark, kind, instead in _OTHER_EXPORTS:
            if re.search(mark, data):
                yield f"{file} is {kind}, which cil does not read. Export as {instead}."
    for file in tree.with_suffix(".png", ".npy"):
        if _BRUSH_MASK.fullmatch(file.stem):
            yield (
                f"{file} is one of Label Studio's brush masks, whose names do not say which image they label. "
                "Export as 'Brush labels to COCO', or put each mask in masks/ under its image's name."
            )
    label_files = {without_role(file.stem): file for file in tree.with_suffix(*LABEL_SUFFIXES)}
    found = (label_files.get(without_role(image.stem)) or label_files.get(fold(image.name)) for image in tree.images)
    namesakes = list(filter(None, found))
    for_most_images = 2 * len(set(namesakes)) > len({fold(image.stem) for image in tree.images})
    if for_most_images and any(file.read().strip() for file in namesakes):
        yield (
            f"{tree} has a file named after most of its images, such as {namesakes[0]}, in no format that cil reads. "
            "If they are labels, export as COCO, YOLO or masks. If not, move them out."
        )
    if pair := find_stray_mask(tree.images):
        yield (
            f"{tree} holds masks in a layout that cil does not know: {pair.mask} looks like the mask of {pair.image}. "
            "Put the images in images/ and the masks in masks/ under the same names, beside a classes.txt. "
            "If both are pictures to classify, give them unrelated names."
        )


def why_no_labels(tree: Tree) -> CilError:
    others = tree.with_suffix(*LABEL_SUFFIXES)
    unread = f" These are empty, not UTF-8, or in no format that cil reads: {some(others, 3)}." if others else ""
    return CilError(
        f"{tree} has images and no labels.{unread} Add masks/ and classes.txt beside images/, put the images in a "
        "folder for each class, or give the top folder of a labelling tool's export."
    )
