"""What the names of folders say: the split, and whether they hold images or labels."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from cil.learner.data.readers.tree import File, fold

Split = Literal["train", "validation", "test"]
Role = Literal["images", "labels"]

SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("images", "image", "imgs", "img", "jpegimages"), "images"),
    **dict.fromkeys(("masks", "mask", "labels", "label", "annotations", "annotation", "ann", "annot"), "labels"),
    **dict.fromkeys(("segmentations", "segmentation", "gt", "groundtruth", "truth"), "labels"),
}
# The first of these that has masks is read. SegmentationObject numbers objects, not classes.
VOC_MASK_FOLDERS = ("segmentationclass", "segmentationclasspng", "segmentationclassaug")
_VOC_LABEL_FOLDERS = (*VOC_MASK_FOLDERS, "segmentationobject", "segmentationobjectpng")
_VOC_ROLES: dict[str, Role] = {"jpegimages": "images", **dict.fromkeys(_VOC_LABEL_FOLDERS, "labels")}
_ROLE_WORD = "|".join(_ROLES)
_ROLE_AT_AN_END = re.compile(rf"\A(?:{_ROLE_WORD})(?:[-_. ]|(?=\d))|(?:[-_. ]|(?<=\d))(?:{_ROLE_WORD})\Z")
_FILLERS = frozenset({"dir", "set", "data", "obj", "input", "png"})


class FolderName(NamedTuple):
    split: Split | None
    role: Role | None
    rest: str  # what an image folder and its label folder have in common


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", fold(name))


@lru_cache(maxsize=4096)
def read_folder_name(name: str) -> FolderName:
    """`train2017`, `val_masks` and `img_dir` say something. `no_mask` and `test tube` do not."""
    if split_name := re.fullmatch(r"(.+)annot", fold(name)):  # CamVid's trainannot, or CVAT's defaultannot
        return read_folder_name(split_name[1])._replace(role="labels")
    parts = [word for word in words(fold(name).replace("ground_truth", "gt")) if word not in _FILLERS]
    if not all(word in SPLITS or word in _ROLES or word.isdigit() for word in parts):
        return FolderName(None, None, fold(name))
    split = next((SPLITS[word] for word in parts if word in SPLITS), None)
    role = next((_ROLES[word] for word in reversed(parts) if word in _ROLES), None)
    rest = " ".join(SPLITS.get(word, word) for word in parts if word not in _ROLES)
    return FolderName(split, role, rest if split or role else fold(name))


def without_role(stem: str) -> str:
    """What `001_image` and `001_annotation`, or `img_7` and `mask_7`, have in common."""
    return _ROLE_AT_AN_END.sub("", fold(stem))


def split_of(folders: tuple[str, ...]) -> Split | None:
    return next((split for name in reversed(folders) if (split := read_folder_name(name).split)), None)


def split_in_name(stem: str) -> Split | None:
    """For a label file such as `instances_val2017`."""
    return next((SPLITS[word] for word in reversed(words(stem)) if word in SPLITS), None)


def role_of(folders: tuple[str, ...]) -> Role | None:
    return next((role for name in reversed(folders) if (role := read_folder_name(name).role)), None)


def voc_role_of(folders: tuple[str, ...]) -> Role | None:
    """It outranks `role_of`: CVAT keeps a task's own folders below these, and they may be called anything."""
    return next((_VOC_ROLES[name] for name in map(fold, folders) if name in _VOC_ROLES), None)


@lru_cache(maxsize=4096)
def place_of(folders: tuple[str, ...]) -> tuple[str, ...]:
    """Equal for `images/train` and `masks/train`, or for `val_images` and `val_labels`."""
    return tuple(rest for name in folders if (rest := read_folder_name(name).rest))


def kind_of(folders: tuple[str, ...]) -> str | None:
    """The innermost name that could be a class's, as `scratch` in `ground_truth/scratch`."""
    plain = (name for name in reversed(folders) if not split_in_name(name) and not read_folder_name(name).role)
    return next((name for name in plain if fold(name) not in _FILLERS), None)


def distinct_kinds(places: Iterable[tuple[str, ...]]) -> list[str]:
    """Empty unless there are several. Names that differ only by their numbers are batches of one kind."""
    kinds = sorted({kind for folders in places if (kind := kind_of(folders))})
    return kinds if len({re.sub(r"\d+", "", kind) for kind in kinds}) > 1 else []


def is_preview(folders: tuple[str, ...]) -> bool:
    """Converters such as LabelMe's draw the labels over each image, in a folder of their own."""
    return any(re.search(r"visuali[sz]ation|overlay|preview|thumbnail|\bvi[sz]\b", fold(name)) for name in folders)


def in_several_folders(images: Iterable[File]) -> bool:
    """Whether their folders could be taken for classes."""
    return len(set(map(kind_of, {image.folders for image in images})) - {None}) > 1


def shared_depth(paths: Iterable[tuple[str, ...]]) -> int:
    """How many leading folders all the paths have in common."""
    levels = list(zip(*paths, strict=False))
    return next((depth for depth, names in enumerate(levels) if len(set(names)) > 1), len(levels))
