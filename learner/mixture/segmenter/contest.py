"""Sampled pixels, and the contest of classes for them, by the rule that drawing.py applies to a whole picture."""

from typing import NamedTuple

import torch
from torch import Tensor

from cil.export.graphs.pixel_terms import MAX_RIVAL_EVIDENCE

ABSENT = -30.0  # the log-odds of a class that takes no part. It is finite, so that differences stay numbers


class Cells(NamedTuple):
    """Sampled cells with their pixels. T is the number of trained classes, and odds are against background."""

    log_odds: Tensor  # [n, CELL², 1 + T] before pixel evidence. The first is of the best class that is not trained
    other_evidence: Tensor  # [n, CELL², 1] of that class
    terms: Tensor  # [n, CELL², TERMS]
    truth: Tensor  # [n, CELL², 1 + T] one-hot, times how many cells this one stands for. The first is anything else
    half: Tensor  # [n] 0 or 1
    is_zoomed: Tensor  # [n]

    def where(self, chosen: Tensor) -> "Cells":
        return Cells(*(column[chosen] for column in self))


class Contest(NamedTuple):
    """Each [..., classes] in log-odds against background."""

    full: Tensor  # with all pixel evidence, which decides against background
    capped: Tensor  # with as much of it as counts against another class

    @classmethod
    def of(cls, log_odds: Tensor, evidence: Tensor) -> "Contest":
        return cls(log_odds + evidence, log_odds + evidence.clamp(max=MAX_RIVAL_EVIDENCE))

    @property
    def _contenders(self) -> Tensor:
        return self.capped.masked_fill(self.full <= 0, 2 * ABSENT)

    def winner(self) -> Tensor:
        """[..., 1] The class that is drawn, or the strongest where none is."""
        strongest, column = self.full.max(-1, keepdim=True)
        return self._contenders.argmax(-1, keepdim=True).where(strongest > 0, column)

    def logits(self) -> Tensor:
        """A smooth form, for a loss. The first class's logit takes in background's."""
        background = self.capped.amax(-1, keepdim=True) - self.full.amax(-1, keepdim=True)
        return torch.cat([self.capped[..., :1].logaddexp(background), self.capped[..., 1:]], -1)

    def margins(self) -> Tensor:
        """Of each class but the first: how far its log gain can fall, with the others held, until it is not drawn."""
        contenders = self._contenders
        best, second = contenders.topk(2).values.split(1, -1)
        return torch.minimum(self.full, self.capped - second.where(contenders == best, best))[..., 1:]
