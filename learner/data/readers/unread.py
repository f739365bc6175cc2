"""Files that no reader takes. One that looks like labels keeps its folder from being read as something else."""

import re
from collections import Counter

from cil.learner.data.readers.layout import words
from cil.learner.data.readers.tree import MAX_TEXT_BYTES, File, Tree
from cil.runtime.errors import CilError
from cil.runtime.wording import count, some

_TEXT = (".csv", ".geojson", ".json", ".jsonl", ".manifest", ".ndjson", ".tsv", ".txt", ".xml")
_BINARY = (".gz", ".h5", ".mat", ".nii", ".npy", ".npz", ".nrrd", ".parquet", ".pkl", ".xlsx")
_LABEL_WORDS = frozenset({"annotation", "annotations", "coco", "instances", "label", "labels"})
_KEYS = (
    rb"annotations?|bbox|bitmap|bndbox|bounding_?box|boxes|category|class|labels?|objects?|polygon|rle|shapes|x_?min"
)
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
            is_text = file.suffix in _TEXT and file.size <= MAX_TEXT_BYTES
            start = file.read()[: 2**16].lower() if is_text else b""
            if kind := next((kind for mark, kind in _MARKS.items() if re.search(mark, start)), None):
                return f"{file} looks like {kind}, which cil does not read."
            if not is_text or (file.suffix != ".txt" and _LABEL_WORDS.intersection(words(file.stem))):
                return f"{file} may hold labels, but it is empty, not UTF-8, or in no format that cil reads."
    return ""


def contents(tree: Tree) -> str:
    groups = Counter((file.suffix or file.stem, "/".join(file.folders) or ".") for file in tree.files)
    return some((f"{count(number, f'{kind} file')} in {place}/" for (kind, place), number in groups.most_common()), 6)


def unrecognised(tree: Tree, formats: str) -> CilError:
    found = unread_labels(tree)
    if not found and tree.with_suffix(".csv", ".tsv"):
        found = "In its table, no column is headed label, class or category."
    return CilError(
        f"{tree} has images and no labels that cil recognises: it holds {contents(tree)}. {found + ' ' * bool(found)}"
        "Put masks/ with the images' names and a classes.txt beside images/, put the images in a folder for each "
        f"class, or export as COCO or YOLO. If it is in a format that cil reads, name it with --format: {formats}."
    )
