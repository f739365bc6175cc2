"""Mending marked mistakes with the least change.

A false alarm looks like its class, and a missed object like other things. Fitted to the end, one such mark would
carry the class's border far past it in every other image.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from cil.learner.mixture.tuning import Tuning


@dataclass(frozen=True)
class Mistakes:
    """The rows of a lesson that correct known classes. The lesson is fitted twice: leniently, and as it stands."""

    index: Tensor  # [m] among the lesson's rows
    image: Tensor  # [m]
    count: Tensor  # [m] how many patches each stands for
    lenient_weight: Tensor  # [m]
    shifts: Mapping[int, float]  # by mask value, what sensitivity adds to a served logit

    def needed_share(self, lenient: Tensor, strict: Tensor, targets: Tensor, tuning: Tuning) -> float:
        """How much of the way from one fit's logits [n, K] to the other's mends every image's marks."""
        wanted = F.pad(targets[self.index], (1, 0), value=0.5).argmax(1, keepdim=True)  # 0 is none of the classes

        def lags(logits: Tensor) -> Tensor:
            answers = F.pad(logits[self.index], (1, 0))
            return (answers - answers.gather(1, wanted) + tuning.denial_margin * (wanted == 0)).scatter(1, wanted, 0)

        before, after = lags(lenient), lags(strict)
        crossings = (before / (before - after).clamp(min=1e-6)).clamp(0, 1).amax(1).cpu()
        is_miss, count, shares = (wanted[:, 0] > 0).cpu(), self.count.cpu(), [0.0]
        # Of a denied place, only the alarm in it counts.
        marks = (self.image * (1 + targets.shape[1]) + wanted[:, 0]).cpu().where(is_miss | (crossings > 0), -1)
        for mark in marks[marks >= 0].unique():
            own = marks == mark
            ordered, order = crossings[own].sort()
            mended = count[own][order].cumsum(0)
            enough = tuning.found_share if is_miss[own][0] else tuning.denied_share
            shares.append(float(ordered[mended >= enough * mended[-1]][0]))
        return max(shares)
