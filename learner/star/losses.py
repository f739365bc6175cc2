"""STAR's losses, unweighted. In a mask, 1 to K are the step's classes; in logits, they are the last K."""

import torch
from torch import Tensor
from torch.nn import functional

from cil.learner.data.dataset import IGNORE

SMALLEST_DISTANCE = 1e-4


def class_masks(masks: Tensor, new: int) -> Tensor:
    """[N, H, W] to FLOAT [N, K, H, W]."""
    return (masks[:, None] == torch.arange(1, new + 1, device=masks.device)[:, None, None]).float()


def binary_loss(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    """The sum over classes of the mean over pixels. Ignored pixels count as negatives."""
    loss = functional.binary_cross_entropy_with_logits(logits, targets, pos_weight=logits.new_full((), gamma))
    return loss * logits.shape[1]


def negative_loss(logits: Tensor, counted: Tensor | None = None) -> Tensor:
    """For samples [S, K] that belong to none of the classes: the sum over classes of the mean over samples.

    `counted` is BOOL [S]. It weighs the samples, because selecting them would make the host wait for a GPU.
    """
    each = functional.softplus(logits).sum(1)
    weights = torch.ones_like(each) if counted is None else counted
    return (each * weights).sum() / weights.sum().clamp(min=1)


def softmax_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """What stands in for the binary losses when they are off. Target 0 is background, whose logit is 0."""
    padded = torch.cat([torch.zeros_like(logits[:, :1]), logits], 1)
    total = functional.cross_entropy(padded, targets, ignore_index=IGNORE, reduction="sum")
    return total / (targets != IGNORE).sum().clamp(min=1)


def mix(real: Tensor, replayed: Tensor, replay_share: float, background: Tensor, background_share: Tensor) -> Tensor:
    """The shares are relative to the batch's cells."""
    return (real + replay_share * replayed + background_share * background) / (1 + replay_share + background_share)


def feature_maintaining_loss(features: Tensor, teacher: Tensor, old_pixels: Tensor) -> Tensor:
    """OCFM. Features are [N, D, h, w], and `old_pixels` is BOOL [N, H, W]."""
    weights = _shrink(old_pixels[:, None].float(), features)[:, 0]
    return (weights * (features - teacher).square().mean(1)).sum() / weights.sum().clamp(min=1e-6)


def discriminative_loss(features: Tensor, targets: Tensor, prototypes: Tensor, *, nearest: bool = True) -> Tensor:
    """SAD: the mean reciprocal distance from each new class's centre in the batch to its nearest old prototype.

    Without `nearest`, a centre's distance is its mean over all old prototypes.
    """
    centres = functional.normalize(
        torch.einsum("nkhw,ndhw->kd", _shrink(targets, features), functional.normalize(features))
    )
    distances = torch.linalg.vector_norm(centres[:, None] - prototypes, dim=2)  # [new, old]
    distance = distances.amin(1) if nearest else distances.mean(1)
    loss: Tensor = distance.clamp(min=SMALLEST_DISTANCE).reciprocal().mean()
    return loss


def _shrink(masks: Tensor, features: Tensor) -> Tensor:
    return functional.interpolate(masks, features.shape[-2:], mode="bilinear")
