"""Each loss and statistic against its formula, worked out with plain Python."""

import math
from statistics import mean, stdev

import numpy as np
import pytest
import torch
from pytest import approx

from cil.learner.data.dataset import IGNORE
from cil.learner.device import Device
from cil.learner.star import losses
from cil.learner.star.counts import Plan, plan_step, pseudo_labels
from cil.learner.star.method import make_optimiser, synchronise_batch_norm
from cil.learner.star.network import DeepLabV3, decide
from cil.learner.star.objective import Objective, Past
from cil.learner.star.options import EPOCHS, PRESETS, Options, rate_factor
from cil.learner.star.statistics import Statistics, at_cells, draw, measure
from cil.learner.training.process_group import ProcessGroup

CPU = torch.device("cpu")


def softplus(z):
    return math.log1p(math.exp(z))


def row(*cells):
    """Cells of D channels, as features [1, D, 1, cells]."""
    return torch.tensor(cells, dtype=torch.float32).T[None, :, None]


def test_binary_loss_weights_positives_sums_classes_and_takes_void_as_negative():
    logits = row((2, -1), (0.5, 3), (-2, 1))
    targets = losses.class_masks(torch.tensor([[[1, 2, IGNORE]]]), 2)
    first = (4 * softplus(-2) + softplus(0.5) + softplus(-2)) / 3
    second = (softplus(-1) + 4 * softplus(-3) + softplus(1)) / 3
    assert losses.binary_loss(logits, targets, 4).item() == approx(first + second)


def test_softmax_loss_gives_background_the_logit_zero_and_skips_void():
    loss = losses.softmax_loss(row((2, -1), (0.5, 3), (9, 9)), torch.tensor([[[1, 0, IGNORE]]]))
    first, second = math.log(1 + math.exp(2) + math.exp(-1)) - 2, math.log(1 + math.exp(0.5) + math.exp(3))
    assert loss.item() == approx((first + second) / 2)


def test_feature_maintaining_weighs_cells_by_their_shrunk_share_of_old_pixels():
    old = torch.tensor([[[1, 1, 1, 0, 0, 0], [1, 1, 0, 0, 0, 0]]]).bool()  # shares of 1, 1/4 and 0
    loss = losses.feature_maintaining_loss(row((1, 2), (3, 0), (9, 9)), row((0, 0), (1, 0), (0, 0)), old)
    assert loss.item() == approx((1 * 5 + 0.25 * 4) / (2 * 1.25))


def test_discriminative_loss_is_the_reciprocal_distance_and_one_for_an_absent_class():
    targets = losses.class_masks(torch.tensor([[[1, 1, 0]]]), 2)
    loss = losses.discriminative_loss(row((3, 4), (0, 2), (7, 0)), targets, torch.eye(2))
    length = math.hypot(0.6, 1.8)
    assert loss.item() == approx((1 / math.dist((0.6 / length, 1.8 / length), (0, 1)) + 1) / 2)


def test_the_mean_distance_loss_takes_every_old_prototype():
    targets = losses.class_masks(torch.tensor([[[1]]]), 1)
    loss = losses.discriminative_loss(row((3, 4)), targets, torch.eye(2), nearest=False)
    assert loss.item() == approx(1 / mean(math.dist((0.6, 0.8), old) for old in ((1, 0), (0, 1))))


def test_empty_terms_are_zero_and_every_gradient_is_finite():
    features = row((1, 0), (0, 0)).requires_grad_()
    nothing_old = losses.feature_maintaining_loss(features, features + 1, torch.zeros(1, 1, 2).bool())
    on_a_prototype = losses.discriminative_loss(features, losses.class_masks(torch.tensor([[[1, 0]]]), 2), torch.eye(2))
    (nothing_old + on_a_prototype).backward()
    assert nothing_old.item() == losses.negative_loss(torch.zeros(0, 3)).item() == 0
    assert on_a_prototype.isfinite() and features.grad.isfinite().all()


def test_the_teacher_needs_a_logit_of_a_half_and_an_answer_needs_zero():
    logits = row((0.4, -1), (0.1, 0.6), (5, 0), (5, 0), (-0.1, -3))
    assert pseudo_labels(logits, torch.tensor([[[0, 0, 1, IGNORE, 0]]])).tolist() == [[[0, 2, IGNORE, IGNORE, 0]]]
    assert decide(logits).tolist() == [[[1, 2, 1, 1, 0]]]


def test_a_cell_has_the_label_of_pixel_16i_plus_8():
    pixels = torch.arange(32 * 48).reshape(1, 32, 48)
    assert torch.equal(at_cells(pixels, torch.zeros(1, 4, 2, 3)), pixels[:, 8::16, 8::16])


