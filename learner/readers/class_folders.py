"""Classification: a folder a class, with or without split folders."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from cil.learner.readers.layout import Split, read_folder_name, role_of, shared_depth, words
from cil.learner.readers.listing import Drawing, Entry, Listing, NameList, Readable, SizeWH, check_class_count, some
from cil.learner.readers.tree import Tree, fold
from cil.learner.readers.unread import other_export
from cil.runtime.errors import CilError

_LABEL_FILE_WORDS = frozenset({"annotation", "annotations", "coco", "instances", "label", "labels"})


def read(tree: Tree) -> Listing | None:
    # The one folder of a zip is its class when the images lie directly in it.
    top = (tree.title,) if tree.wrapped else ()
    places = {(*top, *file.folders) for file in tree.images}
    nested = {place for place in places if len(place) > len(top)} or places - {()}
    if not nested:
        return None
    depth = min(shared_depth(nested), min(map(len, nested)) - 1)  # of the wrapper folders
    wrappers = next(iter(nested))[:depth]
    splits = {place[depth]: read_folder_name(place[depth]).split for place in nested}
    # "train" is also a vehicle and "valid" a verdict: they are splits only where they hold class folders.
    has_splits = any(splits[place[depth]] and len(place) > depth + 1 for place in nested) and (
        all(splits.values()) or len(set(filter(None, splits.values()))) > 1
    )
    names = {place[depth + has_splits] for place in nested if len(place) > depth + has_splits}
    if _are_not_classes(names, wrappers):
        return None
    unread = tree.with_suffix(".csv", ".json", ".xlsx", ".xml")
    named_as_labels = any(_LABEL_FILE_WORDS.intersection(words(file.stem)) for file in unread)
    if unread and len(names) == 1 and (named_as_labels or read_folder_name(min(names)).split or other_export(tree)):
        return None  # the image folder of an export whose labels no reader took
    inherited = read_folder_name(wrappers[-1]).split if len(wrappers) > len(top) else None
    labelled, loose = [], []
    for file in tree.images:
        place = (*top, *file.folders)[depth:]
        split = splits.get(place[0]) if has_splits and place else inherited or "train"
        if split and len(place) > has_splits:
            labelled.append((file, place[has_splits], split))
        else:
            loose.append(file)
    if len(loose) > len(labelled) and not has_splits:
        raise CilError(f"{tree} has images outside its class folders: {some(loose, 2)}. Move each into its class's.")
    listing = classified("class folders", tree, labelled)
    listing.leave_out("Images outside the class folders", loose)
    if unread:
        listing.warnings.append(f"The classes are the names of the folders. Not read as labels: {some(unread, 2)}.")
    if len(wrappers) > len(top) and not inherited:
        listing.warnings.append(f"The classes are the folders inside {'/'.join(wrappers)}.")
    return listing


def _are_not_classes(names: set[str], wrappers: tuple[str, ...]) -> bool:
    """`images`, `train` beside `val`, and `images/train` are what is left of an export whose labels are missing."""
    meanings = [read_folder_name(name) for name in names]
    if all(meaning.split for meaning in meanings):
        return len(names) > 1 or role_of(wrappers) == "images"
    return all(meaning.role == "images" for meaning in meanings) or "jpegimages" in map(fold, names)


def classified(format_name: str, where: object, images: Iterable[tuple[Readable, str, Split]]) -> Listing:
    """The listing of images that each have a class name and a split."""
    labelled = list(images)
    names = sorted({name for _, name, _ in labelled}, key=lambda name: (fold(name), name))
    check_class_count(where, len(names))
    legend = NameList(names)
    draw = {name: partial(_whole_image, code) for code, name in enumerate(names)}
    entries = [Entry(file, file, draw[name], legend, split) for file, name, split in labelled]
    return Listing(format_name, "classification", entries)


def _whole_image(code: int, size_wh: SizeWH) -> Drawing:
    return Drawing(np.full((1, 1), code, np.uint16))
