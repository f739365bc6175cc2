"""Each loss and statistic against its formula, worked out with plain Python or NumPy."""

import math

import numpy as np
import pytest
import torch
from pytest import approx

from cil.learner.device import Device
from cil.learner.praka.network import Classifier
from cil.learner.praka.objective import Objective, Past, classification_loss, rotate
from cil.learner.praka.options import Options, rate_factor
from cil.learner.praka.prototypes import Prototypes, measure, mixing_weights, synthesise
from cil.learner.training.process_group import ProcessGroup

CPU = torch.device("cpu")
WIDTH = 16


@pytest.fixture
def network():
    torch.manual_seed(0)
    return Classifier("resnet18-micro", 3, large_stem=False)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def by_hand(network, views, label):
    """The three terms for one image's views [4, D], or for one synthetic feature [1, D]."""
    state = {name: tensor.double().numpy() for name, tensor in network.state_dict().items()}
    rotated = [state["rotated.weight"] @ view + state["rotated.bias"] for view in views]
    plain = state["plain.weight"] @ views[0] + state["plain.bias"]
    teacher = softmax([np.mean([rotated[r][4 * c + r] for r in range(len(views))]) for c in range(len(plain))])
    return {
        "rotated": np.mean([-math.log(softmax(rotated[r] / 0.1)[4 * label + r]) for r in range(len(views))]),
        "plain": -math.log(softmax(plain / 0.1)[label]),
        "kl": (teacher * np.log(teacher / softmax(plain))).sum(),
    }


@pytest.mark.parametrize("views", [4, 1])
@pytest.mark.parametrize(
    ("changes", "terms"),
    [
        ({}, ["rotated", "plain", "kl"]),
        ({"logit_distillation": False}, ["rotated", "plain"]),
        ({"aggregation": False}, ["rotated"]),
        ({"rotation": False}, ["plain"]),
    ],
)
def test_classification_loss(network, views, changes, terms):
    features, labels = 3 * torch.rand(2, views, WIDTH), [2, 0]
    parts = [by_hand(network, image.numpy(), label) for image, label in zip(features, labels, strict=True)]
    found = classification_loss(network, features, torch.tensor(labels), Options(**changes))
    assert found.item() == approx(np.mean([sum(part[name] for name in terms) for part in parts]), rel=1e-5)


def test_the_aggregated_teacher_gets_no_gradient_from_distillation(network):
    features, labels = torch.rand(2, 4, WIDTH), torch.tensor([1, 0])
    with_it, without = (
        torch.autograd.grad(classification_loss(network, features, labels, options), network.rotated.weight)[0]
        for options in (Options(), Options(logit_distillation=False))
    )
    assert torch.equal(with_it, without)


def test_view_4i_plus_r_is_image_i_turned_r_times():
    images = torch.arange(2 * 3 * 4 * 4.0).reshape(2, 3, 4, 4)
    expected = [np.rot90(image, turns, (1, 2)) for image in images.numpy() for turns in range(4)]
    assert np.array_equal(rotate(images), expected)
    assert rotate(torch.zeros(2, 3, 4, 6)).shape == (8, 3, 4, 6)


def test_the_whole_objective_of_a_later_step(network):
    def before(views):
        return views.flatten(1)[:, :WIDTH]

    network.backbone.forward = lambda views: before(views) + 0.5
    images, centre = torch.rand(2, 3, 4, 4), torch.rand(1, WIDTH)
    past, options = Past(before, Prototypes(centre, 0)), Options(replay="oversample")
    terms = Objective(network, past, options, lambda x: x, Device(CPU, torch.float32), 2)(images, torch.tensor([2, 1]))
    views = [[np.rot90(image, r, (1, 2)).ravel()[:WIDTH] + 0.5 for r in range(4)] for image in images.numpy()]
    expected = {
        "new": np.mean([sum(by_hand(network, views[i], label).values()) for i, label in enumerate([2, 1])]),
        "old": 15 * sum(by_hand(network, centre.numpy(), 0).values()),
        "features": 15 * math.sqrt(128 / 2) * math.sqrt(8 * WIDTH * 0.5**2),
    }
    assert {name: term.item() for name, term in terms.items()} == approx(expected, rel=1e-5)


def test_feature_distillation_has_a_finite_gradient_when_nothing_moved(network):
    past, options = Past(network.backbone, Prototypes(torch.ones(1, WIDTH), 0)), Options(replay="off")
    objective = Objective(network, past, options, lambda x: x, Device(CPU, torch.float32), 2)
    term = objective(torch.rand(2, 3, 16, 16), torch.tensor([1, 2]))["features"]
    term.backward()
    assert term.item() == 0 and network.backbone.conv1.weight.grad.isfinite().all()


