"""Classification: a folder a class, with or without split folders."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cil.learner.data.readers.layout import Split, read_folder_name, role_of, shared_depth, words
from cil.learner.data.readers.listing import Drawing, Entry, Listing, NameList, Readable, SizeWH, check_class_count
from cil.learner.data.readers.tree import File, Tree, fold
from cil.learner.data.readers.unread import unread_files
from cil.runtime.errors import CilError
from cil.runtime.wording import some

FORMAT = "class folders"
_LABEL_FILE_WORDS = frozenset({"annotation", "annotations", "coco", "instances", "label", "labels"})
_IMAGE_FOLDERS = frozenset({"images", "imgs"})
# A lone folder of such a name is no class, if a file beside it may hold the labels.
_VAGUE_FOLDERS = frozenset({"all", "data", "dataset", "files", "frames", "photos", "pics", "pictures", "raw", "rgb"})
Place = tuple[str, ...]


class _Layout(NamedTuple):
    top: Place  # the one folder of a zip, which is its class when the images lie directly in it
    wrappers: Place  # the folders above the splits or the classes
    has_splits: bool
    places: set[Place]  # of the images, from the class's folder down
    has_inner_splits: bool = False  # as in cat/train and cat/val

    def split_and_class(self, file: File) -> tuple[Split, str] | None:
        place = (*self.top, *file.folders)[len(self.wrappers) :]
        if not self.has_splits:
            inner = read_folder_name(place[1]).split if place and self.has_inner_splits else None
            return (inner or self.wrapper_split or "train", place[0]) if place else None
        split = read_folder_name(place[0]).split if len(place) > 1 else None
        return (split, place[1]) if split else None

    @property
    def is_wrapped(self) -> bool:
        return len(self.wrappers) > len(self.top)

    @property
    def wrapper_split(self) -> Split | None:
        return read_folder_name(self.wrappers[-1]).split if self.is_wrapped else None


def read(tree: Tree) -> Listing | None:
    layout = _find_layout(tree)
    if layout is None or _is_rest_of_an_export(tree, layout):
        return None
    found = {file: place for file in tree.images if (place := layout.split_and_class(file))}
    loose = [file for file in tree.images if file not in found]
    if len(loose) > len(found) and not layout.has_splits:
        raise CilError(f"{tree} has images outside its class folders: {some(loose, 2)}. Move each into its class's.")
    _refuse_other_layouts(tree, layout, loose)
    from_roboflow = any(file.name == "readme.roboflow.txt" for file in tree.files)
    no_class = "Unlabeled" if from_roboflow else "no_label"  # CVAT's
    labelled = [(file, name, split) for file, (split, name) in found.items() if name != no_class]
    listing = classified(FORMAT, tree, labelled)
    listing.leave_out("Images outside the class folders", loose)
    if len(labelled) < len(found):
        listing.warnings.append(
            f"{no_class}/ is where a labelling tool puts images without a class, so its {len(found) - len(labelled):,} "
            "images are left out. If it is a class, rename the folder."
        )
    if unread := unread_files(tree):
        listing.warnings.append(f"The classes are the names of the folders. Not read as labels: {some(unread, 2)}.")
    if layout.is_wrapped and not layout.wrapper_split:
        listing.warnings.append(f"The classes are the folders inside {'/'.join(layout.wrappers)}.")
    return listing


def _find_layout(tree: Tree) -> _Layout | None:
    top = (tree.title,) if tree.wrapped else ()
    places = {(*top, *file.folders) for file in tree.images}
    nested = {place for place in places if len(place) > len(top)} or places - {()}
    if not nested:
        return None
    depth = min(shared_depth(nested), min(map(len, nested)) - 1)
    wrappers = next(iter(nested))[:depth]
    below = {place[depth:] for place in nested}
    splits = {place[0]: read_folder_name(place[0]).split for place in below}
    # "train" is also a vehicle and "valid" a verdict: they are splits only where they hold class folders.
    hold_folders = any(splits[place[0]] and len(place) > 1 for place in below)
    several_splits = len(set(filter(None, splits.values()))) > 1
    if hold_folders and (all(splits.values()) or several_splits):
        return _Layout(top, wrappers, True, {place[1:] for place in below if len(place) > 1})
    has_inner_splits = all(len(place) > 1 and read_folder_name(place[1]).split for place in below)
    return _Layout(top, wrappers, False, below, has_inner_splits)


def _is_rest_of_an_export(tree: Tree, layout: _Layout) -> bool:
    """`images`, `train` beside `val`, and `images/train` are what is left of an export whose labels no reader took."""
    names = {place[0] for place in layout.places}
    meanings = [read_folder_name(name) for name in names]
    unread = unread_files(tree)
    if all(meaning.split for meaning in meanings):
        return len(names) > 1 or role_of(layout.wrappers) == "images" or bool(unread)
    # Among several others, `images` may be a kind of page, as tables and charts are.
    has_image_folder = "jpegimages" in map(fold, names) or (len(names) == 2 and _IMAGE_FOLDERS & {*map(fold, names)})
    if has_image_folder or all(meaning.role == "images" for meaning in meanings):
        return True
    if len(names) > 1 or not unread:
        return False
    tables = (file for file in unread if file.suffix != ".txt")  # labels.txt may only name the class
    return fold(min(names)) in _VAGUE_FOLDERS or any(_LABEL_FILE_WORDS & {*words(file.stem)} for file in tables)


def _refuse_other_layouts(tree: Tree, layout: _Layout, loose: Sequence[File]) -> None:
    if masks := [file for file in loose if role_of(file.folders) == "labels"]:
        raise CilError(
            f"{tree} holds masks beside its class folders: {some(masks, 2)}. To learn from them, put the images in "
            "images/ and the masks in masks/ under the same names. To classify the images, move the masks out."
        )
    if layout.has_inner_splits and all(len(place) > 2 for place in layout.places):
        raise CilError(
            f"{tree} has its splits inside other folders, such as {'/'.join(min(layout.places))}. Put the splits on "
            "top, as in train/CLASS/, or put images and masks in images/train/ and masks/train/."
        )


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
