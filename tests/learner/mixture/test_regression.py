"""The fit and its curvature, against plain Newton steps on small problems."""

import pytest
import torch
import torch.nn.functional as F

from cil.learner.mixture.memory.curvature import Curvature, curvature_bytes, curvature_tensors, stored_curvatures
from cil.learner.mixture.segmenter.regression import Regression

WIDTH, RIDGE = 12, 5.0


def problem(classes, seed):
    generator = torch.Generator().manual_seed(seed)
    rows, truth = torch.randn(400, WIDTH, generator=generator), torch.randn(classes, WIDTH, generator=torch.Generator())
    labels = F.pad(rows @ truth.T, (1, 0)).softmax(1).multinomial(1, generator=generator)[:, 0]
    return rows, F.one_hot(labels, classes + 1)[:, 1:].float()


def fitted(rows, targets, start=None, priors=None, hold=0.0):
    classes = targets.shape[1]
    weight, offsets = torch.ones(len(rows)), 0 * targets
    regression = Regression(rows.chunk(2), targets, weight, offsets, offsets + hold, torch.Generator())
    start = torch.zeros(classes, WIDTH) if start is None else start
    priors = priors or [Curvature.flat(WIDTH, RIDGE)] * classes
    weights = regression.fit(start, priors)
    return weights, regression.curvatures(weights, priors, WIDTH)


@pytest.mark.parametrize("hold", [0.0, 0.1])
@pytest.mark.parametrize("classes", [1, 3])
def test_the_fit_ends_where_the_loss_is_level(classes, hold):
    rows, targets = problem(classes, 0)
    weights = fitted(rows, targets, hold=hold)[0].requires_grad_()
    labels = F.pad(targets, (1, 0), value=0.5).argmax(1)
    loss = F.cross_entropy(F.pad(rows @ weights.T, (1, 0)), labels, reduction="sum")
    loss = loss + RIDGE / 2 * weights.square().sum() + hold / 2 * (rows @ weights.T).square().sum()
    assert torch.autograd.grad(loss, weights)[0].abs().max() < 0.05


def test_two_fits_joined_by_the_curvature_come_near_one_of_all_rows():
    first, second = problem(1, 0), problem(1, 1)
    at_once = fitted(*map(torch.cat, zip(first, second, strict=True)))[0]
    weights, curvatures = fitted(*first)
    with_curvature, without = fitted(*second, weights, curvatures)[0], fitted(*second, weights)[0]
    assert (with_curvature - at_once).norm() < (without - at_once).norm() / 3


@pytest.mark.parametrize("rank", [0, 4, 20])
def test_a_stored_curvature_keeps_its_diagonal_in_the_bytes_it_predicts(rank):
    curvature = fitted(*problem(1, 0))[1][0]
    tensors = curvature_tensors({7: curvature}, rank)
    assert sum(tensor.nbytes for tensor in tensors.values()) == curvature_bytes(1, rank, WIDTH)
    read = stored_curvatures(tensors)[7]
    torch.testing.assert_close(read.matrix().diagonal(), curvature.matrix().diagonal(), rtol=0.02, atol=0)
