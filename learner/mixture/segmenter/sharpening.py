"""Learning how each of today's classes is drawn: its pooled share, its weights for the pixel terms, and its gain.

The pixels are seen here and then dropped. What stays is a few numbers that say, for example, "greener than around it".
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.upsampling import CELL
from cil.export.graphs.vit import PATCH
from cil.learner.mixture.head.drawing import Canvas
from cil.learner.mixture.head.network import Head
from cil.learner.mixture.memory.replay import Draws
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.segmenter.contest import ABSENT, Cells, Contest
from cil.learner.mixture.segmenter.gains import VARIED_GAIN, fitted_log_gain, iou_and_area, ramp
from cil.learner.mixture.segmenter.pixel_regression import PixelWeights, cross_fit, extended
from cil.learner.mixture.segmenter.whole_views import WholeView

# A class is pooled not at all if pooling its true labels keeps the first share of them, and in full from the second.
POOLING_RAMP = (0.15, 0.4)
TRUSTED_IMAGES = 5  # fewer may all show one white car, and then white says less about cars than it seems to
SAMPLED_CELLS, LEAST_CELLS_A_VIEW = 6000, 48
_BASE_INTEREST = 0.002
_POOLING_VIEWS = 24  # for each class


@dataclass(frozen=True)
class Sharpener:
    views: Sequence[WholeView]
    labels: Sequence[int]  # of the step, that are trained
    columns: Sequence[int]  # the same in the head
    label_count: int
    canvas: Canvas
    memory: Memory
    draws: Draws
    most_pooling: float

    def train(
        self, head: Head, boost: Tensor, images: Tensor, novelty: Tensor, variety: Tensor, tick: Callable[[], None]
    ) -> tuple[Head, list[float | None]]:
        """The head, and each class's IoU on these views in percent, where they can tell it.

        `images` [T] counts those of all steps. `novelty` [T] is the share of each class's patches that are today's,
        and the weights move that far to today's best. `variety` [T] is that of `few_and_varied`.
        """
        classes, pooling = head.classes[self.columns], self._pooling(head)
        pooled_share = classes.pooled_share.lerp(self.most_pooling * pooling, novelty)
        head = head.updated(
            self.columns, {"pooled_share": pooled_share, "even_boost": classes.even_boost * (1 - novelty)}
        )
        sampled = [self._sample(view, half, head, boost, tick) for view, half in self._halves()]
        cells = Cells(*map(torch.cat, zip(*sampled, strict=True)))
        has_edges = self._has_known_edges(cells)
        novelty = novelty * (has_edges | (novelty == 1))
        # A few unlike views of a large object tell neither its colours nor how sure the head will be of the next one.
        doubt = variety * pooling
        trust = has_edges * (1 - doubt) * ((images + 1) / (TRUSTED_IMAGES + 1)).clamp(max=1)
        best = cross_fit(cells, self.draws).scaled(trust)
        weights = extended(PixelWeights(classes.pixel_weight, classes.pixel_bias), best, novelty, cells)
        fitted = has_edges * fitted_log_gain(best.contest(cells).margins(), cells.truth)
        log_gain = classes.gain.log().lerp((1 - doubt) * fitted + doubt * math.log(VARIED_GAIN), novelty)
        unzoomed = cells.truth * ~cells.is_zoomed[:, None, None]
        (ious,), _ = iou_and_area(weights.contest(cells, log_gain).margins(), unzoomed, log_gain.new_zeros(1))
        fits = [100 * iou if known else None for iou, known in zip(ious.tolist(), has_edges.tolist(), strict=True)]
        changes = {"pixel_weight": weights.weight, "pixel_bias": weights.bias, "gain": log_gain.exp()}
        return head.updated(self.columns, changes), fits

    def _has_known_edges(self, cells: Cells) -> Tensor:
        """[T] Where the pixels around a class are not known to be something else, more of it always seems better."""
        labelled = cells.truth.sum((0, 1))
        fully_marked = [any(label not in view.partly_marked for view in self.views) for label in self.labels]
        return (labelled.sum() > labelled[1:]) & torch.tensor(fully_marked, device=labelled.device)

    def _halves(self) -> list[tuple[WholeView, int]]:
        """Images alternate within each rarest class. The views of one image stay together, unless it is alone."""
        views = sorted(self.views, key=lambda view: (view.rarest_label, view.number, view.priority))
        place = {number: index for index, number in enumerate(dict.fromkeys(view.number for view in views))}
        return [(view, (place[view.number] if len(place) > 1 else index) % 2) for index, view in enumerate(views)]

    def _truth(self, view: WholeView) -> Tensor:
        """[H, W] 0 for any other class, i for the i-th trained one, and T + 1 where the label is not known."""
        table = torch.zeros(self.label_count + 2, dtype=torch.long)
        table[self.labels] = torch.arange(1, len(self.labels) + 1)
        table[self.label_count :] = len(self.labels) + 1
        return table[view.mask.long()].to(self.canvas.device)

    def _shares(self, truth: Tensor, side: int) -> tuple[Tensor, Tensor]:
        """The shares of the trained classes [squares, T] and of unknown pixels [squares, 1], row by row."""
        squares = truth.unflatten(1, (-1, side)).unflatten(0, (-1, side)).transpose(1, 2).reshape(-1, side**2)
        shares = torch.zeros(len(squares), len(self.labels) + 2, device=truth.device)
        shares = shares.scatter_add_(1, squares, shares.new_ones(()).expand(squares.shape)) / side**2
        return shares[:, 1:-1], shares[:, -1:]

    def _pooling(self, head: Head) -> Tensor:
        """[T] From 0 to 1. Pooling mends a large object, but the patches around a small one outvote it.

        A stroke says nothing of its object's size, so the head's answer stands in where the label is not known.
        """
        kept, total, seen = (torch.zeros(len(self.labels), device=self.canvas.device) for _ in range(3))
        for view in self.views:
            shares, unknown = self._shares(self._truth(view), PATCH)
            if (shares.any(0) & (seen < _POOLING_VIEWS)).any():
                features = self.memory.standard(view.features)
                found = head(features).logits.softmax(-1).mean(1)[:, self.columns] if unknown.any() else 0
                filled = (shares + unknown * found) * shares.any(0)
                pooled = self.canvas.similarity(features) @ filled
                kept, total, seen = kept + (filled * pooled).sum(0), total + filled.sum(0), seen + shares.any(0)
        return ramp(kept / total.clamp(min=1e-6), POOLING_RAMP)

    def _sample(self, view: WholeView, half: int, head: Head, boost: Tensor, tick: Callable[[], None]) -> Cells:
        """Mostly cells that hold a class or are taken for one, and of those mostly the mixed and the wrong ones."""
        tick()
        canvas, classes, truth = self.canvas, head.classes, self._truth(view)
        scores = canvas.cell_scores(head(self.memory.standard(view.features)), boost)
        found, (shares, _) = scores[:, self.columns].clamp(max=1), self._shares(truth, CELL)
        involved, agreed = found.sqrt() * (found > 0.01) + shares.sqrt(), torch.minimum(found, shares)
        interest = (involved * (1.05 - agreed)).sum(1) + _BASE_INTEREST
        probability = (interest * max(LEAST_CELLS_A_VIEW, SAMPLED_CELLS / len(self.views)) / interest.sum()).clamp(
            max=1
        )
        lots = torch.rand(len(probability), generator=self.draws.generator, device=canvas.device)
        chosen = (lots < probability).nonzero()[:, 0]

        planes = canvas.planes(view.image)
        terms = canvas.terms(planes, chosen)
        logits = (canvas.upsampled(scores, planes, chosen) + 1e-6).log()
        log_odds = logits - logits[..., :1]
        others = log_odds + classes.gain.log()
        others[..., [0, *self.columns]] = ABSENT
        evidence = canvas.evidence(terms, classes.pixel_weight, classes.pixel_bias)
        other = Contest.of(others, evidence).winner()

        # An unmarked pixel counts against the classes that are fully marked, and the rest take no part in it.
        is_unmarked = canvas.by_cell((view.mask == self.label_count + 1).to(canvas.device)[None], chosen)
        is_partly_marked = is_unmarked.new_tensor([label in view.partly_marked for label in self.labels])
        trained = log_odds[..., self.columns].masked_fill(is_unmarked & is_partly_marked, ABSENT)
        labels = canvas.by_cell(truth[None], chosen).masked_fill(is_unmarked, 0)[..., 0]
        return Cells(
            log_odds=torch.cat([others.gather(-1, other), trained], -1),
            other_evidence=evidence.gather(-1, other),
            terms=terms,
            truth=F.one_hot(labels, len(self.labels) + 2)[..., :-1] / probability[chosen, None, None],
            half=torch.full_like(chosen, half),
            is_zoomed=torch.full_like(chosen, view.is_zoomed, dtype=torch.bool),
        )
