"""A data set with its test split, and the way in which its publications score it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cil.learner.data.dataset import IGNORE, Dataset, Mask, Sample
from cil.runtime.arrays import Array, Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.folder import sha256
from cil.runtime.model.names import name_key
from cil.runtime.wording import some

View = Callable[[Pixels, Mask], tuple[Pixels, Mask]]
HELD_OUT_ONE_IN = 5


@dataclass(frozen=True)
class Splits:
    name: str  # "folder", or a published data set
    train: Dataset
    test: tuple[Sample, ...]  # with the labels of `train`
    protocol: str | None = None  # the default
    preset: str | None = None  # the schedule that star or praka published for it
    order_seed: int | None = None  # of the standard class order; None keeps the data set's own
    view: View | None = None  # what is scored of a test image; None is all of it
    unseen: int = 0  # what a class that is yet to come counts as, in a test mask
    notes: tuple[str, ...] = ()
    class_order: tuple[int, ...] = ()  # labels, where the user has chosen their order
    trains_on_empty_images: bool = False  # those that show no class go with the first step
    test_digest: str = ""

    @property
    def segmenting(self) -> bool:
        return self.train.task == "segmentation"

    @property
    def classes(self) -> int:
        return len(self.train.names) - 1


def split_dataset(data: Dataset, name: str = "folder") -> Splits:
    """The folder's own held-out split is the test split. Without one, a fifth of its images are."""
    if (held_out := data.validation) is not None:
        label_of = {name_key(text): label for label, text in enumerate(data.names) if label}
        table = {label: label_of[name_key(text)] for label, text in enumerate(held_out.names) if label}
        test = tuple(relabel(sample, table) for sample in held_out.samples)
        splits = Splits(name, data, test, notes=data.warnings, test_digest=held_out.digest)
    else:
        splits = hold_out(Splits(name, data, (), notes=data.warnings), "has no validation or test split")
    return replace(splits, trains_on_empty_images=name == "folder")


def hold_out(splits: Splits, reason: str) -> Splits:
    """A fifth of the training images take the test split's place."""
    data = splits.train
    # Samples are ordered by a hash of their content, so this is a shuffle within each combination of labels.
    ranked = sorted(data.samples, key=lambda sample: sample.labels)
    test = tuple(ranked[HELD_OUT_ONE_IN - 1 :: HELD_OUT_ONE_IN])
    if not test:
        raise CilError(f"{data.where} {reason}, and has too few images to hold out a fifth. Add images.")
    train = tuple(sample for place, sample in enumerate(ranked, start=1) if place % HELD_OUT_ONE_IN)
    note = f"{data.where} {reason}, so {len(test):,} of its training images are held out and scored."
    rest = replace(data, samples=train, image_bytes=data.image_bytes * len(train) // len(ranked))
    return replace(splits, train=rest, test=test, notes=(*splits.notes, note), test_digest=f"fifth of {data.digest}")


def order_classes(splits: Splits, names: Sequence[str]) -> Splits:
    """These classes come first, and the others follow in the data set's order."""
    known = splits.train.names[1:]
    label_of = {name_key(name): label for label, name in enumerate(known, start=1)}
    if unknown := [repr(name) for name in names if name_key(name) not in label_of] if names else ["no class"]:
        raise CilError(
            f"--class-order names {some(unknown)}, and {splits.train.where} has: {some(known, 30)}. Choose among those."
        )
    labels = [label_of[name_key(name)] for name in names]
    if repeated := [known[label - 1] for label in labels if labels.count(label) > 1]:
        raise CilError(f"--class-order names {repeated[0]!r} twice. Name each class once.")
    return replace(splits, class_order=tuple(dict.fromkeys([*labels, *label_of.values()])), order_seed=None)


def pixel_splits(where: str, names: Sequence[str], train: tuple[Array, Array], test: tuple[Array, Array]) -> Splits:
    """Classification, from images [N, H, W, 3] and classes [N] that are counted from 0."""

    def samples(images: Array, classes: Array) -> tuple[Sample, ...]:
        return tuple(
            Sample(where, partial(_pair, image, label), (image.shape[1], image.shape[0]), (label,))
            for image, label in zip(images, (classes.astype(int) + 1).tolist(), strict=True)
        )

    def digest(images: Array, classes: Array) -> str:
        return sha256(images.tobytes() + classes.tobytes())[:32]

    data = Dataset(
        where=where,
        format="pixels",
        task="classification",
        names=("unknown", *names),
        samples=samples(*train),
        pixel_counts=(0, *np.bincount(train[1], minlength=len(names)).tolist()),
        image_bytes=train[0].nbytes,
        digest=digest(*train),
    )
    return Splits("folder", data, samples(*test), test_digest=digest(*test))


def relabel(sample: Sample, table: Mapping[int, int], others: int = 0) -> Sample:
    """A class that `table` lacks becomes `others`. Label 0 and ignored pixels stay."""
    becomes = {label: table.get(label, others) for label in sample.labels if label}

    def load() -> tuple[Pixels, Mask]:
        image, mask = sample.load()
        changed = mask.copy()
        for before, after in becomes.items():
            changed[mask == before] = after
        return image, changed

    labels = {becomes.get(label, 0) for label in sample.labels} - {IGNORE}
    return replace(
        sample,
        load=load,
        labels=tuple(sorted(labels)),
        objects=tuple(replace(each, label=table[each.label]) for each in sample.objects if each.label in table),
        partly_marked=tuple(sorted(table[label] for label in sample.partly_marked if label in table)),
    )


def _pair(image: Pixels, label: int) -> tuple[Pixels, Mask]:
    return np.ascontiguousarray(image), np.full((1, 1), label, np.uint16)
