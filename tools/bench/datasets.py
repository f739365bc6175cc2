"""The published data sets, read as they are distributed, and any folder that `cil learn` reads."""

import io
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from rich.progress import Progress

from cil.learner.data.dataset import IGNORE, Mask
from cil.learner.data.readers import read_dataset
from cil.learner.data.readers.assemble import assemble
from cil.learner.data.readers.class_folders import class_entries
from cil.learner.data.readers.layout import Split
from cil.learner.data.readers.listing import Drawing, Entry, Listing, NameList, SizeWH
from cil.learner.data.readers.tree import File, Tree
from cil.runtime.arrays import Array, Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.names import BACKGROUND, IGNORED
from cil.runtime.vision.images import open_image, resize_image, resize_labels
from cil.tools.bench.splits import Splits, pixel_splits, split_dataset

VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
ADE_CLASSES = 150
SHUFFLE_SEED = 1993
SCORED_SIDE = 512
IMAGENET_SIDE, IMAGENET_CROP = 256, 224
_VOC_MASKS, _AUGMENTED_MASKS = "SegmentationClass", "SegmentationClassAug"
_VOID = 255
_CIFAR_RECORD = 2 + 3 * 32 * 32  # the coarse label, the fine label, and three planes
_SYNSET = re.compile(r"n\d{8}")


class _Root:
    """The files below one folder of a tree."""

    def __init__(self, tree: Tree, folders: tuple[str, ...]) -> None:
        self.where = str(tree.path.joinpath(*folders))
        below = (file for file in tree.files if file.folders[: len(folders)] == folders)
        self.files = {"/".join((*file.folders[len(folders) :], file.stem + file.suffix)): file for file in below}

    def file(self, path: str) -> File:
        if path not in self.files:
            raise CilError(
                f"{self.where} lacks {path}. Unpack the whole data set there. "
                "docs/development/bench.md lists its files."
            )
        return self.files[path]

    def lines(self, path: str) -> list[str]:
        return self.file(path).lines()

    def stems(self, folder: str) -> set[str]:
        return {file.stem for path, file in self.files.items() if path.startswith(f"{folder}/")}

    def images(self, folder: str) -> list[File]:
        return [
            file for path, file in self.files.items() if path.startswith(folder) and file.suffix in (".jpg", ".jpeg")
        ]


def open_splits(path: Path, progress: Progress | None = None) -> Splits:
    tree = Tree(path)
    for file in tree.files:
        if read := _LANDMARKS.get(file.name):
            return read(_Root(tree, file.folders), progress)
        if file.name == "train.txt" and file.folders[-2:] == ("ImageSets", "Segmentation"):
            root = _Root(tree, file.folders[:-2])
            if any(name.startswith("JPEGImages/2007_") for name in root.files):  # other data borrow the layout
                return _voc(root, progress)
        if file.folders[-1:] == ("cifar-100-python",) or (tree.title, file.name) == ("cifar-100-python", "meta"):
            raise CilError(
                f"{path} is the Python version of CIFAR-100, and cil never loads a pickle. "
                "Give the binary version, cifar-100-binary, from the same page."
            )
    return _folder(path, progress)


def _voc(root: _Root, progress: Progress | None) -> Splits:
    notes, test = [], root.lines("ImageSets/Segmentation/val.txt")
    train_masks, test_masks = _AUGMENTED_MASKS, _VOC_MASKS
    if augmented := root.stems(_AUGMENTED_MASKS):
        train = _listed_for_training(root) or sorted(augmented - set(test))
    else:
        train, train_masks = root.lines("ImageSets/Segmentation/train.txt"), _VOC_MASKS
        notes.append(f"{root.where} has no {_AUGMENTED_MASKS}, so it trains on far fewer images than is published.")
    if augmented and not root.stems(_VOC_MASKS):
        test_masks = _AUGMENTED_MASKS
        notes.append(f"{root.where} has no {_VOC_MASKS}, so it is scored on other masks than the published results.")
    parts: dict[Split, tuple[list[str], str]] = {"train": (train, train_masks), "validation": (test, test_masks)}
    pairs = [
        (root.file(f"JPEGImages/{stem}.jpg"), root.file(f"{masks}/{stem}.png"), split)
        for split, (stems, masks) in parts.items()
        for stem in stems
    ]
    splits = _segmentation("voc", root, VOC_CLASSES, pairs, progress)
    name = "voc" if test_masks == _VOC_MASKS else "voc-aug-masks"  # which has no published figure
    return replace(splits, name=name, protocol="15-1", notes=(*splits.notes, *notes))


