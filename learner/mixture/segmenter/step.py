"""One segmentation step."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from cil.export.graphs.vit import patch_grid
from cil.learner.method import Outcome, Step
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.head.drawing import Canvas, boosts
from cil.learner.mixture.head.network import Head
from cil.learner.mixture.memory.replay import Draws, choices
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.outcome import segmentation_outcome, stored_tensors
from cil.learner.mixture.recipe import Recipe
from cil.learner.mixture.segmenter.estimate import replay_scores
from cil.learner.mixture.segmenter.gains import few_and_varied
from cil.learner.mixture.segmenter.patches import Patches, PatchSampler
from cil.learner.mixture.segmenter.prototypes import remember
from cil.learner.mixture.segmenter.sharpening import Sharpener
from cil.learner.mixture.segmenter.trainer import CHUNK, PROBE_UPDATES, Trainer
from cil.learner.mixture.segmenter.views import View, step_views
from cil.learner.mixture.segmenter.whole_views import ViewSampler, WholeView
from cil.runtime.errors import raise_together

_JUDGED_PATCHES = 25_000


Watcher = Callable[[Tensor, View], None]  # sees each view with its features [patches, D], as the backbone gives them


def learn_segmentation(step: Step, backbone: Backbone, *, replay: bool, watch: Watcher | None = None) -> Outcome:
    settings, where = step.manifest.settings, step.device.where
    recipe, generator = Recipe.of(settings), torch.Generator(where).manual_seed(step.seed)
    previous = Head.of(step.previous, where) if step.previous else None
    patches, views = _sample(step, backbone, previous, generator, watch)
    _check_classes_are_visible(step, patches)
    if step.previous and previous:
        memory, old = Memory.from_tensors(step.previous.tensors, where), previous
    else:
        memory = _standard_units(patches, generator)
        old = Head.untrained(len(memory.mean), recipe.hidden, generator)
    for chunk in patches.features.split(CHUNK):
        chunk.copy_(memory.standard(chunk))
    draws = Draws(memory, step.device.dtype, generator)
    trainer = Trainer(patches, step.values, _fully_marked(step), old, draws)

    releasing = replay and len(old.values) > 1 and trainer.start.values != old.values
    tick = _ticker(step, "Head", trainer.updates + PROBE_UPDATES * releasing)
    if releasing:
        memory = trainer.release(memory, tick)
    head = trainer.train(memory, tick) if replay else trainer.fine_tune(tick)
    head, fit = _sharpen(step, trainer, views, memory, head)
    scores = replay_scores(memory, trainer.draws, old, head, _judged_patches(trainer)) if len(old.values) > 1 else {}
    for label in range(len(step.values)):
        memory = remember(memory, trainer, label, recipe, settings.min_images)
    outcome = segmentation_outcome(step.manifest, backbone, stored_tensors(memory, settings, step.tensor_budget), head)
    return replace(outcome, replay_scores=scores, fit=fit)


def _sample(
    step: Step, backbone: Backbone, old: Head | None, generator: torch.Generator, watch: Watcher | None
) -> tuple[Patches, list[WholeView]]:
    """The one pass of the backbone over the step's images.

    A false alarm may owe much to its colour, gain and boost, so confirmed background is sampled with what those add.
    """
    settings, where = step.manifest.settings, step.device.where
    patches = PatchSampler(step.data.pixel_counts, patch_grid(settings.size), generator)
    whole, canvas = ViewSampler(step.data, settings.size, step.seed), Canvas.of(settings, where)
    corrected = old.classes if old and len(old.values) > 1 and len(step.values) == 1 else None
    boost = torch.tensor(boosts(step.manifest, old.values if old else ()), device=where)
    for features, view in backbone.features((view.image, view) for view in step_views(step)):
        evidence = canvas.strongest_evidence(torch.tensor(view.image), corrected, boost) if corrected else None
        patches.add(features, view, evidence)
        whole.add(features, view)
        if watch:
            watch(features, view)
    return patches.patches(), whole.views


def _ticker(step: Step, stage: str, total: int) -> Callable[[], None]:
    bar = step.progress.add_task(stage, total=total)
    return lambda: step.progress.advance(bar)


def _fully_marked(step: Step) -> Tensor | None:
    samples, labels = step.data.samples, range(len(step.values))
    if not any(sample.partly_marked for sample in samples):
        return None
    marked = [[label > 0 and label not in sample.partly_marked for label in labels] for sample in samples]
    return torch.tensor(marked, device=step.device.where)


def _sharpen(
    step: Step, trainer: Trainer, views: list[WholeView], memory: Memory, head: Head
) -> tuple[Head, dict[int, float]]:
    """The head with its drawing weights for the classes that today's images show, and how well each of them fits."""
    patches, prototypes, settings = trainer.patches, memory.prototypes, step.manifest.settings
    labels = [label for label in range(1, len(step.values)) if patches.share_of(label).any()]
    if not labels:
        return head, {}
    values, columns = ([items[label] for label in labels] for items in (step.values, trainer.label_columns))
    today = torch.stack([patches.weight @ patches.share_of(label) for label in labels])
    earlier = torch.stack([prototypes.count[prototypes.value == value].sum() for value in values])
    canvas, boost = Canvas.of(settings, step.device.where), today.new_tensor(boosts(step.manifest, head.values))
    images_of = {record.value: record.images for record in step.manifest.classes}
    images, draws = [images_of[value] for value in values], trainer.draws
    variety = torch.stack([few_and_varied(patches, *pair, draws) for pair in zip(labels, images, strict=True)])
    sharpener = Sharpener(
        views, labels, columns, len(step.values), canvas, memory, draws, Recipe.of(settings).pooled_share
    )
    novelty, tick = today / (today + earlier), _ticker(step, "Edges", len(views))
    head, fits = sharpener.train(head, boost, today.new_tensor(images), novelty, variety, tick)
    return head, {value: fit for value, fit in zip(values, fits, strict=True) if fit is not None}


def _judged_patches(trainer: Trainer) -> Tensor:
    """Some of today's patches, and first of all those that the old head takes for a class, however few they are."""
    features = trainer.patches.features
    if len(features) <= _JUDGED_PATCHES:
        return features
    interest = trainer.old_foreground + 0.01
    priority = interest / torch.empty_like(interest).exponential_(generator=trainer.draws.generator)
    return features[priority.topk(_JUDGED_PATCHES).indices]


def _check_classes_are_visible(step: Step, patches: Patches) -> None:
    least, (width, height) = step.manifest.settings.min_images, step.manifest.settings.size
    problems = [
        f"At the model's size of {width}x{height}, {name!r} shows in {seen} of the images in {step.data.where}, and it "
        f"must show in {least}. Crop the images around it, or start a model with --tile or a larger --size."
        for label, name in enumerate(step.data.names)
        if label
        and step.data.pixel_counts[label]
        and (seen := len(patches.image[patches.share_of(label) > 0].unique())) < least
    ]
    raise_together(step.data.where, problems)


def _standard_units(patches: Patches, generator: torch.Generator) -> Memory:
    sample = patches.features[choices(patches.weight, (2 * CHUNK,), generator)].float()
    variance = sample.var(0)
    # A channel that hardly varies in the first step may well vary later, so no deviation is tiny.
    return Memory.empty(sample.mean(0), (variance + 0.05 * variance.mean() + 1e-4).sqrt())
