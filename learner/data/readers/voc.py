"""Pascal VOC's layout, which CVAT's mask export and LabelMe's converter also write."""

import re
from collections.abc import Sequence
from itertools import chain

from cil.learner.data.readers.class_lists import ClassList, ClassLists
from cil.learner.data.readers.layout import (
    VOC_MASK_FOLDERS,
    Split,
    folder_splits,
    role_of,
    split_in_name,
    split_of,
    voc_role_of,
)
from cil.learner.data.readers.listing import Listing, background_entry
from cil.learner.data.readers.locate import Locator
from cil.learner.data.readers.masks import Legends, add_pairs
from cil.learner.data.readers.pairs import pair_with_folder
from cil.learner.data.readers.request import Request
from cil.learner.data.readers.tree import File, Tree, fold

_VOC_NAMES = """background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike
person pottedplant sheep sofa train tvmonitor"""
_VOC_CLASSES = ClassList("Pascal VOC's list of classes", tuple(enumerate(_VOC_NAMES.split())))


def read(tree: Tree, request: Request) -> Listing | None:
    places = {file.folders: tuple(map(fold, file.folders)) for file in tree.images}
    mask_folder = next((name for name in VOC_MASK_FOLDERS if any(name in place for place in places.values())), None)
    if mask_folder is None:
        return None
    images = [file for file in tree.images if (voc_role_of(file.folders) or role_of(file.folders)) == "images"]
    pairs, spare = pair_with_folder(images, tree, mask_folder)
    instances, _ = pair_with_folder(images, tree, "segmentationobject")
    lists = ClassLists(tree)
    from_cvat = any(file.name == "labelmap.txt" for file in lists.files.values())
    listing = Listing("CVAT masks" if from_cvat else "Pascal VOC", "segmentation", request=request)
    if not images:
        text = f"{tree} has masks and no JPEGImages folder. Add the images there; in CVAT, export with 'Save images'."
        listing.problems.append((None, text))
        return listing
    listing.leave_out("Masks without an image", spare)
    # A folder of the user's own in this layout must not get VOC's names.
    masks = chain(spare, *pairs.values())
    is_voc = not lists.files and all(re.fullmatch(r"20(0[7-9]|1[0-2])_\d{6}|00\d{4}", mask.stem) for mask in masks)
    if is_voc:
        listing.warnings.append("There is no class list, so the mask values have Pascal VOC's 20 names.")
    legends = Legends(tree, lists, listing, _VOC_CLASSES if is_voc else None)
    splits = image_sets(tree, "Segmentation", images, listing)
    # CVAT lists a frame without objects, and writes no mask for it.
    labelled = {split for image, split in splits.items() if pairs[image]}
    is_listed = from_cvat and _set_files(tree, "Segmentation")
    empty = [image for image, split in splits.items() if is_listed and split in labelled and not pairs[image]]
    listing.entries += [background_entry(image, splits.pop(image)) for image in empty]
    add_pairs(listing, pairs, splits, legends, instances=instances)
    listing.take_as_background(empty, "a mask")
    return listing


def _set_files(tree: Tree, task: str) -> list[File]:
    folder = ("imagesets", fold(task))
    files = (file for file in tree.with_suffix(".txt") if tuple(map(fold, file.folders[-2:])) == folder)
    return [file for file in files if task != "Main" or not _is_list_of_one_class(file)]


def _is_list_of_one_class(file: File) -> bool:
    """Such as cat_train.txt, in which a number after each name says whether the image shows a cat."""
    return all(re.search(r"\s-?[01]\Z", line) for line in file.lines())


def image_sets(tree: Tree, task: str, images: Sequence[File], listing: Listing) -> dict[File, Split]:
    """The image sets say which images belong to the data set. An image on a held-out list is never learned."""
    sets = _set_files(tree, task)
    if not sets:
        return folder_splits(images)
    locator, splits = Locator(images), dict[File, Split]()
    for file in sets:
        split = split_in_name(file.stem) or split_of(file.folders) or "train"
        for line in file.lines():
            with listing.collecting(split):
                image = locator.find(line, file, split)
                if splits.get(image, "train") == "train":
                    splits[image] = split
    listing.leave_out(
        f"Images on no list in ImageSets/{task}", [image for image in images if image not in splits], meant=True
    )
    listing.sources.update(sets)
    return splits
