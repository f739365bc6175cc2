"""Learning how each of today's classes is drawn: its pooled share, its weights for the pixel terms, and its gain.

The pixels are seen here and then dropped. What stays is a few numbers that say, for example, "greener than around it".
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.upsampling import CELL
from cil.export.vit import PATCH
from cil.learner.mixture.drawing import Canvas
from cil.learner.mixture.head import Head
from cil.learner.mixture.memory import Memory
from cil.learner.mixture.pixel_regression import Cells, PixelWeights, cross_fit, extended
from cil.learner.mixture.replay import Draws
from cil.learner.mixture.whole_views import WholeView

# A class is pooled not at all if pooling its true labels keeps the first share of them, and in full from the second.
POOLING_RAMP = (0.15, 0.4)
GAIN_POWER = 1.1
# A large class of the first step needs less, because neither replay nor the background in its patches holds it back.
FIRST_GAIN_POWER = 0.4
# Earlier steps may have learned a class as background, and that still shows in unseen images. A lead in log-odds makes
# up for it, where the pixel weights keep the edges from swelling.
LATER_LEAD = 1.2
TRUSTED_IMAGES = 5  # fewer may all show one white car, and then white says less about cars than it seems to
MOST_AREA = 1.15  # of a class on its own images, over the labelled area. Unseen images give less
_GAIN_CUT, _GAIN_CUTS = 0.15, 14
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
    is_first: bool

    def train(
        self, head: Head, boost: Tensor, images: Tensor, novelty: Tensor, tick: Callable[[], None]
    ) -> tuple[Head, list[float]]:
        """The head, and each class's IoU on these views in percent.

        `images` [T] counts those of all steps. `novelty` [T] is the share of each class's patches that are today's,
        and the weights move that far to today's best.
        """
        classes, pooling = head.classes[self.columns], self._pooling()
        pooled_share = classes.pooled_share.lerp(self.most_pooling * pooling, novelty)
        head = head.updated(
            self.columns, {"pooled_share": pooled_share, "even_boost": classes.even_boost * (1 - novelty)}
        )
        sampled = [self._sample(view, half, head, boost, tick) for view, half in self._halves()]
        cells = Cells(*map(torch.cat, zip(*sampled, strict=True)))
        best = cross_fit(cells, self.draws, lead=0 if self.is_first else LATER_LEAD)
        best = best.scaled(((images + 1) / (TRUSTED_IMAGES + 1)).clamp(max=1))
        weights = extended(PixelWeights(classes.pixel_weight, classes.pixel_bias), best, novelty, cells)
        power = GAIN_POWER + (FIRST_GAIN_POWER - GAIN_POWER) * pooling * self.is_first
        wanted = _without_swelling(power * _gain_for_iou(best.logits(cells), cells.truth).log(), best, cells)
        log_gain = classes.gain.log().lerp(wanted, novelty)
        drawn = F.one_hot(weights.logits(cells, log_gain).argmax(-1), 1 + len(self.columns))
        fit = 100 * _iou(drawn, cells.truth * ~cells.is_zoomed[:, None, None])
        changes = {"pixel_weight": weights.weight, "pixel_bias": weights.bias, "gain": log_gain.exp()}
        return head.updated(self.columns, changes), fit.tolist()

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

    def _shares(self, truth: Tensor, side: int) -> Tensor:
        """[squares, T] The share of each trained class in each square of that side, row by row."""
        squares = truth.unflatten(1, (-1, side)).unflatten(0, (-1, side)).transpose(1, 2).reshape(-1, side**2)
        shares = torch.zeros(len(squares), len(self.labels) + 2, device=truth.device)
        return shares.scatter_add_(1, squares, shares.new_ones(()).expand(squares.shape))[:, 1:-1] / side**2

    def _pooling(self) -> Tensor:
        """[T] From 0 to 1. Pooling mends a large object, but the patches around a small one outvote it."""
        kept, total, seen = (torch.zeros(len(self.labels), device=self.canvas.device) for _ in range(3))
        for view in self.views:
            shares = self._shares(self._truth(view), PATCH)
            if (shares.any(0) & (seen < _POOLING_VIEWS)).any():
                pooled = self.canvas.similarity(self.memory.standard(view.features)) @ shares
                kept, total, seen = kept + (shares * pooled).sum(0), total + shares.sum(0), seen + shares.any(0)
        low, high = POOLING_RAMP
        return ((kept / total.clamp(min=1e-6) - low) / (high - low)).clamp(0, 1)

    def _sample(self, view: WholeView, half: int, head: Head, boost: Tensor, tick: Callable[[], None]) -> Cells:
        """Mostly cells that hold a class or are taken for one, and of those mostly the mixed and the wrong ones."""
        tick()
        canvas, classes, truth = self.canvas, head.classes, self._truth(view)
        outputs = head(self.draws.noisy(self.memory.standard(view.features)).float())
        scores = canvas.cell_scores(outputs, boost)
        found, shares = scores[:, self.columns].clamp(max=1), self._shares(truth, CELL)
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
        drawn = logits + classes.gain.log() + canvas.evidence(terms, classes.pixel_weight, classes.pixel_bias)
        drawn[..., self.columns] = -torch.inf
        one_hot = F.one_hot(canvas.by_cell(truth[None], chosen)[..., 0], len(self.labels) + 2)[..., :-1]
        return Cells(
            log_odds=logits[..., self.columns] - drawn.logsumexp(-1, keepdim=True),
            terms=terms,
            truth=one_hot / probability[chosen, None, None],
            half=torch.full_like(chosen, half),
            is_zoomed=torch.full_like(chosen, view.is_zoomed, dtype=torch.bool),
        )


def _gain_for_iou(logits: Tensor, truth: Tensor) -> Tensor:
    """IoU is highest at a threshold below a half, and the further below, the less sure a class is."""
    iou = _iou(logits.softmax(-1), truth).clamp(min=0.05)
    return (1 + iou) / (2 * iou)


def _without_swelling(log_gain: Tensor, weights: PixelWeights, cells: Cells) -> Tensor:
    """[T] Training draws a rare class more often than it occurs, and with a gain on top it would be drawn too large."""
    logits, labelled, pixels = weights.logits(cells), cells.truth.sum((0, 1)), cells.truth.sum(-1, keepdim=True)
    for _ in range(_GAIN_CUTS):
        drawn = F.one_hot((logits + F.pad(log_gain, (1, 0))).argmax(-1), len(labelled))
        is_swollen = ((drawn * pixels).sum((0, 1)) > MOST_AREA * labelled)[1:] & (labelled[1:] > 0)
        if not is_swollen.any():
            break
        log_gain = log_gain - _GAIN_CUT * is_swollen
    return log_gain


def _iou(probs: Tensor, truth: Tensor) -> Tensor:
    """[T] Pixels count by their weight in `truth`."""
    overlap, found = (probs * truth).sum((0, 1)), (probs * truth.sum(-1, keepdim=True)).sum((0, 1))
    return (overlap / (found + truth.sum((0, 1)) - overlap).clamp(min=1e-6))[1:]
