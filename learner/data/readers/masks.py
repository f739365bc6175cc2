"""Mask folders: the plain step folder, and the semantic masks of Roboflow and Ultralytics."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from cil.learner.data.readers.class_lists import ClassList, ClassLists, read_yaml
from cil.learner.data.readers.layout import Split, folder_splits, place_of, read_folder_name, role_of, voc_role_of
from cil.learner.data.readers.listing import Entry, Listing
from cil.learner.data.readers.locate import path_parts
from cil.learner.data.readers.mask_values import MaskLegend, draw_mask, draw_mask_with_objects, draw_thresholded
from cil.learner.data.readers.pairs import in_labelled_splits, only_label, pair_by_name, pair_with_folder
from cil.learner.data.readers.tree import File, Tree, fold
from cil.learner.data.readers.yolo_splits import declared_splits
from cil.runtime.errors import CilError

_Paired = tuple[dict[File, list[File]], list[File], Collection[File]]  # the pairs, the spare masks, and all masks


def read(tree: Tree) -> Listing | None:
    lists = ClassLists(tree)
    folder = _declared_mask_folder(lists)
    if (found := _pair_declared(tree, folder) if folder else _pair_found(tree, lists)) is None:
        return None
    pairs, spare, masks = found
    roboflow = any(file.name == "_classes.csv" for file in lists.files.values())
    listing = Listing(
        "Ultralytics masks" if folder else "Roboflow masks" if roboflow else "mask folder", "segmentation"
    )
    used = {*pairs, *masks}
    listing.leave_out("Images outside the image and mask folders", [file for file in tree.images if file not in used])
    listing.leave_out("Masks without an image", spare)
    splits = declared_splits(tree, lists, list(pairs), listing) if folder else folder_splits(pairs)
    add_pairs(listing, pairs, splits, Legends(tree, lists))
    return listing


def _pair_found(tree: Tree, lists: ClassLists) -> _Paired | None:
    in_mask_folders = {
        file for file in tree.images if role_of(file.folders) == "labels" and not voc_role_of(file.folders)
    }
    candidates = [file for file in tree.images if file in in_mask_folders or fold(file.stem).endswith("_mask")]
    # A folder of masks settles it: a photo of a face may be called "man_mask".
    masks = [file for file in candidates if file in in_mask_folders]
    if not any(role_of(file.folders) == "images" for file in tree.images) or not masks:
        masks = candidates
    places, taken = {place_of(mask.folders) for mask in masks}, set(masks)
    images = [file for file in tree.images if file not in taken]
    in_image_folders = [file for file in images if role_of(file.folders) == "images"]
    images = in_image_folders or [file for file in images if place_of(file.folders) in places]
    pairs, spare = pair_by_name(images, masks)
    labelled = sum(bool(found) for found in pairs.values())
    masks_alone = lists.files and len(masks) == len(tree.images)
    if not masks or not (labelled or (in_mask_folders and in_image_folders) or masks_alone):
        return None
    return pairs, spare, masks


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
    return *pair_with_folder(images, tree, folder), masks


def add_pairs(
    listing: Listing,
    pairs: Mapping[File, Sequence[File]],
    splits: Mapping[File, Split],
    legends: "Legends",
    *,
    instances: Mapping[File, Sequence[File]] | None = None,
) -> None:
    """An entry or a problem for each image in `splits`."""
    for image, split in in_labelled_splits(listing, splits, pairs, "masks").items():
        with listing.collecting(split):
            if (mask := only_label(image, pairs[image])) is None:
                raise CilError(f"{image} has no mask. Add {image.stem}.png to the masks, or remove the image.")
            objects = only_label(image, instances[image]) if instances else None
            draw = partial(draw_mask_with_objects, mask, objects) if objects else partial(draw_mask, mask)
            listing.entries.append(Entry(image, mask, draw, legends.of(mask), split))


def apply_threshold(listing: Listing, threshold: int) -> None:
    """Make each mask of one class black and white."""
    if not 1 <= threshold <= 255:
        raise CilError(f"--mask-threshold {threshold} is out of range. Give a grey value from 1 to 255, such as 128.")
    for index, entry in enumerate(listing.entries):
        if isinstance(entry.label, File) and isinstance(entry.legend, MaskLegend) and entry.legend.has_one_class:
            listing.entries[index] = replace(entry, draw=partial(draw_thresholded, entry.label, threshold))
        else:
            listing.warnings.append("--mask-threshold is for masks of one class, and leaves other labels as they are.")


class Legends:
    """One legend for each distinct class list, so that equal lists in several splits decide about 255 together."""

    def __init__(self, tree: Tree, lists: ClassLists, default: ClassList | None = None) -> None:
        self._lists, self._default = lists, default
        self._fallback = tree.path.resolve().parent.name if read_folder_name(tree.title).split else tree.title
        self._by_list: dict[ClassList | None, MaskLegend] = {}
        self._by_folder: dict[tuple[str, ...], MaskLegend] = {}

    def of(self, mask: File) -> MaskLegend:
        if mask.folders not in self._by_folder:
            classes = self._lists.list_for(mask.folders) or self._default
            self._by_folder[mask.folders] = self._by_list.setdefault(classes, MaskLegend(classes, self._fallback))
        return self._by_folder[mask.folders]