def test_mixing_weights_are_rescaled_and_not_clipped():
    torch.manual_seed(0)
    weights = mixing_weights(200_000, CPU).numpy()

    def beta_below(u):
        return 2 / math.pi * math.asin(math.sqrt(u))

    assert weights.min() >= 0 and weights.max() <= 0.6 + 1e-6
    assert weights.mean() == approx(0.350, abs=0.002)
    assert (weights <= 0.3).mean() == approx(beta_below(0.3), abs=0.005)
    assert (weights <= 0.48).mean() == approx(beta_below(0.48) + beta_below(0.8) - beta_below(0.6), abs=0.005)


@pytest.mark.parametrize("threshold", [0, 0.3, 1])
def test_reminiscence_goes_as_far_as_the_threshold(threshold):
    torch.manual_seed(0)
    synthetic, _ = synthesise(Prototypes(torch.zeros(1, 1), 0), torch.ones(1, 1), 10_000, Options(threshold=threshold))
    assert synthetic.abs().max().item() == approx(threshold, abs=1e-3)


@pytest.mark.parametrize(("extrapolation", "away"), [(True, 0.5), (False, 0)])
def test_reminiscence_moves_along_the_line_to_any_current_view(extrapolation, away):
    torch.manual_seed(0)
    old, current = Prototypes(torch.eye(6)[:2], 0), torch.eye(6)[2:].requires_grad_()
    features, classes = synthesise(old, current, 20_000, Options(extrapolation=extrapolation))
    steps, partners = features[:, 2:].sum(1), features[:, 2:].abs().argmax(1)
    assert not features.requires_grad
    assert torch.allclose(features[:, :2], (1 - steps[:, None]) * torch.eye(2)[classes], atol=1e-6)
    assert ((steps < 0).float().mean(), steps.abs().mean()) == approx((away, 0.35), abs=0.015)
    assert (partners.bincount() / 20_000).tolist() == approx([0.25] * 4, abs=0.015)
    assert classes.float().mean() == approx(0.5, abs=0.015)


def test_gaussian_noise_and_over_sampling():
    torch.manual_seed(0)
    old = Prototypes(torch.tensor([[1.0, 2], [5, 7]]), 0.3)
    noisy, classes = synthesise(old, torch.zeros(1, 2), 20_000, Options(replay="gaussian"))
    noise = (noisy - old.centres[classes]).numpy()
    assert (*noise.mean(0), *noise.std(0)) == approx((0, 0, 0.3, 0.3), abs=0.01)
    copies, classes = synthesise(old, torch.zeros(1, 2), 9, Options(replay="oversample"))
    assert torch.equal(copies, old.centres[classes])


def test_means_and_the_radius_from_unbiased_covariances():
    features, labels = np.random.default_rng(0).normal(size=(8, 3)), np.array([0, 1, 0, 1, 1, 0, 1, 2])
    batches = [(torch.tensor(features[part]), torch.tensor(labels[part])) for part in (slice(5), slice(5, 8))]
    found = measure(batches, 3, 3, ProcessGroup(CPU))
    assert found.centres.numpy() == approx(np.array([features[labels == c].mean(0) for c in range(3)]))
    # The class of one image has no covariance.
    assert found.radius**2 == approx(np.mean([np.trace(np.cov(features[labels == c].T)) / 3 for c in range(2)]))


def test_schedules():
    def rate(epoch, epochs=100, schedule="cosine"):
        return 1e-3 * rate_factor(10 * (epoch - 1), 10, epochs, schedule, published_length=epochs == 100)

    assert [rate(epoch) for epoch in (16, 32, 64, 96, 100)] == approx([5e-4, 0, 1e-3, 0, 3.8e-5], abs=1e-7)
    assert [rate(epoch, 64) for epoch in (1, 33, 64)] == approx([1e-3, 5e-4, 0], abs=1e-6)
    assert [rate(epoch, 101, "step") for epoch in (45, 46, 90, 91)] == approx([1e-3, 1e-4, 1e-4, 1e-5])


def test_widening_keeps_old_rows(network):
    plain, rotated = network.plain.weight.clone(), network.rotated.weight.clone()
    network.add_classes(2)
    assert torch.equal(network.plain.weight[:3], plain) and torch.equal(network.rotated.weight[:12], rotated)
    assert network.rotated.out_features == 20 and network.rotated.weight[12:].abs().max() <= WIDTH**-0.5


@pytest.mark.parametrize(("large_stem", "side", "parameters"), [(False, 4, 11_168_832), (True, 1, 11_176_512)])
def test_the_published_networks(large_stem, side, parameters):
    with torch.device("meta"):
        backbone = Classifier("resnet18", 10, large_stem=large_stem).backbone
        assert backbone.forward_features(torch.empty(2, 3, 32, 32)).shape == (2, 512, side, side)
    assert sum(weight.numel() for weight in backbone.parameters()) == parameters
