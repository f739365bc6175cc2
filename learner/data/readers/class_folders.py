"""Classification: a folder a class, with or without split folders."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from cil.learner.data.readers.layout import Split, read_folder_name, role_of, shared_depth
from cil.learner.data.readers.listing import Drawing, Entry, Listing, NameList, Readable, SizeWH, check_class_count
from cil.learner.data.readers.tree import File, Tree, fold
from cil.learner.data.readers.unread import may_hold_labels, unread_labels

_VAGUE = frozenset({"all", "data", "dataset", "files", "frames", "photos", "pics", "pictures", "raw", "rgb"})


def read(tree: Tree, listing: Listing) -> str | None:
    top = (tree.title,) if tree.wrapped else ()  # the one folder of a zip is the class of the images directly in it
    paths = {file: (*top, *file.folders) for file in tree.images}
    if not (nested := {path for path in paths.values() if len(path) > len(top)} or {*paths.values()} - {()}):
        return None
    depth = min(shared_depth(nested), min(map(len, nested)) - 1)
    wrappers, places = min(nested)[len(top) : depth], {path[depth:] for path in nested}
    splits = {place[0]: _split(place[0]) for place in places}
    # "train" is also a vehicle and "valid" a verdict: they are splits only where they hold class folders.
    hold_folders = any(splits[place[0]] and len(place) > 1 for place in places)
    on_top = hold_folders and (all(splits.values()) or len(set(splits.values()) - {None}) > 1)
    inside = not on_top and all(len(place) > 1 and _split(place[1]) for place in places)
    above = _split(wrappers[-1]) if wrappers else None
    found: dict[File, tuple[str, Split]] = {}
    for file, path in paths.items():
        if len(place := path[depth:]) > on_top and (not on_top or splits[place[0]]):
            split = splits[place[0]] if on_top else _split(place[1]) if inside else above
            found[file] = place[on_top], split or "train"
    names = {name for name, _ in found.values()}
    # Almost any layout has folders. They are surely classes if there are several, and the model is a classifier.
    is_expected = listing.request.model_task == "classification" and len(names) > 1
    is_other_layout = (
        _name_no_classes(names, has_hints=role_of(wrappers) == "images" or any(map(may_hold_labels, tree.files)))
        or (inside and all(len(place) > 2 for place in places))  # as in leftImg8bit/train/bonn
        or any(role_of(file.folders) == "labels" for file in paths.keys() - found.keys())
    )
    if not listing.request.format and (is_other_layout or (not is_expected and unread_labels(tree))):
        return None
    no_class = "Unlabeled" if any(file.name == "readme.roboflow.txt" for file in tree.files) else "no_label"  # CVAT's
    unclassed = (file for file, (name, _) in found.items() if name == no_class)
    listing.leave_out(f"{no_class}/ is where a tool puts images without a class, so they", unclassed, meant=True)
    listing.entries = class_entries(tree, [(file, *place) for file, place in found.items() if place[0] != no_class])
    listing.task, listing.others = "classification", "Images outside the class folders"
    listing.may_hide_masks = not listing.request.format
    if wrappers and not above:
        listing.warnings.append(f"The classes are the folders inside {'/'.join(wrappers)}.")
    return "class folders"


def _split(name: str) -> Split | None:
    return read_folder_name(name).split


def _name_no_classes(names: Collection[str], *, has_hints: bool) -> bool:
    """`images`, `data`, and `train` beside `val` are what is left of an export whose labels no reader took."""
    if all(map(_split, names)):
        return len(names) > 1 or has_hints
    holders = [name for name in names if read_folder_name(name).role == "images"]
    # Among several others, `images` may be a kind of page, as tables and charts are.
    return bool(holders and len(names) <= 2) or all(name in holders or fold(name) in _VAGUE for name in names)


def class_entries(where: object, labelled: Sequence[tuple[Readable, str, Split]]) -> list[Entry]:
    names = sorted({name for _, name, _ in labelled}, key=lambda name: (fold(name), name))
    check_class_count(where, len(names))
    legend, draw = NameList(names), {name: partial(_whole_image, code) for code, name in enumerate(names)}
    return [Entry(file, file, draw[name], legend, split, name) for file, name, split in labelled]


def _whole_image(code: int, size_wh: SizeWH) -> Drawing:
    return Drawing(np.full((1, 1), code, np.uint16))
