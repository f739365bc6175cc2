"""Which images are held out: by VOC's image sets, by the folders and lists that a data.yaml names, or by folder."""

import re
from collections.abc import Sequence

from cil.learner.data.readers.class_lists import ClassLists
from cil.learner.data.readers.documents import read_yaml
from cil.learner.data.readers.layout import SPLITS, Split, split_in_name, split_of
from cil.learner.data.readers.listing import Listing
from cil.learner.data.readers.pairs import Locator, Pairs, path_parts
from cil.learner.data.readers.tree import File, Tree, fold


def folder_splits(images: Sequence[File]) -> dict[File, Split]:
    return {image: split_of(image.folders) or "train" for image in images}


def labelled_splits(listing: Listing, splits: dict[File, Split], pairs: Pairs) -> dict[File, Split]:
    """`splits` without any held-out split that has no label file at all, as a challenge's test images have none."""
    labelled = {"train", *(split for image, split in splits.items() if pairs[image])}
    bare = (image for image, split in splits.items() if split not in labelled)
    listing.leave_out("Images of a held-out split without labels", bare, meant=True)
    return {image: split for image, split in splits.items() if split in labelled}


def image_sets(tree: Tree, task: str, images: Sequence[File], listing: Listing) -> dict[File, Split] | None:
    """The image sets say which images belong to the data set. An image on a held-out list is never learned."""
    files = (file for file in tree.with_suffix(".txt") if [*map(fold, file.folders[-2:])] == ["imagesets", fold(task)])
    # In a list such as Main/cat_train.txt, a number after each name says whether the image shows a cat.
    sets = [file for file in files if task != "Main" or not all(re.search(r"\s-?[01]\Z", x) for x in file.lines())]
    if not sets:
        return None
    stated = {file: split_in_name(file.stem) or split_of(file.folders) or "train" for file in sets}
    listed = _listed(stated, images, listing)
    splits = {image: split for split, members in listed.items() for image in members}
    listing.leave_out(f"Images on no list in ImageSets/{task}", set(images) - splits.keys(), meant=True)
    return splits


def declared_splits(tree: Tree, lists: ClassLists, images: Sequence[File], listing: Listing) -> dict[File, Split]:
    """An image can be held out although its folder's name does not say so."""
    texts, folders = tree.with_suffix(".txt"), []
    on_top = (file for file in texts if not file.folders and fold(file.stem) in SPLITS)
    image_lists = {file: SPLITS[fold(file.stem)] for file in on_top if file.text().lstrip()[:1] not in "0123456789"}
    for config in lists.yaml_files:
        for key, value in read_yaml(config).items():
            paths = value if isinstance(value, list) else [value]
            for path in (path for path in paths if key in SPLITS and isinstance(path, str)):
                split, parts = SPLITS[key], path_parts(fold(path))
                image_lists |= (named := {file: split for file in texts if (file.name,) == parts[-1:]})
                folders.append((split, inside := _images_under(parts, images)))
                if split == "validation" and parts and not named and not inside and split_in_name(parts[-1]) != "train":
                    listing.warnings.append(f"{config} names the {key} split {path!r}, which is not there.")
    members = _listed(image_lists, images, listing)
    for split, inside in folders:
        members[split] += inside
    # People without a validation set point `val` at their training images.
    filed = (image for image in images if not image_lists and split_of(image.folders) == "train")
    learned = {*members["train"], *filed}
    held_out = {image: split for split, found in members.items() for image in found if image not in learned}
    return folder_splits(images) | held_out


def _listed(files: dict[File, Split], images: Sequence[File], listing: Listing) -> dict[Split, list[File]]:
    members: dict[Split, list[File]] = {"train": [], "test": [], "validation": []}  # the last wins
    locator = Locator(images if files else [])
    listing.sources.update(files)
    for file, split in files.items():
        for line in file.lines():
            with listing.collecting(split):
                members[split].append(locator.find(line, file, split))
    return members


def _images_under(parts: tuple[str, ...], images: Sequence[File]) -> list[File]:
    """The path may start on another computer, so the longest end of it that matches counts."""
    for start in range(len(parts)):
        ending, top = f"/{'/'.join(parts[start:])}/", "" if parts[start + 1 :] else "/"  # one name must lie on top
        if inside := [image for image in images if top + ending in fold(f"//{'/'.join(image.folders)}/")]:
            return inside
    return []
