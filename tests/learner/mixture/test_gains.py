import math
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from cil.learner.mixture.memory.replay import choices
from cil.learner.mixture.segmenter.gains import USUAL_GAIN, few_and_varied, fitted_log_gain, iou_and_area


def pixels(*groups):
    """Each group is (margin, whether it is the class, how many pixels)."""
    odds, own, count = map(torch.tensor, zip(*groups, strict=True))
    return odds.float()[None, :, None], (F.one_hot(own.long(), 2) * count[:, None]).float()[None]


def test_iou_and_area_follow_the_gain():
    margins, truth = pixels((2, True, 30), (-0.5, True, 10), (-0.5, False, 20), (-9, False, 900))
    iou, area = iou_and_area(margins, truth, torch.tensor([-3.0, 0, 1]))
    assert iou[:, 0].tolist() == pytest.approx([0, 30 / 40, 40 / 60])
    assert area[:, 0].tolist() == pytest.approx([0, 30 / 40, 60 / 40])


@pytest.mark.parametrize(
    ("groups", "log_gain"),
    [
        pytest.param([(5, True, 50), (-5, False, 900)], math.log(USUAL_GAIN), id="clear"),
        pytest.param([(5, True, 50), (0.55, False, 50)], -0.6, id="swollen"),
        pytest.param([(-1.25, True, 50), (-5, False, 900)], 1.3, id="faint"),
        pytest.param([(-0.45, True, 40), (-1.25, True, 10), (-1.25, False, 12)], 1.3, id="faint with a fringe"),
        pytest.param([(-0.45, True, 40), (-1.25, True, 10), (-1.25, False, 40)], 1.2, id="faint beside a look-alike"),
    ],
)
def test_the_gain_draws_a_faint_class_and_shrinks_a_swollen_one(groups, log_gain):
    assert fitted_log_gain(*pixels(*groups)).item() == pytest.approx(log_gain, abs=1e-4)


@pytest.mark.parametrize(
    ("views", "spread", "images", "variety"),
    [(5, 3, 5, 1), (5, 0.2, 5, 0), (5, 3, 10, 0.5), (5, 3, 40, 0), (1, 3, 1, 0)],
)
def test_only_a_few_unlike_images_count_as_varied(views, spread, images, variety):
    generator = torch.Generator().manual_seed(0)
    looks = 1 + spread * torch.randn(views, 200, generator=generator)
    image = torch.arange(views).repeat_interleave(20)
    patches = SimpleNamespace(features=looks[image], image=image, share_of=lambda label: torch.ones(len(image)))
    draws = SimpleNamespace(choices=lambda weights, count: choices(weights, (count,), generator))
    assert few_and_varied(patches, 1, images, draws).item() == pytest.approx(variety)
