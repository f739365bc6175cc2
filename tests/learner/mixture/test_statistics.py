import numpy as np
import pytest
import torch

from cil.learner.data.dataset import Sample
from cil.learner.mixture.head.network import ClassWeights, Head
from cil.learner.mixture.memory.clustering import merge_prototypes, summarise
from cil.learner.mixture.memory.statistics import Memory, tensor_bytes
from cil.learner.mixture.segmenter import patches
from cil.learner.mixture.segmenter.views import Axis, Cut, View
from cil.runtime.vision.tiles import Span


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def remembered(points, centres, generator):
    prototypes, offsets = summarise(
        points, torch.ones(len(points)), torch.arange(len(points)), 1, centres, 1, generator
    )
    return Memory.empty(torch.zeros(points.shape[1]), torch.ones(points.shape[1])).joined(
        prototypes, offsets.T @ offsets / len(points)
    )


def test_merging_every_centre_gives_the_mean_and_covariance_of_the_points(generator):
    points = torch.randn(500, 6, generator=generator) @ torch.randn(6, 6, generator=generator)
    memory = merge_prototypes(remembered(points, 7, generator), 1, 1)
    torch.testing.assert_close(memory.prototypes.means[0], points.mean(0))
    torch.testing.assert_close(memory.covariance, points.T.cov(correction=0), atol=1e-4, rtol=1e-4)


def test_the_store_keeps_centres_and_variances_in_the_bytes_it_predicts(generator):
    memory = remembered(torch.randn(500, 32, generator=generator) * torch.linspace(0.5, 3, 32), 4, generator)
    tensors = memory.to_tensors(8)
    read = Memory.from_tensors(tensors, torch.device("cpu"))
    assert sum(tensor.nbytes for tensor in tensors.values()) == tensor_bytes(4, 8, 32)
    torch.testing.assert_close(read.prototypes.means, memory.prototypes.means, atol=0.02, rtol=0)
    torch.testing.assert_close(read.covariance.diagonal(), memory.covariance.diagonal(), atol=0, rtol=0.02)


def test_the_bounded_sample_keeps_rare_labels_and_weighs_each_label_truly(generator, monkeypatch):
    monkeypatch.setattr(patches, "CAPACITY", 2000)
    mask = np.zeros((140, 140), np.uint16)
    mask[:14, :14] = 1
    axis = Axis(Span(slice(0, 140), slice(0, 140)), 140, 140, 0)
    sampler = patches.PatchSampler([99, 1], (10, 10), generator)
    for image in range(300):
        sampler.add(
            torch.zeros(100, 2), View(None, mask, Cut(axis, axis), Sample("", None, (140, 140), ()), image, 1.0)
        )
    sample = sampler.patches()
    assert len(sample.weight) <= 2000
    assert sample.share_of(1).sum() > 100  # an even sample would keep 20
    assert [float(sample.weight @ sample.share_of(label)) for label in (0, 1)] == pytest.approx([29700, 300], rel=0.15)


def test_a_head_answers_the_same_in_other_units(generator):
    def noise(*shape):
        return torch.randn(shape, generator=generator)

    own, other = (Memory.empty(noise(5), noise(5).exp()) for _ in range(2))
    blank = ClassWeights.blank(2, hidden := noise(3, 5))
    classes = ClassWeights(**{name: noise(*tensor.shape) for name, tensor in blank.tensors.items()})
    head, features = Head((0, 4), hidden, noise(3), classes), noise(10, 5)
    found = head.in_units(own, other)(other.standard(features)).logits
    torch.testing.assert_close(found, head(own.standard(features)).logits, atol=1e-4, rtol=1e-4)
