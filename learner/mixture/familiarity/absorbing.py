"""Adding patches, or another model's prototypes, to the good parts, whose size stays the same."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cil.learner.mixture.familiarity.good_parts import GoodParts, Rows, Spread
from cil.learner.mixture.familiarity.tuning import GoodTuning

_SAME_ROW = 0.1  # the distance within which two accepted places are one that both models hold


@dataclass(frozen=True)
class Absorber:
    tuning: GoodTuning
    min_images: int
    generator: torch.Generator

    def with_images(self, old: GoodParts | None, images: Sequence[Tensor]) -> GoodParts:
        """Each image is [tiles, patches, D]."""
        total = sum(image[..., 0].numel() for image in images)
        share = min(1.0, self.tuning.fitted_patches / total)
        samples = [self._sample(image.flatten(0, 1), share) for image in images]
        means, source = torch.cat(samples).float(), torch.arange(len(images)).repeat_interleave(_lengths(samples))
        count = torch.full((len(means),), total / len(means))
        return self._joined(old, Rows(means, count, torch.ones_like(source), torch.zeros(len(means))), source, 0)

    def with_parts(self, ours: GoodParts, theirs: GoodParts, share: float) -> GoodParts:
        """`share` of their images are new to us."""
        rows = theirs.rows[~theirs.rows.accepted]
        scatter = theirs.spread.covariance * rows.count.sum() * share
        weighted = replace(rows, count=rows.count * share)
        joined = self._joined(ours, weighted, torch.full_like(rows.images, -1), scatter)
        accepted = theirs.rows[theirs.rows.accepted]
        accepted = accepted[ours.distances(accepted.means).amin(1) > _SAME_ROW]
        scores = torch.cat([ours.scores, theirs.scores[~torch.isin(theirs.scores, ours.scores)]])
        return self.within_size(GoodParts(joined.rows + accepted, joined.spread, scores))

    def within_size(self, parts: GoodParts) -> GoodParts:
        """The oldest accepted places become ordinary prototypes, and the oldest scores go."""
        rows, tuning = parts.rows, self.tuning
        is_recent = rows.accepted.flip(0).cumsum(0).flip(0) <= tuning.accepted_prototypes
        if not is_recent.all() or len(parts.scores) > tuning.kept_scores:
            rows = replace(rows, reach=rows.reach * is_recent)
            parts = GoodParts(rows, parts.spread, parts.scores[-tuning.kept_scores :])
        if (~parts.rows.accepted).sum() <= tuning.prototypes and len(parts.spread.axes) <= tuning.axes:
            return parts
        return self._joined(parts, Rows.none(rows.means.shape[1]), rows.images[:0], 0)

    def _sample(self, patches: Tensor, share: float) -> Tensor:
        return patches[torch.randperm(len(patches), generator=self.generator)[: max(1, round(share * len(patches)))]]

    def _joined(self, old: GoodParts | None, points: Rows, source: Tensor, scatter: Tensor | float) -> GoodParts:
        """`source` is the image of each point that is a patch, and otherwise -1. `scatter` is what lay around them."""
        accepted = Rows.none(points.means.shape[1])
        if old:
            accepted, ordinary = old.rows[old.rows.accepted], old.rows[~old.rows.accepted]
            points, source = ordinary + points, torch.cat([torch.full_like(ordinary.images, -1), source])
            scatter = scatter + old.spread.covariance * ordinary.count.sum()
        rows, groups = self._cluster(points, source)
        offsets = (points.means - rows.means[groups]) * points.count[:, None].sqrt()
        covariance = (scatter + offsets.T @ offsets) / points.count.sum()
        spread = Spread.of(covariance, min(self.tuning.axes, len(covariance) // 2))
        return GoodParts(rows + accepted, spread, old.scores if old else torch.zeros(0))

    def _cluster(self, points: Rows, source: Tensor) -> tuple[Rows, Tensor]:
        """Weighted k-means, and each point's cluster. A cluster with too little behind it is given up."""
        shares = points.count / points.count.sum()
        centred = points.means - shares @ points.means
        standard = centred / (shares @ centred.square()).sqrt().clamp(min=1e-3)
        centres, rounds = self._seeds(standard, points.count), 0
        while True:
            groups = torch.addmm(centres.square().sum(1) / -2, standard, centres.T).argmax(1)
            groups = groups.unique(return_inverse=True)[1]
            centres = _means(standard, points.count, groups)
            if (rounds := rounds + 1) < self.tuning.rounds:
                continue
            patches, images = _behind(points, source, groups)
            is_thin = (patches < self.tuning.least_patches) | (images < self.min_images)
            if not is_thin.any() or len(centres) == 1:
                count = groups.bincount(points.count)
                return Rows(_means(points.means, points.count, groups), count, images, 0 * count), groups
            # The thinner half of those go, so that the others may fill up with their patches.
            thinnest_first = torch.where(is_thin, patches, torch.inf).argsort(stable=True)
            centres = centres[thinnest_first[max(1, int(is_thin.sum()) // 2) :]]

    def _seeds(self, points: Tensor, weights: Tensor) -> Tensor:
        """A weighted draw without repeats."""
        keys = weights / torch.empty_like(weights).exponential_(generator=self.generator)
        return points[keys.topk(min(self.tuning.prototypes, len(points))).indices]


def _lengths(tensors: Sequence[Tensor]) -> Tensor:
    return torch.tensor([len(tensor) for tensor in tensors])


def _means(points: Tensor, weights: Tensor, groups: Tensor) -> Tensor:
    totals = groups.bincount(weights)
    sums = points.new_zeros(len(totals), points.shape[1]).index_add_(0, groups, points * weights[:, None])
    return sums / totals[:, None]


def _behind(points: Rows, source: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """How many patches and images each cluster certainly averages. A sampled patch is one, whatever it weighs."""
    clusters, is_patch = int(groups.max()) + 1, source >= 0
    patches = groups.bincount(torch.where(is_patch, 1.0, points.count))
    new = (source * clusters + groups)[is_patch].unique().remainder(clusters).bincount(minlength=clusters)
    # The same images may stand behind two prototypes, so only the larger number is certain.
    old = torch.zeros_like(new).scatter_reduce_(0, groups, points.images * ~is_patch, "amax")
    return patches, old + new
