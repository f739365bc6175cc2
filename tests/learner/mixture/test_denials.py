"""How far a fit goes to remove marked false alarms."""

import pytest
import torch

from cil.learner.mixture.segmenter.denials import Denials
from cil.learner.mixture.tuning import Tuning


def needed_share(lenient, strict, images, counts=None, margin=0.0):
    count = torch.ones(len(images)) if counts is None else torch.tensor(counts)
    denials = Denials(torch.arange(len(images)), torch.tensor(images), count)
    logits = (torch.tensor(part, dtype=torch.float32).view(len(images), -1) for part in (lenient, strict))
    return denials.needed_share(*logits, Tuning(denial_margin=margin))


def test_the_fit_stops_where_the_last_alarm_has_gone():
    assert needed_share([1, 2, -5], [-7, -6, -9], [0, 0, 0]) == 0.25
    assert needed_share([1, 2, -5], [-7, -6, -9], [0, 0, 0], margin=2) == 0.5
    assert needed_share([[1, 6]], [[-7, -2]], [0]) == 0.75


def test_a_stubborn_speck_is_given_up_but_not_a_small_alarm_in_another_image():
    assert needed_share([1, 4], [-7, 1], [0, 0], [1000.0, 1.0]) == pytest.approx(1 / 8)
    assert needed_share([1, 4], [-7, 1], [0, 1], [1000.0, 1.0]) == 1


def test_a_mark_on_no_alarm_changes_nothing():
    assert needed_share([-3, -1], [-9, -9], [0, 1]) == 0
