"""Training the head on a step's patches, while replay keeps today's classes away from the old ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.boxes import BOX_OUTPUTS
from cil.learner.mixture.head.boxes import BoxTargets
from cil.learner.mixture.head.network import CELLS, Forward, Head
from cil.learner.mixture.memory.replay import Draws, replay_weights
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.segmenter.estimate import surrounded
from cil.learner.mixture.segmenter.fitting import Batch, Schedule, fit_all, fit_classes
from cil.learner.mixture.segmenter.patches import CAPACITY, Patches

# Small batches hold better in unseen images, except where the hidden layer is learned from few.
BATCH, LARGE_STEP_BATCH, LATER_BATCH = 1024, 512, 256
FIRST_UPDATES, LEAST_FIRST_UPDATES, LATER_UPDATES, PROBE_UPDATES = 600, 150, 200, 60
FIRST_RATE, LATER_RATE, PROBE_RATE = 3e-3, 4e-3, 5e-3
LEAST_SHARE = 0.15  # of today's patches in the training mix, however few they are
LEAST_CLASS_SHARE = 0.1  # of today's classes among today's patches, however small they are
CHUNK = 4096  # patches
_SMALL_STEP = 8000  # patches
_FAINTEST_ALARM = 0.02
_GAP_SAMPLE, _GAP_NEIGHBOURS = 2048, 64


@dataclass(frozen=True)
class Trainer:
    patches: Patches  # in standard units
    values: tuple[int, ...]  # the mask value of each label
    fully_marked: Tensor | None  # [images, labels] whether an unmarked pixel is not that label; None if none is
    old: Head
    draws: Draws

    @property
    def is_first(self) -> bool:
        return len(self.old.values) == 1

    @cached_property
    def label_columns(self) -> list[int]:
        """Each label's column in the grown head."""
        return [self._grown_values.index(value) for value in self.values]

    @property
    def _grown_values(self) -> list[int]:
        return [*self.old.values, *(value for value in self.values if value not in self.old.values)]

    @property
    def _trained_columns(self) -> list[int]:
        """A folder without classes is confirmed background, and trains background's own weights."""
        return self.label_columns[1:] or [0]

    @cached_property
    def start(self) -> Head:
        """The old head with today's classes, and with boxes for those that show objects for the first time."""
        head, patches = self.old.with_values(self._grown_values), self.patches
        for label, column in enumerate(self.label_columns):
            if label and not head.classes.boxed[column] and (cells := patches.box_label == label).any():
                typical = F.pad(patches.boxes[cells][:, :4].mean(0).clamp(min=0.1).log(), (0, 1))
                head = head.updated([column], {"boxed": typical.new_ones(1), "box_bias": typical.repeat(1, CELLS)})
        return head if self.is_first else head.with_experts(self._trained_columns, self.draws.generator)

    @cached_property
    def updates(self) -> int:
        """A small step needs fewer than a large one, and boxes take longer to learn than classes."""
        patches = float(self.patches.weight.sum())
        if self.is_first and self._is_large:
            return FIRST_UPDATES * BATCH // LARGE_STEP_BATCH
        if self.is_first:
            effort = (patches / CAPACITY) ** 0.5 * (1 + self._has_boxes)
            return min(max(round(FIRST_UPDATES * effort), LEAST_FIRST_UPDATES), FIRST_UPDATES)
        effort = 2 if self._has_boxes else min(max((patches / _SMALL_STEP) ** 0.5, 1), 2)
        return round(LATER_UPDATES * effort)

    @property
    def _is_large(self) -> bool:
        return float(self.patches.weight.sum()) >= CAPACITY

    @property
    def _has_boxes(self) -> bool:
        return bool(self.start.classes.boxed[self._trained_columns].any())

    @cached_property
    def _evened_weights(self) -> Tensor:
        """[n] How often each patch is drawn. A rare class is drawn more often than it occurs, so that it is seen.

        So are the false alarms in confirmed background.
        """
        patches, labels = self.patches, range(1, len(self.values))
        kinds = [patches.share_of(label) for label in labels] or [self._false_alarms()]
        extra = torch.ones_like(patches.weight)
        for presence in map(torch.sqrt, kinds):
            share = (presence @ patches.weight / patches.weight.sum()).clamp(min=1e-9)
            extra += presence * (LEAST_CLASS_SHARE / len(kinds) / share - 1).clamp(min=0)
        return patches.weight * extra

    @cached_property
    def old_foreground(self) -> Tensor:
        """[n] The old head's probability that each patch is of any class."""
        chunks = zip(self.patches.features.split(CHUNK), self.patches.evidence.split(CHUNK), strict=True)
        logits = (self.old(features.to(self.draws.dtype)).logits + evidence[:, None] for features, evidence in chunks)
        return torch.cat([1 - chunk.softmax(-1)[..., 0].mean(1) for chunk in logits])

    def _false_alarms(self) -> Tensor:
        return self.old_foreground * (self.old_foreground > _FAINTEST_ALARM) * self.patches.share_of(0)

    def none_of_these(self, old_probs: Tensor) -> Tensor:
        """[n, cells, old classes] What label 0 is: the old head's answer, less the classes that are labelled today."""
        probs = old_probs.clone()
        denied = [i for i, value in enumerate(self.old.values) if i and (value in self.values or len(self.values) == 1)]
        if denied:
            probs[..., 0] += probs[..., denied].sum(-1)
            probs[..., denied] = 0
        return probs

    def release(self, memory: Memory, tick: Callable[[], None]) -> Memory:
        """Drop the prototypes that turn out to be a new class: background's, and those of classes labelled today.

        The probe that decides sees today's patches alone, so it cannot be trusted with a class that they do not label,
        nor far from them: it would take a bed for a sofa.
        """
        batches = self._batches(PROBE_UPDATES, LATER_BATCH // 2)
        schedule = Schedule(PROBE_UPDATES, PROBE_RATE, tick)
        probe, prototypes = fit_classes(self.start, self._trained_columns, batches, schedule), memory.prototypes
        taken = probe(prototypes.means).logits.softmax(-1)[..., len(self.old.values) :].sum(-1).mean(1) > 0.5
        taken &= torch.isin(prototypes.value, prototypes.value.new_tensor(self.values))
        taken &= surrounded(memory, *self._neighbours_in_new_classes(prototypes.means))
        return replace(memory, prototypes=prototypes[~taken])

    def _neighbours_in_new_classes(self, means: Tensor) -> tuple[Tensor, Tensor]:
        """The mean [R, D] of the new classes' patches nearest to each of `means`, and how many of them differ."""
        patches = self.patches
        new = [label for label, value in enumerate(self.values) if value not in self.old.values]
        shares = torch.isin(patches.points, patches.points.new_tensor(new)).flatten(1).sum(1)
        chosen = self.draws.choices(patches.weight * shares, _GAP_SAMPLE)
        sample = patches.features[chosen].float()
        nearest = torch.cdist(means, sample).topk(_GAP_NEIGHBOURS, largest=False).indices
        repeat_probability = (chosen[nearest][:, None] == chosen[nearest][..., None]).float().mean((1, 2))
        effective_sample_size = 1 / repeat_probability
        return F.embedding_bag(nearest, sample, mode="mean"), effective_sample_size

    def train(self, memory: Memory, tick: Callable[[], None]) -> Head:
        if self.is_first:
            return self.fine_tune(tick)
        batches = self._batches(self.updates, LATER_BATCH // 2, memory=memory if len(memory.prototypes) else None)
        return fit_classes(self.start, self._trained_columns, batches, Schedule(self.updates, LATER_RATE, tick))

    def fine_tune(self, tick: Callable[[], None]) -> Head:
        """All weights, on today's labels alone. After the first step this is the baseline that forgets."""
        batches = self._batches(self.updates, LARGE_STEP_BATCH if self._is_large else BATCH, whole_head=True)
        return fit_all(self.start, batches, Schedule(self.updates, FIRST_RATE, tick))

    def _batches(
        self, updates: int, size: int, *, memory: Memory | None = None, whole_head: bool = False
    ) -> Callable[[], Batch]:
        """`size` of today's patches, followed by as many replayed samples if there is a `memory`."""
        patches, draws, start, known = self.patches, self.draws, self.start, len(self.old.values)
        trained = list(range(len(start.values))) if whole_head else self._trained_columns
        has_boxes, share = bool(start.classes.boxed[trained].any()), 1.0
        real_picks = iter(draws.choices(self._evened_weights, updates, size))
        if memory:
            # The mix is that of all steps together, as if they were learned at once.
            today = patches.weight.sum()
            share = 2 * max(float(today / (today + memory.prototypes.count.sum())), LEAST_SHARE)
            replay_picks = iter(draws.choices(replay_weights(memory), updates, size))

        def draw() -> Batch:
            chosen = next(real_picks)
            features = draws.noisy(patches.features[chosen])
            if memory:
                features = torch.cat([features, draws.around(memory.prototypes.means[next(replay_picks)])])
            outputs, (shares, unmarked) = start(features), patches.shares(chosen)
            targets = shares.new_zeros(len(features), CELLS, len(start.values))
            targets[:size, :, self.label_columns] = share * shares
            if not whole_head:
                old_probs = outputs.logits[..., :known].softmax(-1)
                targets[:size, :, 0] = 0
                targets[:size, :, :known] += share * shares[..., :1] * self.none_of_these(old_probs[:size])
                targets[size:, :, :known] = (2 - share) * old_probs[size:]
            boxes = self._box_targets(chosen, outputs, targets, trained) if has_boxes else None
            evidence = F.pad(patches.evidence[chosen], (0, 0, 0, len(features) - size))[:, None]
            return Batch(outputs, targets, boxes, self._unmarked(chosen, share * unmarked, len(features)), evidence)

        return draw

    def _box_targets(self, chosen: Tensor, outputs: Forward, targets: Tensor, trained: list[int]) -> BoxTargets:
        """The labels' boxes where there are any, and elsewhere those that the class had before."""
        had_boxes = F.pad(self.old.classes.boxed, (0, targets.shape[2] - len(self.old.values)))
        before = targets.new_zeros(*targets.shape, BOX_OUTPUTS) if self.is_first else outputs.boxes
        held = BoxTargets.held(before[:, :, trained], (targets * had_boxes)[..., trained])
        label_of = {column: label for label, column in enumerate(self.label_columns) if label}
        labels = chosen.new_tensor([label_of.get(column, -1) for column in trained])
        in_a_box = self.patches.box_label[chosen][..., None] == labels
        return held.taught(self.patches.boxes[chosen], targets[: len(chosen), :, trained] * in_a_box)

    def _unmarked(self, chosen: Tensor, weight: Tensor, samples: int) -> tuple[Tensor, Tensor] | None:
        if self.fully_marked is None:
            return None
        ruled_out = self.fully_marked.new_zeros(samples, len(self.start.values))
        ruled_out[: len(chosen), self.label_columns] = self.fully_marked[self.patches.image[chosen]]
        return F.pad(weight, (0, 0, 0, samples - len(chosen))), ruled_out
