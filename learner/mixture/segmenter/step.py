"""One segmentation step."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from cil.export.graphs.vit import patch_grid
from cil.learner.method import Outcome, Step
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.head.boxes import BoxNetwork
from cil.learner.mixture.head.head import Head
from cil.learner.mixture.head.rows import Picture
from cil.learner.mixture.memory.curvature import Curvature
from cil.learner.mixture.memory.replay import replay
from cil.learner.mixture.recipe import Recipe
from cil.learner.mixture.segmenter.box_training import MOST_PATCHES, BoxExamples, box_examples, fit_boxes
from cil.learner.mixture.segmenter.estimate import replay_scores
from cil.learner.mixture.segmenter.knowledge import Knowledge
from cil.learner.mixture.segmenter.lessons import REPLAYED_ROWS, marks_lesson, released, replay_lesson
from cil.learner.mixture.segmenter.pixels import Pixels, PixelSampler
from cil.learner.mixture.segmenter.prototypes import remember
from cil.learner.mixture.segmenter.storing import knowledge_tensors, segmentation_outcome, stored_knowledge
from cil.learner.mixture.segmenter.units import Moments, row_units
from cil.learner.mixture.segmenter.views import View, step_views, view_count
from cil.learner.mixture.tuning import Tuning
from cil.runtime.errors import raise_together

Watcher = Callable[[Tensor, View], None]  # sees each view with its features [patches, D], as the backbone gives them
_FAINTEST_ALARM = 0.05  # a probability


def learn_segmentation(step: Step, backbone: Backbone, tuning: Tuning, watch: Watcher | None = None) -> Outcome:
    settings, generator = step.manifest.settings, torch.Generator(step.device.where).manual_seed(step.seed)
    old, pixels, boxes = _look(step, backbone, tuning, generator, watch)
    _check_classes_are_visible(step, pixels)
    known = _with_masks(step, pixels, old, tuning, generator)
    bar = step.progress.track(boxes.items(), description="Boxes") if boxes else ()
    networks = {value: _boxes(old, value, parts, tuning, generator) for value, parts in bar}
    head = replace(known.head, boxes={**known.head.boxes, **networks})
    scores = replay_scores(old.memory, old.head, head, tuning, generator)
    known = replace(known, head=head, memory=remember(step, pixels, known, generator))
    tensors = knowledge_tensors(known, settings, step.tensor_budget, tuning)
    return replace(segmentation_outcome(step.manifest, backbone, tensors, head), replay_scores=scores)


def _look(
    step: Step, backbone: Backbone, tuning: Tuning, generator: torch.Generator, watch: Watcher | None
) -> tuple[Knowledge, Pixels, dict[int, list[BoxExamples]]]:
    """What was known, and the one pass of the backbone over the step's images. Rows come in standard units."""
    settings, recipe = step.manifest.settings, Recipe.of(step.manifest.settings)
    old = stored_knowledge(step.previous, tuning, generator) if step.previous else None
    head = old.head if old else Head.empty(recipe.row_width, step.device.where)
    sampler, moments = PixelSampler(step, tuning, head, generator), Moments()
    boxes, most = defaultdict(list), MOST_PATCHES // view_count(step, tuning)
    for features, view in backbone.features((view.image, view) for view in step_views(step, tuning)):
        sampler.add(Picture(torch.tensor(view.image), features, settings), view)
        if not old:
            moments.add(features)
        for label, examples in box_examples(features, view, patch_grid(settings.size), most).items():
            boxes[step.values[label]].append(examples)
        if watch:
            watch(features, view)
    old, pixels = old or Knowledge(head, row_units(*moments.mean_and_deviation(), recipe, tuning), {}), sampler.pixels()
    pixels.rows[:, :-1].sub_(old.memory.mean).div_(old.memory.std)
    return old, pixels, boxes


