"""Choosing the factor on a class's score, which sets how readily it is drawn."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.learner.mixture.memory.replay import Draws
from cil.learner.mixture.segmenter.patches import Patches

LOG_GAINS = torch.linspace(-2, 2, 41)
TOLERANCE = 0.015  # the share of its best IoU that a class gives up for a higher gain, since unseen images score lower
USUAL_GAIN = 1.1  # above it, the things in unseen images that look like a class cost more than its misses do
ENOUGH_AREA = 0.9  # a class that is drawn at this share of its labels is not faint
VARIED_GAIN = 1.9
IMAGES_RAMP = (15, 5)  # a class's images count as few not at all, and in full
LIKENESS_RAMP = (0.7, 0.5)  # cosines at which they count as varied not at all, and in full
_COMPARED_PATCHES = 512


def ramp(value: Tensor, ends: tuple[float, float]) -> Tensor:
    """0 at the first end, 1 at the second, and level beyond them."""
    return ((value - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)


def iou_and_area(margins: Tensor, truth: Tensor, log_gains: Tensor) -> tuple[Tensor, Tensor]:
    """Each [G, T]: a class's IoU, and its drawn area over the labelled one, with each of `log_gains` added to it alone.

    `margins` are [cells, pixels, T]. `truth` is [cells, pixels, 1 + T], and pixels count by their weight in it.
    """
    margins, truth = margins.flatten(0, 1).T.contiguous(), truth.flatten(0, 1).T
    weight, own = truth.sum(0), truth[1:]
    sums = [
        (margin > -log_gains[:, None]).float() @ torch.stack([labels, weight], 1)
        for margin, labels in zip(margins, own, strict=True)
    ]
    overlap, drawn = torch.stack(sums, 1).unbind(2)
    labelled = own.sum(1).clamp(min=1e-6)
    return (overlap / (drawn + labelled - overlap)).clamp(max=1), drawn / labelled


def fitted_log_gain(margins: Tensor, truth: Tensor) -> Tensor:
    """[T] The highest gain that keeps a class's IoU on these pixels near its best.

    Above the usual gain it goes only as far as a faint class needs to be drawn: to the cube root of its IoU as area.
    """
    log_gains = LOG_GAINS.to(margins.device)
    iou, area = iou_and_area(margins, truth, log_gains)
    best, candidates = iou.amax(0), log_gains[:, None].expand_as(iou)
    highest = candidates.masked_fill(iou < best * (1 - TOLERANCE), -torch.inf).amax(0)
    needed = candidates.masked_fill(area < best.pow(1 / 3).clamp(max=ENOUGH_AREA), torch.inf).amin(0)
    return torch.minimum(highest, needed.clamp(min=math.log(USUAL_GAIN)))


def few_and_varied(patches: Patches, label: int, images: int, draws: Draws) -> Tensor:
    """From 0 to 1: whether a class's images are few and unlike each other, so that the next will be unlike them too.

    Likeness is the mean cosine from each of the class's patches to the nearest one in another image.
    """
    chosen = draws.choices(patches.share_of(label) ** 2, _COMPARED_PATCHES)
    directions, image = F.normalize(patches.features[chosen].float()), patches.image[chosen]
    nearest = (directions @ directions.T).masked_fill(image[:, None] == image, -torch.inf).amax(1)
    likeness = nearest.nan_to_num(neginf=1).mean()  # one image shows no variety
    return ramp(likeness, LIKENESS_RAMP) * ramp(likeness.new_tensor(images), IMAGES_RAMP)
