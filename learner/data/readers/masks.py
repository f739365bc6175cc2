"""Mask files: the plain step folder, Roboflow's and Ultralytics' masks, and Pascal VOC's layout, which CVAT has too."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial

from cil.learner.data.readers import layout, mask_values
from cil.learner.data.readers.class_lists import ClassList, ClassLists
from cil.learner.data.readers.documents import read_yaml
from cil.learner.data.readers.layout import Split, kind_of, place_of, role_of, voc_role_of
from cil.learner.data.readers.listing import Entry, Listing, background_entry
from cil.learner.data.readers.pairs import ENDINGS, Pairs, only_label, pair_by_name, path_parts
from cil.learner.data.readers.splits import declared_splits, folder_splits, image_sets, labelled_splits
from cil.learner.data.readers.tree import File, Tree, fold
from cil.runtime.errors import CilError
from cil.runtime.wording import some

_VOC_NAMES = """background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike
person pottedplant sheep sofa train tvmonitor"""
_VOC_CLASSES = ClassList("Pascal VOC's list of classes", tuple(enumerate(_VOC_NAMES.split())))


def read(tree: Tree, listing: Listing) -> str | None:
    lists, listing.others = ClassLists(tree), "Images outside the image and mask folders"
    declared = (read_yaml(file).get("masks_dir") for file in lists.yaml_files if b"masks_dir" in file.read())
    if folder := next((name for path in declared if isinstance(path, str) for name in path_parts(fold(path))[-1:]), ""):
        images = [f for f in tree.images if role_of(f.folders) == "images" and folder not in map(fold, f.folders)]
        pairs, spare = _pair_with_folder(images, tree, folder)
        if not spare and not any(pairs.values()):
            raise CilError(f"{tree} has no masks in {folder}/, which its YAML file names as masks_dir. Mend that line.")
    elif found := _pair_found(tree, has_marker=bool(lists.files or listing.request.format)):
        pairs, spare = found
    else:
        return None
    listing.leave_out("Masks without an image", spare)
    splits = declared_splits(tree, lists, list(pairs), listing) if folder else folder_splits(list(pairs))
    by_folder = not lists.files and _folders_are_classes(pairs, listing)
    add_masks(tree, listing, pairs, splits, kind=lambda mask: kind_of(mask.folders) if by_folder else None)
    return "Ultralytics masks" if folder else "Roboflow masks" if lists.has("_classes.csv") else "mask folder"


def read_voc(tree: Tree, listing: Listing) -> str | None:
    folders = {fold(name) for file in tree.images for name in file.folders}
    if not (folder := next((name for name in layout.VOC_MASK_FOLDERS if name in folders), None)):
        return None
    images = [file for file in tree.images if (voc_role_of(file.folders) or role_of(file.folders)) == "images"]
    if not images:
        raise CilError(f"{tree} has masks and no JPEGImages folder. Add one; in CVAT, export with 'Save images'.")
    (pairs, spare), lists = _pair_with_folder(images, tree, folder), ClassLists(tree)
    listing.leave_out("Masks without an image", spare)
    # A folder of the user's own in this layout must not get VOC's names.
    stems = (file.stem for file in tree.images if folder in map(fold, file.folders))
    if is_voc := not lists.files and all(re.fullmatch(r"20(0[7-9]|1[0-2])_\d{6}|00\d{4}", stem) for stem in stems):
        listing.warnings.append("There is no class list, so the mask values have Pascal VOC's 20 names.")
    listed = image_sets(tree, "Segmentation", images, listing)
    splits = labelled_splits(listing, folder_splits(images) if listed is None else listed, pairs)
    # CVAT lists a frame without objects, and writes no mask for it.
    empty = [image for image in splits if not pairs[image]] if listed and lists.has("labelmap.txt") else []
    listing.entries += [background_entry(image, splits.pop(image)) for image in empty]
    instances = _pair_with_folder(images, tree, "segmentationobject")[0]
    add_masks(tree, listing, pairs, splits, default=_VOC_CLASSES if is_voc else None, instances=instances)
    listing.take_as_background(empty, "mask")
    return "CVAT masks" if lists.has("labelmap.txt") else "Pascal VOC"


def in_mask_folder(file: File) -> bool:
    return role_of(file.folders) == "labels" and not voc_role_of(file.folders)


def _pair_found(tree: Tree, *, has_marker: bool) -> tuple[Pairs, list[File]] | None:
    """The evidence is a mask that bears an image's name, or a class list beside a folder of masks."""
    filed = set(filter(in_mask_folder, tree.images))
    has_folders = filed and any(role_of(file.folders) == "images" for file in tree.images)
    # Such folders settle it: a photo of a face may be called "man_mask".
    masks = [file for file in tree.images if file in filed or (not has_folders and fold(file.stem).endswith(ENDINGS))]
    places, taken = {place_of(mask.folders) for mask in masks}, set(masks)
    others = [file for file in tree.images if file not in taken]
    images = [file for file in others if role_of(file.folders) == "images"]
    pairs, spare = pair_by_name(images or [file for file in others if place_of(file.folders) in places], masks)
    labelled = sum(map(bool, pairs.values()))
    is_paired = labelled and (filed or has_marker or 2 * labelled > len(pairs))
    return (pairs, spare) if is_paired or (has_marker and filed and (has_folders or not others)) else None


