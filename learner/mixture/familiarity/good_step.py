"""Learning good parts, image by image."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cil.learner.method import Step
from cil.learner.mixture.familiarity.absorbing import Absorber
from cil.learner.mixture.familiarity.accepting import accepted
from cil.learner.mixture.familiarity.good_parts import GoodParts
from cil.learner.mixture.familiarity.tuning import GoodTuning
from cil.learner.mixture.held_out import copy_groups, deal, upper_bound
from cil.runtime.answers.verdict import ADVISED_GOOD_IMAGES, LEAST_GOOD_IMAGES
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Settings
from cil.runtime.wording import some

_LEAST_SCORE = 1.0  # that of an ordinary patch


def worst_patches(patches: int, tuning: GoodTuning) -> int:
    return max(1, round(tuning.worst_share * patches))


def threshold(parts: GoodParts, settings: Settings, tuning: GoodTuning) -> float:
    return upper_bound(parts.scores.clamp(min=_LEAST_SCORE).numpy(), settings.false_rejects or tuning.false_rejects)


def odd_ones(scores: Array, groups: Array, tuning: GoodTuning) -> Array:
    """Bool: the images that are far less like the others than those are like each other, with their copies.

    A large group of alike images is a kind of part, and no accident.
    """
    logs = np.log(np.maximum(scores, _LEAST_SCORE))
    by_group = np.bincount(groups, logs) / np.bincount(groups)
    above = by_group - np.median(by_group)
    deviation = 1.4826 * np.median(np.abs(above))  # of a normal distribution with this median deviation
    is_far = above > max(np.log(tuning.odd_ratio), tuning.odd_deviations * deviation)
    return np.asarray((is_far & (np.bincount(groups) <= tuning.odd_copies))[groups])


class GoodStep:
    """A step with enough images holds some out to set the threshold. A smaller one makes each of its images pass."""

    def __init__(self, step: Step, tensors: Mapping[str, Array], tuning: GoodTuning) -> None:
        self._step, self._tuning, self._settings = step, tuning, step.manifest.settings
        self._absorber = Absorber.of(self._settings, tuning, step.seed)
        self._parts, self._images = GoodParts.from_tensors(tensors), len(step.data.samples)
        self._batch: dict[int, Tensor] = {}
        self.odd: list[int] = []  # the places in the step of the images that were left out
        least = max(self._settings.min_images, 1 if self._parts else LEAST_GOOD_IMAGES)
        if self._images < least:
            raise CilError(
                f"Good parts need at least {least} images, and {step.data.where} has {self._images}. "
                f"Add images of other good parts. {ADVISED_GOOD_IMAGES} or more set a closer threshold."
            )

    def add(self, number: int, tiles: Tensor) -> None:
        """The features [tiles, patches, D] of each image, in order."""
        self._batch[number] = tiles.half()
        is_full = sum(image[..., 0].numel() for image in self._batch.values()) >= self._tuning.batch_patches
        left = self._images - number - 1
        if not left or (is_full and min(len(self._batch), left) >= max(LEAST_GOOD_IMAGES, self._settings.min_images)):
            self._parts = self._learn(self._batch)
            self._batch = {}

    @property
    def parts(self) -> GoodParts:
        assert self._parts is not None
        return self._absorber.within_size(self._parts)

    def _learn(self, batch: dict[int, Tensor]) -> GoodParts:
        numbers, images = np.array(list(batch)), list(batch.values())
        worst = worst_patches(images[0].shape[1], self._tuning)
        if self._parts and len(images) < LEAST_GOOD_IMAGES:
            # One image gets prototypes only where it needs them.
            is_enough = len(images) >= self._tuning.least_images
            parts = self._absorber.with_images(self._parts, images) if is_enough else self._parts
            level = self._tuning.accepted_level * threshold(parts, self._settings, self._tuning)
            return accepted(parts, images, level, worst, self._tuning, self._settings.min_images)
        groups, scores = self._held_out(images, worst)
        is_odd = odd_ones(scores, groups, self._tuning)
        self.odd += numbers[is_odd].tolist()
        parts = self._absorber.with_images(self._parts, [images[place] for place in np.flatnonzero(~is_odd)])
        # An odd image may be good after all, so it counts as the highest of the others. Copies count as one.
        by_group = np.bincount(groups, scores.clip(max=scores[~is_odd].max())) / np.bincount(groups)
        return replace(parts, scores=torch.cat([parts.scores, torch.tensor(by_group).float()]))

    def _held_out(self, images: list[Tensor], worst: int) -> tuple[Array, Array]:
        """Each image's group of near copies, and its score against good parts that were fitted without its fold."""
        means = torch.stack([image.float().mean((0, 1)) for image in images])
        groups = copy_groups(means.numpy(), self._tuning.folds)
        folds, scores = deal(groups, self._tuning.folds), np.zeros(len(images))
        for fold in self._step.progress.track(np.unique(folds), description="Threshold"):
            parts = self._absorber.with_images(self._parts, [images[place] for place in np.flatnonzero(folds != fold)])
            for place in np.flatnonzero(folds == fold):
                scores[place] = parts.score(images[place], worst)
        return groups, scores

    @property
    def notes(self) -> tuple[str, ...]:
        percent, held_out = self._settings.false_rejects or self._tuning.false_rejects, len(self.parts.scores)
        notes = []
        if self.odd:
            names = some(self._step.data.samples[number].name for number in self.odd)
            notes.append(
                f"Left out as unlike the other good parts: {names}. "
                "If one is good after all, learn it by itself with --good."
            )
        if self._images >= LEAST_GOOD_IMAGES:
            advice = f" With {ADVISED_GOOD_IMAGES} or more, it is closer and catches more."
            notes.append(
                f"The threshold is set to reject {percent:g}% of good parts, judging by {held_out} distinct images."
                + advice * (held_out < ADVISED_GOOD_IMAGES)
            )
        return tuple(notes)