def test_statistics_over_two_batches():
    cells = [(3, 4), (0, 2), (6, 0)]
    batches = [
        (row(*cells[:2], (1, 1)), torch.tensor([[[1, 1, 0]]])),
        (row(cells[2], (5, 5), (0, 7)), torch.tensor([[[1, IGNORE, 2]]])),
    ]
    found = measure(batches, 3, 2, ProcessGroup(CPU))
    units = [(0.6, 0.8), (0, 1), (1, 0)]
    centre = [total / math.hypot(1.6, 1.8) for total in (1.6, 1.8)]
    assert found.centre[1].tolist() == approx(centre)
    assert found.spread[1].tolist() == approx([mean((u[d] - centre[d]) ** 2 for u in units) ** 0.5 for d in (0, 1)])
    assert (found.norm_mean[1].item(), found.norm_std[1].item()) == approx((mean([5, 2, 6]), stdev([5, 2, 6])))
    assert (found.count.tolist(), found.images.tolist()) == ([1, 3, 1, 0], [1, 2, 1, 0])
    assert found.norm_std[2:].tolist() == found.centre[3].tolist() == [0, 0]  # one cell, and none


def one_class(centre, spread, length, deviation):
    return Statistics(*map(torch.tensor, ([centre], [spread], [length], [deviation], [1.0], [1.0])))


def test_replay_is_a_product_of_two_gaussians_with_a_length_for_each_channel():
    torch.manual_seed(0)
    samples = draw(one_class([0.6, 0.8], [0.1, 0.3], 5.0, 2.0), torch.zeros(100_000, dtype=torch.long)).numpy()
    variances = [(p**2 + s**2) * (5**2 + 2**2) - (5 * p) ** 2 for p, s in ((0.6, 0.1), (0.8, 0.3))]
    assert samples.mean(0) == approx([3, 4], rel=0.01)
    assert samples.var(0) == approx(variances, rel=0.03)
    assert abs(np.corrcoef(samples.T)[0, 1]) < 0.02  # a shared length would give about 0.6


@pytest.mark.parametrize(
    ("changes", "replays", "repetition", "counts", "background"),
    [
        ({}, [8, 0], 950 / 400 - 0.5, [105, 30], 950 + 200),
        ({"setting": "disjoint"}, [10, 3], 1000 / 400, [125, 80], 1000 + 400),
        ({"adjustment": False}, [10, 3], 1000 / 400, [105, 30], 1000 + 400),  # the supplement's equation 3 alone
        ({"adjustment": False, "setting": "disjoint"}, [10, 3], 1000 / 400, [105, 30], 1000 + 400),
        ({"proportional": False}, [4, 4], 1.875, [105, 30], 1150),
        ({"replay": False}, [0, 0], 1.875, [105, 30], 1150),
        ({"repetition": False}, [8, 0], 0, [105, 30], 1150),
    ],
)
def test_counts(changes, replays, repetition, counts, background):
    stored, found = torch.tensor([105.0, 30]), torch.tensor([20, 50])
    plan = plan_step(stored, 1000, found, 400, new=5, batches=10, options=Options(**changes))
    assert (plan.replays.tolist(), plan.counts.tolist()) == (replays, counts)
    assert (plan.repetition, plan.background) == approx((repetition, background))


@pytest.mark.parametrize("clean", [0, 5000])
def test_no_repetition_without_clean_background_or_with_more_than_was_stored(clean):
    assert plan_step(torch.ones(1), 1000, torch.ones(1), clean, new=1, batches=1, options=Options()).repetition == 0


class Fixed:
    """A network whose features and heads are given."""

    def __init__(self, features, heads):
        self.features = lambda images: features
        self.logits = lambda x: (x.movedim(1, -1) @ torch.tensor(heads).T).movedim(-1, 1)


def later_step_terms(**changes):
    # Four cells of one pixel each: the new class, an old object, and two of clean background.
    student = Fixed(row((0, 2), (3, 1), (0, 1), (0.2, 0.5)), [[1.0, 0], [-0.5, 1]])
    teacher = Fixed(row((0, 0), (2, 0), (0, 1), (0.4, 0)), [[1.0, 0]])
    plan = Plan(replays=torch.tensor([6]), repetition=1.5, counts=torch.ones(1), background=0)
    past = Past(teacher, one_class([1.0, 0], [0.0, 0], 2.0, 0.0), torch.tensor([1]), plan)
    objective = Objective(student, 1, past, Options(**changes), Device(CPU, torch.float32))
    terms = objective(torch.zeros(1, 1, 4, 3), torch.tensor([[[1, 0, 0, 0]]]))
    return {name: term.item() for name, term in terms.items()}


def test_the_whole_objective_of_a_later_step():
    real = (4 * softplus(-2) + softplus(-0.5) + softplus(1) + softplus(0.4)) / 4
    a, g = 6 / 4, 1.5 * 2 / 4
    mbce = (real + a * softplus(-1) + g * (softplus(1) + softplus(0.4)) / 2) / (1 + a + g)
    expected = {"mbce": mbce, "ocfm": 5 * (1 + 1) / 2, "sad": 0.05 / math.sqrt(2)}
    assert later_step_terms() == approx(expected)


