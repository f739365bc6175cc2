import numpy as np
import pytest

from cil.runtime.video.backlog import Backlog

STEADY = np.arange(50) * 0.04


def trusted(arrivals):
    backlog = Backlog()
    return np.array([backlog.arrival(now) for now in arrivals])


def test_a_frame_that_is_a_little_late_is_dated_when_it_was_due():
    arrivals = STEADY + np.isin(np.arange(50), [20, 21, 40]) * 0.035
    assert np.abs(trusted(arrivals) - STEADY).max() < 0.008


def test_a_lost_frame_and_a_bursty_link_cost_little():
    assert (trusted(np.delete(STEADY, 20))[35:] == STEADY[36:]).all()
    in_pairs = np.arange(400) // 2 * 0.08 + np.arange(400) % 2 * 0.002
    assert (in_pairs - trusted(in_pairs))[50:].max() < 0.1


@pytest.mark.parametrize("stall", [0.3, 2, 4.9])
def test_frames_that_were_held_up_are_not_taken_for_new(stall):
    taken = np.arange(400) * 0.04
    arrivals = np.where(taken < 2, taken, np.maximum(taken, 2 + stall + (taken - 2) / 10))
    assert (trusted(arrivals) <= taken + 0.04).all() and (trusted(arrivals)[-100:] == arrivals[-100:]).all()


@pytest.mark.parametrize(("gap", "interval", "most_lost"), [(60, 0.04, 1), (0, 0.5, 8), (60, 0.01, 260)])
def test_a_camera_that_comes_back_or_changes_its_rate_is_soon_trusted(gap, interval, most_lost):
    arrivals = np.concatenate([STEADY, 2 + gap + np.arange(400) * interval])
    assert (trusted(arrivals) != arrivals).sum() <= most_lost


def test_a_late_frame_is_dated_by_the_pace_soon_after_an_outage_too():
    taken = np.concatenate([STEADY, 5 + STEADY])
    assert (trusted(taken + (np.arange(100) == 56) * 0.035) <= taken + 0.008).all()


def test_frames_that_catch_up_slowly_are_not_taken_for_new():
    taken = np.arange(400) * 0.04
    arrivals = np.where(taken < 2, taken, np.maximum(taken, 3 + (taken - 2) * 0.7))
    assert (trusted(arrivals) <= taken + 0.04).all()
