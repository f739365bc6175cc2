"""Drawing features without images: around the stored prototypes, with the noise that training adds."""

import torch
from torch import Tensor

from cil.learner.mixture.memory.statistics import Memory

NOISE = 0.6  # in standard units. It keeps the head smooth, and keeps it from telling real features from replayed ones
TEMPER = 0.5
LEAST_CLASS_SHARE = 0.2  # of the old classes in replay, however small they are beside background
_POOL = 4096


def choices(weights: Tensor, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Indices, each as often as its weight says. Unlike torch.multinomial, it repeats itself on a GPU."""
    totals = weights.cpu().double().cumsum(0).to(weights.device)  # a GPU sums in a different order each time
    places = torch.rand(shape, generator=generator, device=weights.device, dtype=torch.float64) * totals[-1]
    return torch.searchsorted(totals, places, right=True).clamp(max=len(weights) - 1)


class Draws:
    """Random numbers for training. Noise comes from a pool, because making it afresh would double the time."""

    def __init__(self, memory: Memory, dtype: torch.dtype, generator: torch.Generator) -> None:
        self.generator, self.dtype = generator, dtype
        noise = NOISE * torch.randn(_POOL, len(memory.mean), generator=generator, device=generator.device)
        self._noise, self._scatter = noise.to(dtype), (noise + memory.scatter(_POOL, generator)).to(dtype)

    def choices(self, weights: Tensor, *shape: int) -> Tensor:
        return choices(weights, shape, self.generator)

    def noisy(self, features: Tensor) -> Tensor:
        return features.to(self.dtype) + self._stretch(self._noise, len(features))

    def around(self, means: Tensor) -> Tensor:
        return means.to(self.dtype) + self._stretch(self._scatter, len(means))

    def _stretch(self, pool: Tensor, count: int) -> Tensor:
        return pool[torch.randint(_POOL, (count,), generator=self.generator, device=pool.device)]


def replay_weights(memory: Memory) -> Tensor:
    """[R] How often each prototype is replayed.

    The classes' shares are evened out, so that a small one, or one learned from few images, is defended.
    """
    value, count = memory.prototypes.value, memory.prototypes.count
    totals = count.new_zeros(int(value.max()) + 1 if len(value) else 0).index_put((value,), count, accumulate=True)
    evened = count * totals[value] ** -TEMPER * (value > 0)
    least = count[value == 0].sum() * LEAST_CLASS_SHARE / (1 - LEAST_CLASS_SHARE)
    return torch.where(value > 0, evened * torch.maximum(count[value > 0].sum(), least) / evened.sum(), count)
