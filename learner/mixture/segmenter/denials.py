"""Removing a marked false alarm with the least change.

A false alarm looks like its class. Fitted to the end, it would take much of the class in other images with it.
"""

from dataclasses import dataclass

from torch import Tensor

from cil.learner.mixture.tuning import Tuning


@dataclass(frozen=True)
class Denials:
    """The rows of a lesson that are marked as none of its classes."""

    index: Tensor  # [m] among the lesson's rows
    image: Tensor  # [m]
    count: Tensor  # [m] how many patches each stands for

    def needed_share(self, lenient: Tensor, strict: Tensor, tuning: Tuning) -> float:
        """How much of the way from the logits [n, K] of one fit to those of the other removes every image's alarm."""
        before, after = (logits[self.index] + tuning.denial_margin for logits in (lenient, strict))
        crossings = (before / (before - after).clamp(min=1e-6)).clamp(0, 1).amax(1)
        shares = [0.0]
        for image in self.image[crossings > 0].unique():
            own = (self.image == image) & (crossings > 0)
            ordered, order = crossings[own].cpu().sort()
            removed = self.count[own].cpu()[order].cumsum(0)
            shares.append(float(ordered[removed >= tuning.denied_share * removed[-1]][0]))
        return max(shares)
