"""Mask folders: the plain step folder, and the semantic masks of Roboflow and Ultralytics."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from cil.learner.data.readers.class_lists import ClassList, ClassLists, read_yaml
from cil.learner.data.readers.layout import (
    Split,
    folder_splits,
    kind_of,
    place_of,
    read_folder_name,
    role_of,
    voc_role_of,
)
from cil.learner.data.readers.listing import Entry, Listing
from cil.learner.data.readers.locate import path_parts
from cil.learner.data.readers.mask_values import MaskLegend, draw_mask, draw_mask_with_objects, draw_thresholded
from cil.learner.data.readers.pairs import ENDINGS, in_labelled_splits, only_label, pair_by_name, pair_with_folder
from cil.learner.data.readers.request import Request
from cil.learner.data.readers.tree import File, Tree, fold
from cil.learner.data.readers.yolo_splits import declared_splits
from cil.runtime.errors import CilError
from cil.runtime.wording import some

_Paired = tuple[dict[File, list[File]], list[File]]  # each image's masks, and the spare masks


def read(tree: Tree, request: Request) -> Listing | None:
    lists = ClassLists(tree)
    folder = _declared_mask_folder(lists)
    if (
        found := _pair_declared(tree, folder) if folder else _pair_found(tree, bool(lists.files or request.format))
    ) is None:
        return None
    pairs, spare = found
    roboflow = any(file.name == "_classes.csv" for file in lists.files.values())
    name = "Ultralytics masks" if folder else "Roboflow masks" if roboflow else "mask folder"
    listing = Listing(name, "segmentation", request=request, others="Images outside the image and mask folders")
    listing.leave_out("Masks without an image", spare)
    splits = declared_splits(tree, lists, list(pairs), listing) if folder else folder_splits(pairs)
    by_folder = not lists.files and _folders_are_classes(pairs, listing)
    add_pairs(listing, pairs, splits, Legends(tree, lists, listing), by_folder=by_folder)
    return listing


def in_mask_folder(file: File) -> bool:
    return role_of(file.folders) == "labels" and not voc_role_of(file.folders)


def _pair_found(tree: Tree, has_marker: bool) -> _Paired | None:
    """The evidence is a mask that bears an image's name, or a class list beside a folder of masks."""
    masks = list(filter(in_mask_folder, tree.images))
    has_folders = bool(masks) and any(role_of(file.folders) == "images" for file in tree.images)
    # Such folders settle it: a photo of a face may be called "man_mask".
    beside = [] if has_folders else [f for f in tree.images if not in_mask_folder(f) and fold(f.stem).endswith(ENDINGS)]
    taken = {*masks, *beside}
    places, images = {place_of(mask.folders) for mask in taken}, [file for file in tree.images if file not in taken]
    in_image_folders = [file for file in images if role_of(file.folders) == "images"]
    pairs, spare = pair_by_name(
        in_image_folders or [f for f in images if place_of(f.folders) in places], masks + beside
    )
    labelled = sum(map(bool, pairs.values()))
    is_claimed = (labelled and (masks or has_marker or 2 * labelled > len(pairs))) or (
        has_marker and masks and (has_folders or not images)
    )
    return (pairs, spare) if is_claimed else None


def _folders_are_classes(pairs: Mapping[File, Sequence[File]], listing: Listing) -> bool:
    """Without a class list. Folders that differ only by a number are batches, and `mask/KIND` is anomalib's layout."""
    labelled = {image.folders: found[0] for image, found in pairs.items() if found}
    kinds = sorted({kind for mask in labelled.values() if (kind := kind_of(mask.folders))})
    assume = listing.request.assume
    if len({re.sub(r"\d+", "", kind) for kind in kinds}) < 2 or assume & {"one-class", "folder-classes"}:
        return "folder-classes" in assume
    if any(role_of(folders) or not in_mask_folder(mask) for folders, mask in labelled.items()):
        cause = f"The masks lie in the folders {some(kinds)}, and no classes.txt names their class."
        listing.doubt(cause, "folder-classes", "one-class")
    return True


def _declared_mask_folder(lists: ClassLists) -> str | None:
    configs = (
        file for file in lists.files.values() if file.suffix in (".yaml", ".yml") and b"masks_dir" in file.read()
    )
    paths = (read_yaml(file).get("masks_dir") for file in configs)
    return next((parts[-1] for path in paths if isinstance(path, str) and (parts := path_parts(fold(path)))), None)


def _pair_declared(tree: Tree, folder: str) -> _Paired:
    masks = {file for file in tree.images if folder in map(fold, file.folders)}
    if not masks:
        raise CilError(f"{tree} has no masks in {folder}/, which its YAML file names as masks_dir. Mend that line.")
    images = [file for file in tree.images if file not in masks and role_of(file.folders) == "images"]
    return pair_with_folder(images, tree, folder)


def add_pairs(
    listing: Listing,
    pairs: Mapping[File, Sequence[File]],
    splits: Mapping[File, Split],
    legends: "Legends",
    *,
    instances: Mapping[File, Sequence[File]] | None = None,
    by_folder: bool = False,
) -> None:
    """An entry or a problem for each image in `splits`."""
    for image, split in in_labelled_splits(listing, splits, pairs, "masks").items():
        with listing.collecting(split):
            if (mask := only_label(image, pairs[image])) is None:
                raise CilError(f"{image} has no mask. Add {image.stem}.png to the masks, or remove the image.")
            objects = only_label(image, instances[image]) if instances else None
            draw = partial(draw_mask_with_objects, mask, objects) if objects else partial(draw_mask, mask)
            legend = legends.of(mask, kind_of(mask.folders) if by_folder else None)
            listing.entries.append(Entry(image, mask, draw, legend, split))
            listing.sources.add(objects)


def apply_threshold(listing: Listing, threshold: int) -> None:
    """Make each mask of one class black and white."""
    if not 1 <= threshold <= 255:
        raise CilError(f"--mask-threshold {threshold} is out of range. Give a grey value from 1 to 255, such as 128.")
    for index, entry in enumerate(listing.entries):
        if isinstance(entry.label, File) and isinstance(entry.legend, MaskLegend) and entry.legend.has_one_class:
            listing.entries[index] = replace(entry, draw=partial(draw_thresholded, entry.label, threshold))
        elif entry.label is not entry.image or listing.task == "classification":
            listing.warnings.append("--mask-threshold is for masks of one class, and leaves other labels as they are.")


class Legends:
    """One legend for each distinct class list, so that equal lists in several splits decide about 255 together."""

    def __init__(self, tree: Tree, lists: ClassLists, listing: Listing, default: ClassList | None = None) -> None:
        self._lists, self._default, self._assume = lists, default, listing.request.assume
        self._title = tree.path.resolve().parent.name if read_folder_name(tree.title).split else tree.title
        self._made: dict[ClassList | str, MaskLegend] = {}
        self._by_folder: dict[tuple[tuple[str, ...], str | None], MaskLegend] = {}
        self._sources = listing.sources

    def of(self, mask: File, kind: str | None) -> MaskLegend:
        """Without a list, the class is `kind`, or else takes the name of the top folder."""
        if (key := (mask.folders, kind)) not in self._by_folder:
            classes, name = self._lists.list_for(mask.folders) or self._default, kind or self._title
            self._sources.add(self._lists.file_for(mask.folders))
            self._by_folder[key] = self._made.setdefault(classes or name, MaskLegend(classes, name, self._assume))
        return self._by_folder[key]
