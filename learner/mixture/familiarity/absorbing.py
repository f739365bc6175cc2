"""Adding images, or another model's prototypes, to the good parts, whose size stays the same."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cil.export.graphs.familiarity import COLOURS
from cil.learner.mixture.familiarity.good_parts import GoodParts, Rows, channel_weights
from cil.learner.mixture.familiarity.tuning import GoodTuning
from cil.learner.mixture.recipe import Recipe
from cil.runtime.model.manifest import Settings

_SAME_ROW = 0.1  # the distance within which two accepted places are one that both models hold


@dataclass(frozen=True)
class Absorber:
    tuning: GoodTuning
    min_images: int
    weight: Tensor  # [D]
    generator: torch.Generator

    @classmethod
    def of(cls, settings: Settings, tuning: GoodTuning, seed: int) -> "Absorber":
        weight = channel_weights(Recipe.of(settings).channels)
        return cls(tuning, settings.min_images, weight, torch.Generator().manual_seed(seed))

    def with_images(self, old: GoodParts | None, images: Sequence[Tensor]) -> GoodParts:
        """Each image is [tiles, patches, D]."""
        total = sum(image[..., 0].numel() for image in images)
        share = min(1.0, self.tuning.fitted_patches / total)
        samples = [self._sample(image.flatten(0, 1), math.ceil(share * image[..., 0].numel())) for image in images]
        source = torch.cat([torch.full((len(sample),), number) for number, sample in enumerate(samples)])
        new = self._clustered(torch.cat(samples).float(), source)
        new = new.with_rows(replace(new.rows, count=new.rows.count * total / len(source)))
        return self.with_parts(old, new, 1) if old else new

    def with_parts(self, ours: GoodParts, theirs: GoodParts, share: float) -> GoodParts:
        """`share` of their images are new to us."""
        is_repeat = theirs.rows.accepted & (ours.distances(theirs.rows.means).amin(1) < _SAME_ROW)
        rows = theirs.rows[~is_repeat]
        rows = replace(rows, count=torch.maximum(rows.count * share, rows.count.clamp(max=self.tuning.least_patches)))
        theirs_share = rows.count.sum() / (rows.count.sum() + ours.rows.count.sum())
        unit = ours.unit.square().lerp(theirs.unit.square(), theirs_share).sqrt()
        scores = torch.cat([ours.scores, theirs.scores[~torch.isin(theirs.scores, ours.scores)]])
        return self.within_size(GoodParts(ours.rows + rows, unit, ours.weight, scores))

    def within_size(self, parts: GoodParts) -> GoodParts:
        """The oldest accepted places become ordinary prototypes, the closest of those merge, and old scores go."""
        rows, tuning = parts.rows, self.tuning
        is_recent = rows.accepted.flip(0).cumsum(0).flip(0) <= tuning.accepted_prototypes
        if not is_recent.all() or len(parts.scores) > tuning.kept_scores:
            rows = replace(rows, reach=rows.reach * is_recent)
            parts = replace(parts, rows=rows, scores=parts.scores[-tuning.kept_scores :])
        return parts if (~rows.accepted).sum() <= tuning.prototypes else self._merged(parts)

    def _sample(self, patches: Tensor, count: int) -> Tensor:
        return patches[torch.randperm(len(patches), generator=self.generator)[:count]]

    def _clustered(self, patches: Tensor, source: Tensor) -> GoodParts:
        """K-means. `source` is each patch's image. A cluster with too few patches or images behind it is given up."""
        tuning, origin = self.tuning, patches.mean(0)
        centred = patches - origin
        scale = self.weight / _deviations(centred)
        centres = self._sample(centred, tuning.prototypes)
        least_images = max(self.min_images, min(tuning.least_images, int(source.max()) + 1))
        rounds = 0
        while True:
            pulls = centres * scale.square()
            groups = torch.addmm((centres * pulls).sum(1) / -2, centred, pulls.T).argmax(1)
            groups, count = groups.unique(return_inverse=True, return_counts=True)[1:]
            centres = _means(centred, groups)
            if (rounds := rounds + 1) == tuning.rounds // 2:
                scale = self.weight / _deviations(centred - centres[groups])
            if rounds < tuning.rounds:
                continue
            images = (source * len(count) + groups).unique().remainder(len(count)).bincount()
            is_thin = (count < tuning.least_patches) | (images < least_images)
            if not is_thin.any() or len(count) == 1:
                rows = Rows(_means(patches, groups), count.float(), images, torch.zeros(len(count)))
                return GoodParts(rows, _deviations(patches - rows.means[groups]), self.weight, torch.zeros(0))
            # Half of those go, the smallest first, so that the others may fill up with their patches.
            thinnest_first = torch.where(is_thin, count, len(patches) + 1).argsort(stable=True)
            centres = centres[thinnest_first[(int(is_thin.sum()) + 1) // 2 :]]

    def _merged(self, parts: GoodParts) -> GoodParts:
        """By Ward's criterion. What lay between two merged prototypes goes into the deviations."""
        accepted, rows = parts.rows[parts.rows.accepted], parts.rows[~parts.rows.accepted]
        means, count, images = rows.means.clone(), rows.count.clone(), rows.images.clone()
        scaled, is_alive = parts.scaled(means), torch.ones(len(rows), dtype=torch.bool)
        squared, scatter = torch.cdist(scaled, scaled).square().fill_diagonal_(torch.inf), torch.zeros_like(parts.unit)
        for _ in range(len(rows) - self.tuning.prototypes):
            kept, gone = divmod(int((squared / (1 / count + 1 / count[:, None])).argmin()), len(rows))
            share = count[gone] / (count[kept] + count[gone])
            scatter += count[kept] * share * (means[kept] - means[gone]).square()
            means[kept], scaled[kept] = means[kept].lerp(means[gone], share), scaled[kept].lerp(scaled[gone], share)
            # The same images may stand behind both, so only the larger number is certain.
            count[kept], images[kept] = count[kept] + count[gone], images[[kept, gone]].max()
            is_alive[gone] = False
            squared[kept] = squared[:, kept] = (scaled - scaled[kept]).square().sum(1).where(is_alive, torch.inf)
            squared[gone] = squared[:, gone] = squared[kept, kept] = torch.inf
        unit = (parts.unit.square() + scatter / rows.count.sum()).sqrt()
        return replace(parts, rows=Rows(means, count, images, rows.reach)[is_alive] + accepted, unit=unit)


def _means(points: Tensor, groups: Tensor) -> Tensor:
    """Of groups numbered from 0, none of them empty."""
    counts = groups.bincount()
    return points.new_zeros(len(counts), points.shape[1]).index_add_(0, groups, points) / counts[:, None]


def _deviations(offsets: Tensor) -> Tensor:
    """[n, D] to [D]. A channel that hardly varies in these parts may well vary in the next, so none is tiny."""
    variances = offsets.square().mean(0)
    variances[-len(COLOURS) :].clamp_(min=1)
    return variances.clamp(min=0.01 * float(variances.median()) + 1e-4).sqrt()