def _listed_for_training(root: _Root) -> list[str]:
    """Copies of train_aug.txt lie in several places, and a line is a stem, or an image's path and then its mask's."""
    lists = sorted(path for path in root.files if path.rpartition("/")[2] in ("train_aug.txt", "trainaug.txt"))
    lists.sort(key=lambda path: not path.startswith("ImageSets/Segmentation/"))
    return list(dict.fromkeys(Path(_columns(line)[0]).stem for line in root.lines(lists[0]))) if lists else []


def _ade20k(root: _Root, progress: Progress | None) -> Splits:
    splits: dict[Split, str] = {"train": "training", "validation": "validation"}
    pairs = [
        (image, root.file(f"annotations/{folder}/{image.stem}.png"), split)
        for split, folder in splits.items()
        for image in root.images(f"images/{folder}/")
    ]
    names = [f"class {number}" for number in range(1, ADE_CLASSES + 1)]
    return replace(_segmentation("ade20k", root, names, pairs, progress), protocol="100-50", unseen=IGNORE)


def _segmentation(
    name: str, root: _Root, names: Sequence[str], pairs: Sequence[tuple[File, File, Split]], progress: Progress | None
) -> Splits:
    legend = NameList([BACKGROUND, *names, *[IGNORED] * (_VOID - len(names))])
    entries = [Entry(image, mask, partial(_draw, mask, len(names)), legend, split) for image, mask, split in pairs]
    splits = _assembled(name, root, Listing(name, "segmentation", entries), progress)
    return replace(splits, preset=name, view=_centre_of_scene)


def _draw(file: File, classes: int, size_wh: SizeWH) -> Drawing:
    with open_image(io.BytesIO(file.read()), file) as image:
        values = np.asarray(image)
        if image.mode not in ("L", "P") or ((values > classes) & (values != _VOID)).any():
            raise CilError(
                f"{file} holds more than the values 0 to {classes} and {_VOID}. Restore it from the data set."
            )
    return Drawing(values)


def _cifar100(root: _Root, progress: Progress | None) -> Splits:
    names = root.lines("fine_label_names.txt")

    def split(path: str) -> tuple[Array, Array]:
        file = root.file(path)
        data = np.frombuffer(file.read(), np.uint8)
        if not len(data) or len(data) % _CIFAR_RECORD or data[1::_CIFAR_RECORD].max() >= len(names):
            raise CilError(f"{file} is cut short or is not CIFAR-100. Unpack cifar-100-binary.tar.gz again.")
        records = data.reshape(-1, _CIFAR_RECORD)
        return records[:, 2:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), records[:, 1]

    splits = pixel_splits(root.where, names, split("train.bin"), split("test.bin"))
    return replace(splits, name="cifar100", protocol="50-10", preset="cifar100")


def _tinyimagenet(root: _Root, progress: Progress | None) -> Splits:
    classes = root.lines("wnids.txt")
    images: list[tuple[File, str, Split]] = [
        (file, file.stem.partition("_")[0], "train") for file in root.images("train/")
    ]
    rows = {Path(name).stem: synset for name, synset, *_ in map(_columns, root.lines("val/val_annotations.txt"))}
    images += [(file, rows.get(file.stem, ""), "validation") for file in root.images("val/")]
    if strays := [file for file, synset, _ in images if synset not in classes]:
        raise CilError(f"{strays[0]} has no class in wnids.txt and val_annotations.txt. Unpack the data set again.")
    splits = _assembled(
        "tinyimagenet",
        root,
        Listing("tinyimagenet", "classification", class_entries(root.where, list(images))),
        progress,
    )
    return replace(splits, protocol="100-20", preset="tinyimagenet", order_seed=SHUFFLE_SEED)


