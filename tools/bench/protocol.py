"""Cutting a data set into steps."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cil.learner.data.dataset import Dataset, Sample
from cil.runtime.errors import CilError
from cil.runtime.model.folder import sha256
from cil.runtime.prefetch import prefetch
from cil.tools.bench.splits import Splits, relabel

DEFAULT_LATER_STEPS = 5


@dataclass(frozen=True)
class Protocol:
    """`first` classes, then `later` a step. The last step takes what is left."""

    first: int
    later: int
    disjoint: bool = False
    shots: int | None = None  # the most images of each class, after the first step

    def __str__(self) -> str:
        return f"{self.first}-{self.later}"


def choose_protocol(
    splits: Splits, asked: Protocol | None, *, disjoint: bool = False, shots: int | None = None
) -> Protocol:
    where, classes = splits.train.where, splits.classes
    if classes < 2:
        raise CilError(f"{where} has one class, and a benchmark needs two steps. Give a folder with more classes.")
    if disjoint and not splits.segmenting:
        raise CilError(f"--disjoint is for segmentation, and {where} is a classification folder. Leave it out.")
    half = classes // 2
    usual = splits.protocol or f"{half}-{math.ceil((classes - half) / DEFAULT_LATER_STEPS)}"
    protocol = asked or parse_protocol(usual)
    if protocol.first >= classes:
        raise CilError(
            f"--protocol {protocol} starts with {protocol.first} classes, and {where} has {classes}. "
            "Start with fewer, so that some are left for later steps."
        )
    return replace(protocol, disjoint=disjoint, shots=shots)


def parse_protocol(text: str) -> Protocol:
    if not (match := re.fullmatch(r"\s*([1-9]\d{0,5})\s*[-–]\s*([1-9]\d{0,5})\s*", text)):
        raise CilError(f"--protocol {text} is not a protocol. Give X-Y for X classes and then Y a step, such as 15-1.")
    return Protocol(int(match[1]), int(match[2]))


@dataclass(frozen=True)
class ClassSchedule:
    """One class order under one protocol."""

    splits: Splits
    protocol: Protocol
    order_seed: int | None  # None keeps the data set's own order

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The data set's labels as they are learned. The shuffle is NumPy's legacy one, which the literature uses."""
        labels = self.splits.class_order or tuple(range(1, self.splits.classes + 1))
        if self.order_seed is None:
            return labels
        return tuple(np.random.RandomState(self.order_seed).permutation(labels).tolist())

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The classes as they are learned."""
        return tuple(self.splits.train.names[label] for label in self.order)

    @cached_property
    def fingerprint(self) -> str:
        """Of all that decides which images are learned and scored."""
        splits = self.splits
        return sha256(repr((splits.name, splits.train.digest, splits.test_digest, self.protocol, self.names)).encode())

    @cached_property
    def ends(self) -> tuple[int, ...]:
        """How many classes are known after each step."""
        return (*range(self.protocol.first, len(self.order), self.protocol.later), len(self.order))

    def labels(self, step: int) -> tuple[int, ...]:
        """Steps are counted from 0."""
        return self.order[(0, *self.ends)[step] : self.ends[step]]

    def images(self, step: int) -> list[int]:
        """Indices into the training split."""
        samples, shots = self.splits.train.samples, self.protocol.shots
        barred = set(self.order[self.ends[step] :] if self.protocol.disjoint else ())
        showing = images_showing(self.splits, self.labels(step), first_step=step == 0)
        images = [index for index in showing if barred.isdisjoint(samples[index].labels)]
        if step == 0 or shots is None:
            return images
        by_name = sorted(images, key=lambda index: samples[index].name)
        of_each_class = ([index for index in by_name if label in samples[index].labels] for label in self.labels(step))
        return sorted({index for indices in of_each_class for index in indices[:shots]})

    def check(self) -> None:
        train = self.splits.train
        for step in range(len(self.ends)):
            shown = {label for index in self.images(step) for label in train.samples[index].labels}
            if missing := [train.names[label] for label in self.labels(step) if label not in shown]:
                remedy = "Each also shows a later class: leave out --disjoint" if self.protocol.disjoint else "Add some"
                raise CilError(f"Step {step + 1} has no training image of {missing[0]!r} in {train.where}. {remedy}.")

    def training(self, step: int, stored: Sequence[int] = ()) -> Dataset:
        """`stored` names images that were kept from earlier steps."""
        return cut(self.splits, self.labels(step), [*self.images(step), *stored])

    def joint(self) -> Dataset:
        return cut(self.splits, self.order, images_showing(self.splits, self.order, first_step=True))

    def test(self, known: int) -> list[Sample]:
        """What is scored once `known` classes are learned. A label is its class's place in the order, from 1."""
        splits = self.splits
        place_of = {label: place for place, label in enumerate(self.order[:known], start=1)}
        everything = splits.segmenting and splits.name == "folder"  # as `cil eval` scores it
        shown = (sample for sample in splits.test if everything or not place_of.keys().isdisjoint(sample.labels))
        return [relabel(sample, place_of, splits.unseen) for sample in shown]


def images_showing(splits: Splits, labels: Sequence[int], *, first_step: bool) -> list[int]:
    """Indices into the training split."""
    wanted, takes_empty = set(labels), first_step and splits.trains_on_empty_images
    return [
        index
        for index, sample in enumerate(splits.train.samples)
        if not wanted.isdisjoint(sample.labels) or (takes_empty and sample.labels == (0,))
    ]


def cut(splits: Splits, labels: Sequence[int], images: Sequence[int]) -> Dataset:
    """A step of these training images, in which every other class is background."""
    train, table = splits.train, {label: new for new, label in enumerate(labels, start=1)}
    samples = tuple(relabel(train.samples[index], table) for index in images)
    size = len(labels) + 1

    def pixels(sample: Sample) -> list[int]:
        return list(np.bincount(sample.load()[1].clip(max=size).ravel(), minlength=size)[:size].tolist())

    if splits.segmenting:
        counts = np.sum(list(prefetch(pixels, samples)), axis=0)
    else:
        counts = np.bincount([sample.labels[0] for sample in samples], minlength=size)
    return replace(
        train,
        validation=None,
        names=(train.names[0], *(train.names[label] for label in labels)),
        samples=samples,
        pixel_counts=tuple(counts.tolist()),
        image_bytes=train.image_bytes * len(samples) // len(train.samples),
        boxed=tuple(table[label] for label in labels if label in train.boxed),
        digest=sha256(repr((train.digest, labels, images)).encode())[:32],
    )
