"""What a step's marks teach, and what replay holds meanwhile."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.learner.data.dataset import Sample
from cil.learner.method import Step
from cil.learner.mixture.head.head import sensitivity_shifts, with_one
from cil.learner.mixture.memory.replay import Replay, choices, replay, surrounded
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.segmenter.knowledge import Knowledge, Lesson
from cil.learner.mixture.segmenter.mistakes import Mistakes
from cil.learner.mixture.segmenter.pixels import Pixels
from cil.learner.mixture.segmenter.views import DENIED, UNMARKED
from cil.learner.mixture.tuning import Tuning

REPLAYED_ROWS, _ROWS_A_CLASS = 3000, 100
_COMPARED_ROWS, _VOTERS, _NEIGHBOURS = 3000, 16, 64


def class_weight(images: int, tuning: Tuning) -> float:
    """A class is less sure of itself in new images than in its own, and the more so the fewer those were."""
    return min(tuning.class_weight + tuning.few_images_weight / max(1, images) ** 0.5, tuning.most_class_weight)


def marks_lesson(step: Step, pixels: Pixels, old: Knowledge, trained: Sequence[int], tuning: Tuning) -> Lesson:
    """Label 0 is none of the `trained` classes. Where marks say nothing, a known class's logit is held."""
    labels, code = len(step.values), pixels.code
    is_known = pixels.in_ring.new_tensor([value in old.head.values for value in trained])
    images = {record.value: record.images for record in step.manifest.classes}
    weights = [1, *(class_weight(images[value], tuning) for value in step.values[1:]), 0, 1, tuning.negative_weight]
    weight, evidence = pixels.count.new_tensor(weights)[code], pixels.count * tuning.evidence
    value = F.pad(code.new_tensor(step.values), (0, DENIED + 1))[code]
    targets = (value[:, None] == code.new_tensor(trained)).float()
    unmarked, silent, hold = code == labels + UNMARKED, None, None
    if not is_known.any() and not unmarked.any():
        return Lesson(pixels.rows, targets, weight * evidence, base=pixels.base)
    answers = old.head.probs(pixels.rows, old.memory, trained, pixels.base)
    is_partial = _by_image(step, pixels, trained, lambda sample: sample.partly_marked)
    if unmarked.any():
        alike = _looks_marked(step, pixels, tuning)
        silent = is_partial & unmarked[:, None] & ~_beyond_outline(step, pixels, trained, alike)
        weight = weight * ~silent.all(1)
        hold = (tuning.hold + tuning.found_hold * answers) * (silent & is_known) * (evidence * ~alike)[:, None]
    lesson = Lesson(pixels.rows, targets, weight * evidence, silent, pixels.base, hold)
    if not is_known.all():
        return lesson
    is_miss = (value > 0) & (is_partial * targets).any(1)
    # Confirmed background denies whatever is found in it.
    denial = torch.where(code == labels + DENIED, 1, answers.sum(1) * (code == 0) * (labels == 1))
    return _correction(step, lesson, pixels, is_miss, denial, tuning)


def _correction(step: Step, lesson: Lesson, pixels: Pixels, is_miss: Tensor, denial: Tensor, tuning: Tuning) -> Lesson:
    """Marked mistakes weigh much, so that even a small one can be mended. The fit then stops as soon as they are."""
    if not len(index := (is_miss | (denial > 0)).nonzero()[:, 0]):
        return lesson
    evidence = pixels.count * tuning.evidence
    weight = torch.where(is_miss, tuning.miss_weight * evidence, lesson.weight)
    lenient_weight = tuning.lenient_weight * evidence * is_miss
    shifts = sensitivity_shifts(step.manifest)
    mistakes = Mistakes(index, pixels.image[index], pixels.count[index], lenient_weight[index], shifts)
    return replace(lesson, weight=weight.lerp(tuning.denial_weight * evidence, denial), mistakes=mistakes)


def _by_image(
    step: Step, pixels: Pixels, trained: Sequence[int], labels_of: Callable[[Sample], Collection[int]]
) -> Tensor:
    """[n, trained] Whether a class is among those labels of a pixel's image."""
    values = [{step.values[label] for label in labels_of(sample)} for sample in step.data.samples]
    return pixels.in_ring.new_tensor([[value in own for value in trained] for own in values])[pixels.image]


def _beyond_outline(step: Step, pixels: Pixels, trained: Sequence[int], alike: Tensor) -> Tensor:
    """[n, trained] Whether a pixel lies just outside an outline of that class, and so is not of it."""
    is_whole = _by_image(step, pixels, trained, lambda sample: [item.label for item in sample.objects])
    is_shown = _by_image(step, pixels, trained, lambda sample: sample.labels)
    # A mark that is no whole object may be a stroke, whose surroundings are the object too. They then look like it.
    return pixels.in_ring[:, None] & is_shown & (is_whole | ~alike[:, None])


