"""What no reader takes. Anything that looks like labels keeps its folder from being read as something else."""

import re
from collections import Counter
from collections.abc import Sequence

from cil.learner.data.readers.layout import role_of, words
from cil.learner.data.readers.listing import Listing, background_entry
from cil.learner.data.readers.scan import Scanned, scan
from cil.learner.data.readers.tree import File, Tree
from cil.runtime.errors import CilError
from cil.runtime.wording import count, some

_TEXT = (".csv", ".geojson", ".json", ".jsonl", ".manifest", ".ndjson", ".tsv", ".txt", ".xml")
_BINARY = (".gz", ".h5", ".mat", ".nii", ".npy", ".npz", ".nrrd", ".parquet", ".pkl", ".xlsx")
_LABEL_WORDS = frozenset({"annotation", "annotations", "coco", "instances", "label", "labels"})
_KEYS = rb"annotations?|bbox|bitmap|bndbox|bounding_?box|category|class|labels?|objects?|polygon|rle|shapes|x_?min"
# What gives a file away, and what it then is. A caption, a camera's settings and a latitude are none of these.
_MARKS = {
    rb"<annotations>": "CVAT's own XML",
    rb'"from_name"': "Label Studio's own JSON",
    rb'"shape_attributes"': "VGG Image Annotator's own JSON",
    rb"darwin[-_]json": "V7's Darwin JSON",
    rb'"segments_info"': "COCO's panoptic format",
    rb"\A[a-z_]+( -?[\d.]+){14}": "KITTI's labels",
    rb"\A.{0,200}(encoded_?pixels|\brle\b)": "a table of masks",
    rb"\A[^\n{<]{0,200}\b(x_?min|bbox|x2)\b": "a table of boxes",
    rb'<(%s)[ >]|"(%s)"\s*:|"(x|left)"\s*:\s*\d' % (_KEYS, _KEYS): "a format of labels",
    rb"(\b\d[\d.]{0,30}([ \t;]{1,30}|\]?,\s{0,60}\[?\s{0,60})-?){3}\d": "rows of coordinates",
}


def may_hold_labels(file: File) -> bool:
    return file.suffix in (*_TEXT, *_BINARY) and not file.name.startswith(("readme", "licen"))


def unread_labels(tree: Tree) -> str:
    """A sentence on the first file that looks like labels. Empty if none does."""
    for file in tree.files:
        if re.match(r"task-\d+-annotation-\d+-by-", file.stem):
            return f"{file} is one of Label Studio's brush masks, whose names do not say which image they label."
        if may_hold_labels(file):
            start = file.read()[: 2**16].lower() if file.suffix in _TEXT else b""
            if kind := next((kind for mark, kind in _MARKS.items() if re.search(mark, start)), None):
                return f"{file} looks like {kind}, which cil does not read."
            if file.suffix in _BINARY or (file.suffix != ".txt" and _LABEL_WORDS.intersection(words(file.stem))):
                return f"{file} may hold labels, but it is empty, not UTF-8, or in no format that cil reads."
    return ""


def hidden_masks(items: Sequence[Scanned]) -> str:
    """A sentence on the masks among these images. A mask has the shape of some photo, or is filed as masks are."""
    files = {item: item.entry.image for item in items if item.look and isinstance(item.entry.image, File)}
    shapes = {item: round(min(item.size_wh) / max(item.size_wh), 2) for item in files}  # it may be scaled or turned
    of_photos = {shapes[item] for item in files if item.look == "photo"}
    stems = Counter((file.folders, file.stem) for file in files.values())
    filed = {
        item for item, file in files.items() if stems[file.folders, file.stem] > 1 or role_of(file.folders) == "labels"
    }
    masks = [item for item in files if item.look in ("mask", "blank") and (shapes[item] in of_photos or item in filed)]
    drawn = [files[item] for item in masks if item.look == "mask"]
    is_many = drawn and 8 * len(masks) >= len(items)  # fewer are plain pictures by chance
    return (
        f"{drawn[0]} looks like a mask, so the folder holds masks in a layout that cil does not know."
        if is_many
        else ""
    )


def contents(tree: Tree) -> str:
    groups = Counter((file.suffix or file.stem, "/".join(file.folders) or ".") for file in tree.files)
    return some((f"{count(number, f'{kind} file')} in {place}/" for (kind, place), number in groups.most_common()), 6)


def unrecognised(tree: Tree, formats: Sequence[str]) -> CilError:
    sample = list(map(background_entry, dict.fromkeys(tree.images[:32] + tree.images[-32:])))
    found = unread_labels(tree) or hidden_masks(
        scan(sample, Listing("", "classification", may_hide_masks=True), None)[0]
    )
    if not found and tree.with_suffix(".csv", ".tsv"):
        found = "In its table, no column is headed label, class or category."
    return CilError(
        f"{tree} has images and no labels that cil recognises: {contents(tree)}. {found}".strip()
        + " Put masks/ with the images' names and a classes.txt beside images/, put the images in a folder for each "
        f"class, or export as COCO or YOLO. If it is in one of these formats, give --format: {', '.join(formats)}."
    )