def _with_masks(step: Step, pixels: Pixels, old: Knowledge, tuning: Tuning, generator: torch.Generator) -> Knowledge:
    trained, remembers = list(step.values[1:]), tuning.replay == "on"
    if not remembers:
        trained, old = sorted({*trained, *old.head.values}), replace(old, curvatures={})
    elif not trained and old.head.values:
        # A folder without classes is confirmed background, and corrects every class that is seen in it.
        strongest = old.head.probs(pixels.rows, old.memory, old.head.values, pixels.base).amax(0).tolist()
        trained = [value for value, prob in zip(old.head.values, strongest, strict=True) if prob > _FAINTEST_ALARM]
    if not trained:
        return old
    lessons = [marks_lesson(step, pixels, old, trained, tuning)]
    if remembers and len(old.memory.prototypes):
        old = replace(old, memory=released(step, pixels, old.memory, tuning, generator))
    # What a lone old class was taught is in its curvature already.
    is_alone = old.head.values == tuple(trained) and len(trained) == 1
    if remembers and len(old.memory.prototypes) and tuning.replay_weight and not is_alone:
        lessons.append(replay_lesson(old, lessons[0], trained, tuning, generator))
    bar = step.progress.add_task("Head", total=len(trained))
    old = replace(old, curvatures={**old.curvatures, **_priors(step, pixels, old, tuning)})
    taught = old.taught(trained, lessons, tuning, generator, lambda done: step.progress.advance(bar, done))
    # Too few images may move the weights, but leave nothing of their own in the store.
    is_thin = len(step.data.samples) < step.manifest.settings.min_images
    return replace(taught, curvatures={**taught.curvatures, **old.curvatures}) if is_thin else taught


def _priors(step: Step, pixels: Pixels, old: Knowledge, tuning: Tuning) -> Mapping[int, Curvature]:
    """Today's classes' curvatures, with the ridge that today's pixels add."""
    priors, prototypes = {}, old.memory.prototypes
    for label, value in list(enumerate(step.values))[1:]:
        earlier = tuning.evidence * float(prototypes.count[prototypes.value == value].sum())
        today = tuning.evidence * float(pixels.count[pixels.code == label].sum())
        prior = old.curvatures.get(value, Curvature.flat(pixels.rows.shape[1], tuning.ridge))
        priors[value] = prior.with_ridge(tuning.ridge_growth * ((earlier + today) ** 0.5 - earlier**0.5))
    return priors


def _boxes(
    old: Knowledge, value: int, parts: Sequence[BoxExamples], tuning: Tuning, generator: torch.Generator
) -> BoxNetwork:
    """A class that had boxes keeps them around its prototypes, by the share that those stand for."""
    examples, memory = BoxExamples.join(parts), old.memory
    mean, unit = (part[: examples.features.shape[1]].cpu() for part in (memory.mean, memory.std))
    examples, start = examples._replace(features=(examples.features - mean) / unit), None
    today, earlier = float(examples.weight.sum()), 0.0
    own = memory.prototypes[memory.prototypes.value == value]
    if value in old.head.boxes:
        start = BoxNetwork(*(part.cpu() for part in old.head.boxes[value])).of_standard(mean, unit)
        if len(own):
            drawn = replay(replace(memory, prototypes=own), REPLAYED_ROWS, 1.0, generator).rows[:, : len(mean)].cpu()
            earlier = float(own.count.sum()) * examples.weight.shape[1]
            examples = BoxExamples.join([examples, BoxExamples.held(start, drawn, earlier)])
    updates = sum(len(part.features) for part in parts) // 2
    new_share = today / (today + earlier) if earlier else 1.0
    return fit_boxes(start, examples, updates, new_share, tuning, generator.initial_seed()).of_raw(mean, unit)


def _check_classes_are_visible(step: Step, pixels: Pixels) -> None:
    least, (width, height) = step.manifest.settings.min_images, step.manifest.settings.size
    problems = [
        f"At the model's size of {width}x{height}, {name!r} shows in {seen} of the images in {step.data.where}, and it "
        f"must show in {least}. Crop the images around it, or start a model with --tile or a larger --size."
        for label, name in enumerate(step.data.names)
        if label
        and step.data.pixel_counts[label]
        and (seen := len(pixels.image[pixels.code == label].unique())) < least
    ]
    raise_together(step.data.where, problems)