def _looks_marked(step: Step, pixels: Pixels, tuning: Tuning) -> Tensor:
    """[n] Whether an unmarked pixel lies most of the way from its view's unmarked mean to that of a class's marks."""
    labels, alike = len(step.values), torch.zeros_like(pixels.in_ring)
    for view in pixels.view[pixels.code == labels + UNMARKED].unique():
        own = (pixels.view == view).nonzero()[:, 0]
        rows, code, count = pixels.rows[own], pixels.code[own], pixels.count[own]

        def mean(label: int, rows: Tensor = rows, code: Tensor = code, count: Tensor = count) -> Tensor:
            return F.normalize(count * (code == label), p=1, dim=0) @ rows

        scene = mean(labels + UNMARKED)
        for label in code[(code > 0) & (code < labels)].unique().tolist():
            towards = mean(label) - scene
            alike[own] |= rows @ towards - scene @ towards > tuning.lookalike * towards.square().sum()
    return alike


def replayed(memory: Memory, tuning: Tuning, generator: torch.Generator) -> Replay:
    """With rows as a head reads them."""
    rows = REPLAYED_ROWS + _ROWS_A_CLASS * len(memory.prototypes.value.unique())
    drawn = replay(memory, rows, tuning.replay_noise, generator)
    return drawn._replace(rows=with_one(drawn.rows))


def replay_weight(memory: Memory, drawn: Replay, share: float, least: float, tuning: Tuning) -> Tensor:
    """[n] The `share` of what the rows stood for. A class weighs `least` in all, however small it is."""
    value, weight = memory.prototypes.value, share * tuning.evidence * drawn.patches
    totals = ((value[:, None] == value).float() @ memory.prototypes.count)[drawn.prototype]
    as_class = torch.maximum(weight * tuning.replayed_class_weight, least * drawn.patches / totals)
    return torch.where(value[drawn.prototype] > 0, as_class, weight)


def replay_lesson(
    old: Knowledge, today: Lesson, trained: Sequence[int], tuning: Tuning, generator: torch.Generator
) -> Lesson:
    """The old answers hold around the prototypes. They weigh no more than today's pixels, however many they were."""
    prototypes, drawn = old.memory.prototypes, replayed(old.memory, tuning, generator)
    share = min(tuning.replay_weight, float(today.weight.sum() / (tuning.evidence * prototypes.count.sum())))
    shown = float(today.weight @ today.targets.sum(1)) / max(1, len(trained))
    weight = replay_weight(
        old.memory, drawn, share, tuning.class_defence * shown / max(1, len(old.head.values)), tuning
    )
    # A false alarm comes from the fringe of the background, which a Gaussian of few axes draws too narrow.
    centres, is_background = with_one(prototypes.means)[drawn.prototype], prototypes.value[drawn.prototype, None] == 0
    rows = torch.where(is_background, centres.lerp(drawn.rows, tuning.background_spread), drawn.rows)
    targets = old.head.probs(torch.where(is_background, centres, rows), old.memory, trained)
    return Lesson(rows, targets, weight)


def released(step: Step, pixels: Pixels, memory: Memory, tuning: Tuning, generator: torch.Generator) -> Memory:
    """Without the prototypes that turn out to be one of today's classes, as earlier background often does.

    Only those of background and of today's classes can go, since the step's images say nothing of the others.
    """
    labels, prototypes = len(step.values), memory.prototypes
    is_class = (pixels.code > 0) & (pixels.code < labels)
    if not is_class.any() or not tuning.release_gap:
        return memory
    anywhere, marked = (choices(pixels.count * part, (_COMPARED_ROWS,), generator).unique() for part in (1, is_class))
    _, voters = surrounded(memory, pixels.rows[anywhere, :-1], _VOTERS, 0, 0)
    votes = F.pad(pixels.code.new_tensor(step.values), (0, DENIED + 1))[pixels.code[anywhere]][voters]
    taken = ((votes > 0) & (votes != prototypes.value[:, None])).float().mean(1) > 0.5
    taken &= torch.isin(prototypes.value, prototypes.value.new_tensor(step.values))
    gap = torch.where(prototypes.value > 0, tuning.class_release_gap, tuning.release_gap)
    taken &= surrounded(memory, pixels.rows[marked, :-1], _NEIGHBOURS, gap, tuning.replay_noise)[0]
    return replace(memory, prototypes=prototypes[~taken])
