"""Labels that no reader takes. They are refused by name, so that their folder is never read as something else."""

import re

from cil.learner.data.readers.layout import without_role
from cil.learner.data.readers.stray_masks import find_stray_mask
from cil.learner.data.readers.tree import MAX_JSON_BYTES, File, Tree, fold
from cil.runtime.errors import CilError
from cil.runtime.wording import some

_DOCUMENTS = (".json", ".jsonl", ".ndjson", ".geojson", ".manifest", ".xml")
_ARRAYS = (".h5", ".mat", ".nii", ".npy", ".npz", ".nrrd")
_LABEL_SUFFIXES = (*_DOCUMENTS, *_ARRAYS, ".csv", ".gz", ".parquet", ".pkl", ".tsv", ".txt", ".xlsx")
_FOUR_NUMBERS = rb"(\b\d[\d.]{0,30}[\s,;]{1,30}-?){3}\d"
# A pair of numbers, or a latitude, says where the photo was taken.
_SHAPES = (
    rb'<(bbox|bndbox|polygon)>|"(bitmap|rle|x_?min)"\s*:|"left"\s*:\s*\d|'
    rb'"(bbox|bounding_?[bB]ox|coordinates|points|polygon)"\s*:\s*("|\{(?!\s*"l[ao])|\[\s*([\[{]|%s))' % _FOUR_NUMBERS
)
# What gives an export away, what it is, and what to export in its place.
_OTHER_EXPORTS = (
    (rb"<annotations>", "CVAT's own XML", "Segmentation mask 1.1 or COCO 1.0"),
    (rb'"from_name"', "Label Studio's own JSON", "COCO or YOLO, with images"),
    (rb'"shape_attributes"', "VGG Image Annotator's own JSON", "COCO"),
    (_SHAPES, "a format of shapes", "COCO, YOLO or masks"),
)
_FILES_EXAMINED = 20
_BRUSH_MASK = re.compile(r"task-\d+-annotation-\d+-by-.*")
_IF_CLASSES = "To classify the images as they are, add a CSV file with the columns path and label."


def unread_files(tree: Tree) -> list[File]:
    """Those that could hold labels."""
    return [file for file in tree.with_suffix(*_LABEL_SUFFIXES) if not file.name.startswith(("readme", "licen"))]


def refuse_masks(tree: Tree) -> None:
    for file in tree.with_suffix(".png", ".npy"):
        if _BRUSH_MASK.fullmatch(file.stem):
            raise CilError(
                f"{file} is one of Label Studio's brush masks, whose names do not say which image they label. "
                "Export as 'Brush labels to COCO', or put each mask in masks/ under its image's name."
            )
    if pair := find_stray_mask(tree.images):
        raise CilError(
            f"{tree} holds masks in a layout that cil does not know: {pair.mask} looks like a mask, and {pair.image} "
            "does not. Put the images in images/ and the masks in masks/ under the same names, beside a classes.txt. "
            + _IF_CLASSES
        )


def refuse_shapes(tree: Tree) -> None:
    """A caption or a camera's settings beside each image are no shapes."""
    for file in tree.with_suffix(*_DOCUMENTS)[:_FILES_EXAMINED]:
        data = file.read(MAX_JSON_BYTES)
        for mark, kind, instead in _OTHER_EXPORTS:
            if re.search(mark, data):
                raise CilError(f"{file} is {kind}, which cil does not read. Export as {instead}. {_IF_CLASSES}")
    for file in _namesakes(tree)[:_FILES_EXAMINED]:
        if file.suffix in _ARRAYS or re.search(_FOUR_NUMBERS, file.read()):
            raise CilError(
                f"{tree} has a file named after most of its images, such as {file}, in no format that cil reads. "
                f"If they are labels, export as COCO, YOLO or masks. {_IF_CLASSES}"
            )


def _namesakes(tree: Tree) -> list[File]:
    """The files that bear the images' names, if most images have one."""
    by_name = {without_role(file.stem): file for file in unread_files(tree)}
    found = (by_name.get(without_role(image.stem)) or by_name.get(fold(image.name)) for image in tree.images)
    namesakes = list(dict.fromkeys(filter(None, found)))
    return namesakes if 2 * len(namesakes) > len({fold(image.stem) for image in tree.images}) else []


def why_no_labels(tree: Tree) -> CilError:
    others = [*unread_files(tree), *tree.with_suffix(".gif")]
    unread = f" These are empty, not UTF-8, or in no format that cil reads: {some(others, 3)}." if others else ""
    table = " In the table, no column is headed label, class or category." if tree.with_suffix(".csv", ".tsv") else ""
    return CilError(
        f"{tree} has images and no labels.{unread}{table} Add masks/ and classes.txt beside images/, put the images "
        "in a folder for each class, or give the top folder of a labelling tool's export."
    )