def _pair_with_folder(images: Sequence[File], tree: Tree, folder: str) -> tuple[Pairs, list[File]]:
    masks = [file for file in tree.images if folder in map(fold, file.folders)]
    return pair_by_name(images, masks, lambda folders: place_of(tuple(x for x in folders if fold(x) != folder)))


def _folders_are_classes(pairs: Pairs, listing: Listing) -> bool:
    """Without a class list. `KIND` beside `mask/KIND` is anomalib's layout, and leaves no doubt."""
    labelled = {image.folders: found[0] for image, found in pairs.items() if found}
    kinds = layout.distinct_kinds(mask.folders for mask in labelled.values())
    if not kinds or "one-class" in listing.request.assume:
        return "folder-classes" in listing.request.assume
    if any(role_of(folders) or not in_mask_folder(mask) for folders, mask in labelled.items()):
        cause = f"The masks lie in the folders {some(kinds)}, and no classes.txt names their class."
        listing.doubt(cause, "folder-classes", "one-class")
    return True


def add_masks(
    tree: Tree,
    listing: Listing,
    pairs: Pairs,
    splits: dict[File, Split],
    *,
    kind: Callable[[File], str | None] = lambda mask: None,
    default: ClassList | None = None,
    instances: Pairs | None = None,
    any_value: bool = False,
) -> None:
    """Without a list, white (or `any_value`) is the mask's `kind`, or else a class with the top folder's name."""
    lists, threshold = ClassLists(tree), listing.request.mask_threshold
    title = tree.path.resolve().parent.name if layout.read_folder_name(tree.title).split else tree.title
    # Equal lists in several splits share a legend, so that they decide about 255 together.
    legend_for = cache(partial(mask_values.MaskLegend, assume=listing.request.assume))
    for image, split in labelled_splits(listing, splits, pairs).items():
        with listing.collecting(split):
            if (mask := only_label(image, pairs[image])) is None:
                raise CilError(f"{image} has no mask. Add {image.stem}.png to the masks, or remove the image.")
            classes = lists.list_for(mask.folders, listing) or default
            legend = legend_for(classes or kind(mask) or title)
            objects = only_label(image, instances[image]) if instances else None
            listing.sources.add(objects)
            if (threshold and legend.has_one_class) or (any_value and not classes):
                draw = partial(mask_values.draw_binary, mask, threshold)
            else:
                draw = partial(mask_values.draw_mask, mask, objects)
            if threshold and not legend.has_one_class:
                listing.warnings.append("--mask-threshold is for masks of one class, and leaves others as they are.")
            listing.entries.append(Entry(image, mask, draw, legend, split))
