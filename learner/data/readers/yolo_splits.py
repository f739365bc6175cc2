"""The splits that a data.yaml declares, as folders or as lists of images."""

from collections.abc import Sequence

from cil.learner.data.readers.class_lists import ClassLists, read_yaml
from cil.learner.data.readers.layout import SPLITS, Split, folder_splits, split_in_name, split_of
from cil.learner.data.readers.listing import Listing
from cil.learner.data.readers.locate import Locator, path_parts
from cil.learner.data.readers.tree import File, Tree, fold


def declared_splits(tree: Tree, lists: ClassLists, images: Sequence[File], listing: Listing) -> dict[File, Split]:
    """Each image's split. An image can be held out although its folder's name does not say so."""
    members: dict[Split, set[File]] = {"test": set(), "validation": set(), "train": set()}
    image_lists = {file: SPLITS[fold(file.stem)] for file in tree.with_suffix(".txt") if _is_image_list(file)}
    for config in (file for file in lists.files.values() if file.suffix in (".yaml", ".yml")):
        for key, value in read_yaml(config).items():
            paths = value if isinstance(value, list) else [value]
            for path in (path for path in paths if key in SPLITS and isinstance(path, str)):
                split, parts = SPLITS[key], path_parts(fold(path))
                named = [file for file in tree.with_suffix(".txt") if (file.name,) == parts[-1:]]
                image_lists.update(dict.fromkeys(named, split))
                inside = _images_under(parts, images)
                members[split].update(inside)
                if split == "validation" and parts and not named and not inside and split_in_name(parts[-1]) != "train":
                    listing.warnings.append(f"{config} names the {key} split {path!r}, which is not there.")
    listing.sources.update(image_lists)
    if image_lists:
        locator = Locator(images)
        for file, split in image_lists.items():
            with listing.collecting(split):
                members[split].update(locator.find(line, file, split) for line in file.lines())
    # People without a validation set point `val` at their training images.
    return folder_splits(images) | {
        image: split
        for split in ("test", "validation")
        for image in members[split]
        if image not in members["train"] and (image_lists or split_of(image.folders) != "train")
    }


def _is_image_list(file: File) -> bool:
    return not file.folders and fold(file.stem) in SPLITS and file.text().lstrip()[:1] not in "0123456789"


def _images_under(parts: tuple[str, ...], images: Sequence[File]) -> list[File]:
    """The path may start on another computer, so the longest end of it that matches counts."""
    places = {image.folders: tuple(map(fold, image.folders)) for image in images}
    for ending in (parts[start:] for start in range(len(parts))):
        matches = {
            folders
            for folders, place in places.items()
            if any(place[depth : depth + len(ending)] == ending for depth in range(len(place) if ending[1:] else 1))
        }
        if matches:
            return [image for image in images if image.folders in matches]
    return []
