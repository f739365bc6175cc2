import pytest
import torch

from cil.learner.mixture.memory.clustering import merge_prototypes, summarise
from cil.learner.mixture.memory.statistics import Memory, tensor_bytes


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
