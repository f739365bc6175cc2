"""The constants of good parts. docs/development/familiarity.md has the measurements behind them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GoodTuning:
    prototypes: int = 120
    least_patches: int = 8  # behind a prototype, so that none is one patch's feature
    least_images: int = 2  # behind a prototype, where the step has them
    fitted_patches: int = 20_000  # a sample of so many stands for a batch of images
    batch_patches: int = 120_000  # more than these are learned in turns, which bounds the memory
    rounds: int = 6  # of k-means
    worst_share: float = 0.007  # of an image's patches, whose mean distance is its score

    folds: int = 4
    kept_scores: int = 500  # the latest
    false_rejects: float = 5  # percent, unless the user gives another
    odd_ratio: float = 1.25  # an odd image scores at least this many times the median,
    odd_deviations: float = 4  # and lies this many robust deviations above it,
    odd_copies: int = 2  # and comes at most this often

    accepted_prototypes: int = 24  # beside the others
    accepted_level: float = 0.85  # the unfamiliarity that an accepted image is brought down to
