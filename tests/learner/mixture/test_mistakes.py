"""How far a fit goes to mend marked mistakes."""

import pytest
import torch

from cil.learner.mixture.segmenter.mistakes import Mistakes
from cil.learner.mixture.tuning import Tuning


def needed_share(lenient, strict, images, counts=None, targets=None, margin=0.0):
    rows = len(images)
    count = torch.ones(rows) if counts is None else torch.tensor(counts)
    mistakes = Mistakes(torch.arange(rows), torch.tensor(images), count, 0 * count, {})
    lenient, strict = (torch.tensor(part).float().view(rows, -1) for part in (lenient, strict))
    targets = 0 * strict if targets is None else torch.tensor(targets).float().view(rows, -1)
    return mistakes.needed_share(lenient, strict, targets, Tuning(denial_margin=margin))


def test_the_fit_stops_where_the_last_alarm_has_gone():
    assert needed_share([1, 2, -5], [-7, -6, -9], [0, 0, 0]) == 0.25
    assert needed_share([1, 2, -5], [-7, -6, -9], [0, 0, 0], margin=2) == 0.5
    assert needed_share([[1, 6]], [[-7, -2]], [0]) == 0.75


def test_a_stubborn_speck_is_given_up_but_not_a_small_alarm_in_another_image():
    assert needed_share([1, 4], [-7, 1], [0, 0], [1000.0, 1.0]) == pytest.approx(1 / 8)
    assert needed_share([1, 4], [-7, 1], [0, 1], [1000.0, 1.0]) == 1


def test_a_mark_on_no_alarm_changes_nothing():
    assert needed_share([-3, -1], [-9, -9], [0, 1]) == 0


def test_a_missed_object_is_mended_once_most_of_it_is_found():
    assert needed_share([2, -1, -3], [4, 3, 1], [0, 0, 0], [5.0, 4.0, 1.0], targets=[1, 1, 1]) == 0.25
    assert needed_share([2, -1, -3], [4, 3, 1], [0, 0, 0], [90.0, 4.0, 1.0], targets=[1, 1, 1]) == 0


def test_a_marked_class_must_beat_its_rival_too():
    assert needed_share([[1, 3]], [[5, 3]], [0], targets=[[1, 0]]) == 0.5
