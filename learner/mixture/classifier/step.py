"""One classification step: a mean for each class, and the covariance that all of them share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from cil.learner.data.dataset import Sample
from cil.learner.method import Outcome, Step
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.classifier.calibration import RATIOS, pooled_ratios
from cil.learner.mixture.classifier.cross_validation import CrossValidation
from cil.learner.mixture.classifier.discriminant import Discriminant, replay_accuracies
from cil.learner.mixture.memory.clustering import merge_prototypes
from cil.learner.mixture.memory.statistics import Memory, Prototypes
from cil.learner.mixture.outcome import stored_tensors
from cil.learner.mixture.recipe import Recipe
from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Manifest, Role
from cil.runtime.prefetch import prefetch
from cil.runtime.vision.images import resize_image

Watch = Callable[[Tensor, Pixels, int], None]  # sees each feature with its picture, and its place in the step

_CHUNK = 256
_CPU = torch.device("cpu")


def learn_classification(step: Step, backbone: Backbone, *, replay: bool, watch: Watch) -> Outcome:
    settings = step.manifest.settings
    if len(step.values) == 1:
        raise CilError("--background is for segmentation. Give these images a class of their own.")
    width = 2 * sum(Recipe.of(settings).channels)  # the class token, and the patches' mean
    old = Memory.from_tensors(step.previous.tensors, _CPU) if step.previous else None
    memory = old if old and replay else Memory.empty(torch.zeros(width), torch.ones(width))
    values = step.values[1:]
    validation = CrossValidation(values, [step.data.images_with(label) for label in range(1, len(step.values))])
    features = validation.sampling(_labelled_features(step, backbone, watch))
    memory = merge_prototypes(memory.joined(*class_statistics(features, values, width)), each=1, background=0)
    fit, ratios = validation.results(memory, step.manifest)
    earlier = step.previous.tensors.get(RATIOS, ratios) if step.previous else ratios
    outcome = classification_outcome(
        step.manifest, backbone, memory, step.tensor_budget, pooled_ratios(earlier, ratios)
    )
    outcome = replace(outcome, fit=fit)
    if step.previous is None:
        return outcome
    return replace(outcome, replay_scores=replay_accuracies(step.previous, step.manifest, outcome.tensors, step.seed))


def classification_outcome(
    manifest: Manifest, backbone: Backbone, memory: Memory, budget: int | None, ratios: Array | None = None
) -> Outcome:
    """The head comes from the stored numbers, so that the store alone determines it."""
    # Each image gives one feature, so a class that two steps taught has the images of both behind its mean.
    memory = merge_prototypes(memory, each=1, background=0)
    prototypes = replace(memory.prototypes, images=memory.prototypes.count.round().long().clamp(min=1))
    tensors = stored_tensors(replace(memory, prototypes=prototypes), manifest.settings, budget)
    tensors |= {} if ratios is None else {RATIOS: ratios}
    classifier = Discriminant.of_store(tensors, manifest)

    def reference(images: Pixels) -> Labels:
        return classifier(backbone.reference_features(images)).numpy().astype(np.int32)

    objects: dict[Role, bytes] = {**backbone.new_objects(), "head": classifier.graph()}
    return Outcome(tensors, objects, reference, features=backbone.checked_features)


def with_ratios(outcome: Outcome, manifest: Manifest, *stores: Mapping[str, Array]) -> Outcome:
    """The outcome of an edit, with the threshold for "unknown" that its stores had calibrated."""
    if not (samples := [store[RATIOS] for store in stores if RATIOS in store]):
        return outcome
    tensors, features = outcome.tensors | {RATIOS: pooled_ratios(*samples)}, outcome.features
    classifier = Discriminant.of_store(tensors, manifest)

    def reference(images: Pixels) -> Labels:
        assert features is not None  # an edit has an earlier step's backbone
        return classifier(torch.tensor(features(images))).numpy().astype(np.int32)

    return replace(outcome, tensors=tensors, objects={"head": classifier.graph()}, reference=reference)


def _labelled_features(step: Step, backbone: Backbone, watch: Watch) -> Iterator[tuple[Tensor, int]]:
    def prepare(sample: Sample) -> tuple[Pixels, Pixels]:
        picture = resize_image(sample.load()[0], step.manifest.settings.size)
        return picture, picture

    samples = step.data.samples
    pictures = step.progress.track(prefetch(prepare, samples), len(samples), description="Features")
    for number, (feature, picture) in enumerate(backbone.features(pictures)):
        watch(feature, picture, number)
        yield feature, samples[number].labels[0] - 1


def class_statistics(
    features: Iterator[tuple[Tensor, int]], values: Sequence[int], width: int
) -> tuple[Prototypes, Tensor]:
    """Each feature comes with its class's place in `values`. Running sums keep memory from growing with the images."""
    sums, counts = torch.zeros(len(values), width).double(), torch.zeros(len(values)).double()
    products = torch.zeros(width, width).double()
    while chunk := list(islice(features, _CHUNK)):
        block, labels = torch.stack([x for x, _ in chunk]).cpu().double(), torch.tensor([place for _, place in chunk])
        sums.index_add_(0, labels, block)
        counts += labels.bincount(minlength=len(values))
        products.addmm_(block.T, block)
    means = sums / counts[:, None]
    prototypes = Prototypes(torch.tensor(values), means.float(), counts.float(), counts.long())
    return prototypes, ((products - sums.T @ means) / counts.sum()).float()
