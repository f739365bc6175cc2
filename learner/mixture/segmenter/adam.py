"""Adam with a warm-up and a cosine decay.

It is written out because torch.optim imports torch's compiler, which takes longer than this training does.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_WARM_UP = 0.1
_MOMENTUM, _SMOOTHING = 0.9, 0.99


def minimise(loss: Callable[[], Tensor], weights: Sequence[Tensor], updates: int, rate: float) -> None:
    """Changes `weights` in place. Each call of `loss` draws a new batch."""
    means, squares = ([torch.zeros_like(weight.requires_grad_()) for weight in weights] for _ in range(2))
    for update in range(1, updates + 1):
        with torch.enable_grad():
            gradients = torch.autograd.grad(loss(), weights)
        done = update / updates
        step = rate * min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
        step *= (1 - _SMOOTHING**update) ** 0.5 / (1 - _MOMENTUM**update)
        with torch.no_grad():
            for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
                mean.lerp_(gradient, 1 - _MOMENTUM)
                square.lerp_(gradient.square(), 1 - _SMOOTHING)
                weight.addcdiv_(mean, square.sqrt().add_(1e-4), value=-step)
    for weight in weights:
        weight.requires_grad_(False)
