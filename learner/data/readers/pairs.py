"""Pairing images with the label files that bear their names."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cil.learner.data.readers.layout import Split, place_of, without_role
from cil.learner.data.readers.listing import Listing
from cil.learner.data.readers.tree import File, Tree, fold
from cil.runtime.errors import CilError
from cil.runtime.wording import some

ENDINGS = ("_mask", "-mask", ".mask", "_label", "_labels", "_seg", "_segmentation", "_gt")
Key = tuple[tuple[str, ...], str]  # place and stem


def pair_by_name(images: Sequence[File], labels: Sequence[File]) -> tuple[dict[File, list[File]], list[File]]:
    """The label files that bear each image's name, and those that bear no image's."""
    by_stem: dict[Key, list[File]] = defaultdict(list)
    by_name: dict[Key, list[File]] = defaultdict(list)
    by_rest: dict[Key, list[File]] = defaultdict(list)
    for image in images:
        by_rest[place_of(image.folders), without_role(image.stem)].append(image)
        by_stem[place_of(image.folders), fold(image.stem)].append(image)
        by_name[place_of(image.folders), image.name].append(image)
    pairs: dict[File, list[File]] = {image: [] for image in images}
    spare = []
    for label in labels:
        stem, place = fold(label.stem), place_of(label.folders)
        keys = [(place, stem), *((place, stem.removesuffix(end)) for end in (*ENDINGS, "_l") if stem.endswith(end))]
        owners = next((found for key in keys if (found := by_stem.get(key) or by_name.get(key))), [])
        if not owners and without_role(stem) != stem:
            owners = by_rest.get((place, without_role(stem)), [])
        owners = [image for image in owners if image.stem == label.stem] or owners
        for image in owners:
            pairs[image] += [label, *(other for other in owners if other is not image)]
        if not owners:
            spare.append(label)
    return pairs, spare


def images_by_label(images: Sequence[File], labels: Sequence[File]) -> dict[File, File]:
    """The one image that bears each label file's name, where there is just one.

    It outranks the name inside the file, which stays behind when the two are renamed together.
    """
    pairs, _ = pair_by_name(images, labels)
    return {found[0]: image for image, found in pairs.items() if len(found) == 1}


def pair_with_folder(images: Sequence[File], tree: Tree, folder: str) -> tuple[dict[File, list[File]], list[File]]:
    """As `pair_by_name`, for masks below a folder whose name does not say that it holds them."""
    originals = {
        replace(file, folders=tuple("masks" if fold(name) == folder else name for name in file.folders)): file
        for file in tree.images
        if folder in map(fold, file.folders)
    }
    pairs, spare = pair_by_name(images, list(originals))
    masks = {image: [originals.get(file, file) for file in found] for image, found in pairs.items()}
    return masks, [originals[file] for file in spare]


def in_labelled_splits(
    listing: Listing, splits: Mapping[File, Split], pairs: Mapping[File, Sequence[File]], labels: str
) -> dict[File, Split]:
    """`splits` without any held-out split that has no label file at all, as a challenge's test images have none."""
    labelled = {"train", *(split for image, split in splits.items() if pairs[image])}
    for split in sorted({*splits.values()} - labelled):
        images = (image for image in splits if splits[image] == split)
        listing.leave_out(f"The {split} split has no {labels}, so its images", images, meant=True)
    return {image: split for image, split in splits.items() if split in labelled}


def only_label(image: File, found: Sequence[File]) -> File | None:
    if len(found) > 1:
        raise CilError(f"{image} shares its name with {some(found)}, so its labels are unclear. Rename or remove one.")
    return found[0] if found else None