def test_distillation_on_the_whole_image_holds_every_cell_alike():
    squared_distances = [2**2, 1 + 1, 0, 0.2**2 + 0.5**2]
    assert later_step_terms(ocfm_region="image")["ocfm"] == approx(5 * mean(squared_distances) / 2)


def test_without_mbce_replay_and_clean_background_are_softmax_targets():
    def cross_entropy(logits, target):
        return math.log(1 + sum(map(math.exp, logits))) - (0, *logits)[target]

    clean = [cross_entropy((0, 1), 0), cross_entropy((0.2, 0.4), 0)]
    real = mean([cross_entropy((0, 2), 2), cross_entropy((3, -0.5), 0), *clean])
    a, g = 6 / 4, 1.5 * 2 / 4
    expected = (real + a * cross_entropy((2, -1), 1) + g * mean(clean)) / (1 + a + g)
    assert later_step_terms(mbce=False)["softmax"] == approx(expected)


def test_a_batch_after_the_first_reads_no_value_and_copies_nothing_from_the_host(monkeypatch):
    """On a GPU either would wait for the queue. Tensors on the meta device have no values to read."""
    with torch.device("meta"):
        teacher, student = DeepLabV3("resnet18-micro", 1).eval(), DeepLabV3("resnet18-micro", 2).eval()
        statistics = one_class([1.0] * 8, [0.0] * 8, 2.0, 0.0)
        images, masks = torch.empty(2, 32, 32, 3, dtype=torch.uint8), torch.empty(2, 32, 32, dtype=torch.long)
    past = Past(teacher, statistics, torch.tensor([1]), Plan(torch.tensor([6]), 1.5, torch.ones(1), 0))
    objective = Objective(student, 1, past, Options(), Device(CPU, torch.float32))
    objective(images, masks)
    monkeypatch.delattr(torch, "tensor")
    assert objective(images, masks).keys() == {"mbce", "ocfm", "sad"}


@pytest.mark.parametrize(
    ("where", "processes", "synchronised"), [("cuda", 2, True), ("cuda", 1, False), ("cpu", 2, False)]
)
def test_batch_norm_is_synchronised_among_gpus_and_stored_alike(where, processes, synchronised):
    network = DeepLabV3("resnet18-micro", 1)
    names = list(network.state_dict())
    synchronise_batch_norm(network, ProcessGroup(torch.device(where), 0, processes))
    kinds = {type(module) for module in network.modules() if hasattr(module, "running_mean")}
    assert kinds == {torch.nn.SyncBatchNorm if synchronised else torch.nn.BatchNorm2d}
    assert list(network.state_dict()) == names and network.backbone.bn1.momentum == 0.01


@pytest.mark.parametrize(
    ("preset", "first", "later"),
    [("voc", [1e-3, 1e-2, 1e-2], [1e-4, 1e-3, 1e-2]), ("ade20k", [2.5e-3, 2.5e-2, 2.5e-2], [2.5e-4, 2.5e-3, 2.5e-2])],
)
def test_published_learning_rates(preset, first, later):
    network = DeepLabV3("resnet18-micro", 2)
    assert [group["lr"] for group in make_optimiser(network, PRESETS[preset]).param_groups] == approx(first)
    network.add_heads(1)
    groups = make_optimiser(network, PRESETS[preset]).param_groups
    assert [group["lr"] for group in groups] == approx(later)
    assert [weight.shape[0] for weight in groups[2]["params"]] == [1, 1]  # the new head alone
    assert sum(len(group["params"]) for group in groups) == len(list(network.parameters()))


def test_published_schedules():
    assert EPOCHS == {"voc": 60, "ade20k": 100}
    assert [(item.gamma, item.batch, item.warmup) for item in PRESETS.values()] == [(4, 24, 0), (30, 24, 0.2)]
    assert [rate_factor(at, 100, 0) for at in (0, 50)] == approx([1, 0.5**0.9])
    assert [rate_factor(at, 100, 0.2) for at in (0, 10, 20)] == approx([0.001, 0.5005 * 0.9**0.9, 0.8**0.9])


def test_the_published_network():
    with torch.device("meta"):
        network = DeepLabV3("resnet101", 20)
        assert network.features(torch.empty(2, 3, 512, 512)).shape == (2, 256, 32, 32)
    assert [block.conv2.dilation[0] for block in network.backbone.layer4] == [1, 2, 2]
    convolutions = 2048 * 256 * (1 + 3 * 9 + 1) + 1280 * 256 + 256 * 256 * 9
    assert sum(weight.numel() for weight in network.parameters()) == 42_500_160 + convolutions + 7 * 512 + 20 * 257
