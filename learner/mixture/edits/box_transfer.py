"""Carrying a class's boxes into a head with another hidden layer, which its weights cannot read."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.learner.mixture.head.network import Head
from cil.learner.mixture.memory.replay import Draws
from cil.learner.mixture.memory.statistics import Memory

SAMPLES = 3000
SPREAD = 3.0  # standard units, along the direction that moves the boxes most
RIDGE = 0.01


def widened(memory: Memory, theirs: Head, values: Sequence[int]) -> Memory:
    """With more scatter along the directions that move these classes' boxes.

    The shared covariance is mostly background's. Samples from it all look like one place in an object, so a student
    would never see the places near the object's sides.
    """
    slopes = []
    for value in values:
        weight, bias = _units(theirs, value)
        active = (
            (1.7 * F.linear(memory.prototypes.means[memory.prototypes.value == value], weight, bias)).sigmoid().mean(0)
        )
        slopes.append((theirs.classes.box_weight[theirs.values.index(value)] * active) @ weight)
    _, strengths, axes = (part.to(memory.mean.device) for part in torch.linalg.svd(torch.cat(slopes).cpu(), False))
    variances = SPREAD**2 * strengths / strengths[0]
    return replace(memory, covariance=memory.covariance + (axes.T * variances) @ axes)


def with_their_boxes(ours: Head, theirs: Head, value: int, memory: Memory, draws: Draws) -> Head:
    """The class's expert becomes those of their units that its boxes lean on most, and least squares does the rest."""
    prototypes, classes = (
        memory.prototypes[memory.prototypes.value == value],
        theirs.classes[[theirs.values.index(value)]],
    )
    samples = draws.around(prototypes.means[draws.choices(prototypes.count.sqrt(), SAMPLES)]).float()
    weight, bias = _units(theirs, value)
    units = F.gelu(F.linear(samples, weight, bias))
    wanted = F.linear(units, classes.box_weight[0], classes.box_bias[0])
    kept = (units.std(0) * classes.box_weight[0].norm(dim=0)).topk(ours.classes.expert_bias.shape[1]).indices
    box_weight, box_bias = _ridge_regression(torch.cat([ours(samples).hidden, units[:, kept]], 1), wanted)
    changes = {"expert_weight": weight[kept], "expert_bias": bias[kept], "box_weight": box_weight, "box_bias": box_bias}
    return ours.updated([ours.values.index(value)], {name: tensor[None] for name, tensor in changes.items()})


def _units(head: Head, value: int) -> tuple[Tensor, Tensor]:
    """The weights [hidden + K, D] and biases of all the units that a class reads."""
    own = head.classes[[head.values.index(value)]]
    return torch.cat([head.hidden_weight, own.expert_weight[0]]), torch.cat([head.hidden_bias, own.expert_bias[0]])


def _ridge_regression(inputs: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
    """On the CPU, because recent Jetson builds of torch lack solvers on CUDA."""
    centred = (inputs - inputs.mean(0)).cpu()
    scatter = centred.T @ centred + RIDGE * len(centred) * torch.eye(centred.shape[1])
    weight = torch.linalg.solve(scatter, centred.T @ outputs.cpu()).T.to(inputs.device)
    return weight, outputs.mean(0) - weight @ inputs.mean(0)
