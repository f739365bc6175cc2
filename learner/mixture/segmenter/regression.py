"""Logistic regression of a few classes against the rest, under each one's Gaussian prior. The loss is convex."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.learner.mixture.memory.curvature import Curvature

_ITERATIONS = (3, 5, 8)  # of conjugate gradients, each run with a fresh preconditioner
_PRECONDITIONING_ROWS, _CURVATURE_ROWS = 700, 1500
_LINE_STEPS, _LONGEST_STEP = 4, 8.0
_WRONG_SHARE = 0.1  # a pixel that is surely wrong has no curvature yet, and soon will


@dataclass(frozen=True)
class Regression:
    rows: Sequence[Tensor]  # parts of [n, W], which are too large to join
    targets: Tensor  # [n, K]. What they leave of 1 is the rest's: background, and the classes that are not fitted
    weight: Tensor  # [n]
    offsets: Tensor  # [n, K] the rest's logit
    hold: Tensor  # [n, K] how firmly a logit stays as it was at the start: the weight of half its squared change
    generator: torch.Generator

    def fit(self, start: Tensor, priors: Sequence[Curvature]) -> Tensor:
        """The weights [K, W]. `start` is the priors' centre."""

        def held(vectors: Tensor) -> Tensor:
            return torch.stack([prior.times(vector) for prior, vector in zip(priors, vectors, strict=True)])

        moved = torch.zeros_like(start, device="cpu")
        logits = first_logits = self.logits(start)
        for iterations in _ITERATIONS:
            probs = _probs(logits)
            bends = probs * (1 - probs) + _WRONG_SHARE * (probs - self.targets).abs()
            roots = list(map(_root, self._hessians(priors, bends, _PRECONDITIONING_ROWS)))
            direction = last_gradient = torch.zeros_like(moved)
            last_progress = torch.inf
            for _ in range(iterations):
                pull, strain = held(moved), self.hold * (logits - first_logits)
                gradient = self._summed(self.weight[:, None] * (_probs(logits) - self.targets) + strain) + pull
                newton = torch.stack([_solved(root, row) for root, row in zip(roots, gradient, strict=True)])
                momentum = max(0.0, float((newton * (gradient - last_gradient)).sum()) / last_progress)  # Polak-Ribière
                direction, last_gradient = momentum * direction - newton, gradient
                last_progress = float((newton * gradient).sum()) + 1e-12
                change = self._times(direction)
                slope = float((direction * pull).sum()) + float((change * strain).sum())
                bend = float((direction * held(direction)).sum()) + float((self.hold * change.square()).sum())
                length = self._step_length(logits, change, slope, bend)
                moved += length * direction
                logits = logits + length * change
        return start + moved.to(start.device)

    def curvatures(self, weights: Tensor, priors: Sequence[Curvature], rank: int) -> list[Curvature]:
        probs = _probs(self.logits(weights))
        return [Curvature.of(hessian, rank) for hessian in self._hessians(priors, probs * (1 - probs), _CURVATURE_ROWS)]

    def logits(self, weights: Tensor) -> Tensor:
        """[n, K] beside the rest's."""
        return self._times(weights) - self.offsets

    def _times(self, weights: Tensor) -> Tensor:
        return torch.cat([part @ weights.to(part.device).T for part in self.rows])

    def _summed(self, errors: Tensor) -> Tensor:
        parts = zip(errors.split([len(part) for part in self.rows]), self.rows, strict=True)
        return torch.stack([share.T @ part for share, part in parts]).sum(0).cpu()

    def _hessians(self, priors: Sequence[Curvature], bends: Tensor, most: int) -> Iterator[Tensor]:
        for prior, own in zip(priors, (bends * self.weight[:, None] + self.hold).T, strict=True):
            yield self._hessian(prior, own, most)

    def _hessian(self, prior: Curvature, bends: Tensor, most: int) -> Tensor:
        """[W, W] on the CPU, from a sample of the rows that bend the loss most."""
        chances = (bends * most / bends.sum().clamp(min=1e-12)).clamp(1e-12, 1)
        lots = torch.rand(len(bends), generator=self.generator, device=bends.device)
        factors = ((bends / chances).sqrt() * (lots < chances)).split([len(part) for part in self.rows])
        sample = torch.cat([part[own > 0] * own[own > 0, None] for part, own in zip(self.rows, factors, strict=True)])
        return prior.matrix().add_((sample.T @ sample).cpu())

    def _step_length(self, logits: Tensor, change: Tensor, prior_slope: float, prior_bend: float) -> float:
        """Newton's method along a line, and bisection where that would overshoot."""
        length, shortest, longest = 0.0, 0.0, _LONGEST_STEP
        for _ in range(_LINE_STEPS):
            expected = _probs(logits + length * change) * change
            slope = float(self.weight @ (expected - self.targets * change).sum(1)) + prior_slope + length * prior_bend
            bend = float(self.weight @ ((expected * change).sum(1) - expected.sum(1).square())) + prior_bend
            shortest, longest = (length, longest) if slope < 0 else (shortest, length)
            length -= slope / max(bend, 1e-12)
            if not shortest <= length <= longest:
                length = (shortest + longest) / 2
        return length


def _probs(logits: Tensor) -> Tensor:
    return logits.sigmoid() if logits.shape[1] == 1 else F.pad(logits.T, (0, 0, 1, 0)).softmax(0)[1:].T


def _root(hessian: Tensor) -> Tensor:
    hessian.diagonal().mul_(1.001)  # rounding may have taken the prior's share of it
    return torch.linalg.cholesky(hessian)


def _solved(root: Tensor, vector: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(root, vector[:, None], upper=False)
    return torch.linalg.solve_triangular(root.T, half, upper=True)[:, 0]