def _ilsvrc(root: _Root, progress: Progress | None) -> Splits:
    """ImageNet-1K as Kaggle packs it: the validation images lie in one folder, and a table labels them."""
    rows = {name: synset for name, synset, *_ in map(_columns, root.lines("LOC_val_solution.csv")[1:])}
    images: list[tuple[File, str, Split]] = [
        (file, file.folders[-1], "train") for file in root.images("ILSVRC/Data/CLS-LOC/train/")
    ]
    images += [
        (file, rows[file.stem], "validation") for file in root.images("ILSVRC/Data/CLS-LOC/val/") if file.stem in rows
    ]
    return _imagenet(
        _assembled(
            "imagenet", root, Listing("imagenet", "classification", class_entries(root.where, list(images))), progress
        )
    )


def _folder(path: Path, progress: Progress | None) -> Splits:
    data = read_dataset(path, progress=progress)
    splits = split_dataset(data)
    synsets = data.task == "classification" and all(_SYNSET.fullmatch(name) for name in data.names[1:])
    return _imagenet(splits) if synsets and data.validation and splits.classes in (100, 1000) else splits


def _imagenet(splits: Splits) -> Splits:
    subset, notes = splits.classes == 100, splits.notes
    if subset and any(min(sample.size_wh) != IMAGENET_SIDE for sample in splits.test):
        notes += (
            f"ImageNet-Subset is scored on central crops of {IMAGENET_CROP} pixels, without resizing. Its published "
            f"images are {IMAGENET_SIDE}×{IMAGENET_SIDE} and these are not: resize them to compare the scores.",
        )
    return replace(
        splits,
        name="imagenet-subset" if subset else "imagenet",
        protocol="50-5" if subset else None,
        preset="imagenet",
        order_seed=SHUFFLE_SEED,
        notes=notes,
        view=partial(_centre_of_object, resize=not subset),
    )


def _assembled(name: str, root: _Root, listing: Listing, progress: Progress | None) -> Splits:
    if {entry.split for entry in listing.entries} != {"train", "validation"}:
        raise CilError(f"{root.where} lacks the training or validation images of {name}. Unpack the whole data set.")
    return split_dataset(assemble(root.where, listing, progress), name)


def _columns(line: str) -> list[str]:
    return [*re.split(r"[\s,]+", line), ""]


def _centre_of_scene(image: Pixels, mask: Mask) -> tuple[Pixels, Mask]:
    size = _with_shorter_side(image, SCORED_SIDE)
    left, top = (round((side - SCORED_SIDE) / 2) for side in size)
    box = np.s_[top : top + SCORED_SIDE, left : left + SCORED_SIDE]
    return resize_image(image, size)[box], resize_labels(mask, size)[box]


def _centre_of_object(image: Pixels, label: Mask, *, resize: bool) -> tuple[Pixels, Mask]:
    picture = Image.fromarray(resize_image(image, _with_shorter_side(image, IMAGENET_SIDE)) if resize else image)
    left, top = (round((side - IMAGENET_CROP) / 2) for side in picture.size)
    box = (left, top, left + IMAGENET_CROP, top + IMAGENET_CROP)
    return np.asarray(picture.crop(box)), label  # black where the image is smaller


def _with_shorter_side(image: Pixels, side: int) -> SizeWH:
    height, width = image.shape[:2]
    return width * side // min(width, height), height * side // min(width, height)


# A file that only one distribution has, at its top.
_LANDMARKS: dict[str, Callable[[_Root, Progress | None], Splits]] = {
    "objectinfo150.txt": _ade20k,
    "fine_label_names.txt": _cifar100,
    "wnids.txt": _tinyimagenet,
    "loc_val_solution.csv": _ilsvrc,
}
