"""The constants of good parts. docs/development/familiarity.md has the measurements behind them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GoodTuning:
    prototypes: int = 128
    axes: int = 0  # of the covariance
    least_patches: int = 8  # behind a prototype, so that none is one patch's feature
    fitted_patches: int = 16_000  # a sample of so many stands for a batch of images
    batch_patches: int = 120_000  # more than these are learned in turns, which bounds the memory
    rounds: int = 6  # of k-means
    worst_share: float = 0.007  # of an image's patches, whose mean distance is its score

    folds: int = 4
    kept_scores: int = 500  # the latest
    false_rejects: float = 3  # percent, unless the user gives another
    odd_ratio: float = 1.6  # an odd image scores at least this many times the median,
    odd_deviations: float = 6  # and lies this many robust deviations above it

    accepted_prototypes: int = 32  # beside the others
    accepted_level: float = 0.85  # the unfamiliarity that an accepted image is brought down to
