"""The parts of teaching that need no worker."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from support import run_cil

from cil import CilError
from cil.learner.data.outlines.outliner import Click
from cil.runtime.video.feed import Frame
from cil.tools.teach import limits
from cil.tools.teach.desk import Desk
from cil.tools.teach.marks import FrameMarks, RunMask, decode, mask_runs
from cil.tools.teach.outlining import near_clicks
from cil.tools.teach.pictures import held_size
from cil.tools.teach.recent import RecentFrames

PIXELS = np.zeros((2, 3, 3), np.uint8)
MARKED = FrameMarks(complete=["a"])


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2)))
def test_runs_give_the_mask_back(mask):
    assert np.array_equal(RunMask(mask_runs(mask), mask.shape), mask)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"[", "not valid"),
        (b'{"mark": []}', "unknown field"),
        (b'{"marks": [{"class": "a", "runs": [2, 3]}]}', "add up to 6"),
        (b'{"marks": [{"class": "a", "runs": [6]}]}', "some inside"),
        (b'{"marks": [{"class": "a", "runs": [7, -1]}]}', "not valid"),
        (b'{"marks": [{"class": " ", "runs": [2, 4]}]}', "1 to 200 characters"),
        (b'{"marks": [{"class": "a", "runs": [2, 4], "clicks": [[3, 0, true]]}]}', "outside the frame"),
        (b'{"marks": [{"class": "a", "runs": [2, 4], "box": [1, 1, 1, 2]}]}', "box is empty"),
        (b'{"class": "a", "complete": ["a"]}', "either a class of its own"),
        (b'{"class": "a", "good": true}', "A good part has no marks"),
    ],
)
def test_mistakes_in_marks_are_named(body, message):
    with pytest.raises(CilError, match=message):
        decode(body, FrameMarks).check(3, 2)


@pytest.mark.parametrize(
    ("marks", "polls", "patience"),
    [
        (MARKED, True, limits.IDLE_SECONDS),
        (MARKED, False, limits.ABSENCE_SECONDS),
        (FrameMarks(), True, limits.ABSENCE_SECONDS),
    ],
)
def test_a_second_teacher_waits_until_the_first_has_gone_or_is_idle(marks, polls, patience):
    now = [0.0]
    desk = Desk(lambda: now[0])
    desk.claim("first")
    assert desk.is_open_to("second")
    desk.add(PIXELS).marks = marks
    for now[0] in range(1, patience + 1):
        with pytest.raises(CilError, match="Someone else is teaching"):
            desk.claim("second")
        assert not polls or desk.is_open_to("first")  # an open page asks every second
    now[0] += 1
    desk.claim("second")
    assert len(desk.frames) == 1 and not desk.is_open_to("first")


def test_a_lesson_has_names_is_of_one_kind_and_repeats_no_good_part():
    desk = Desk()
    desk.add(PIXELS).marks = decode(b'{"marks": [{"class": null, "runs": [2, 4]}]}', FrameMarks)
    with pytest.raises(CilError, match="has no name"):
        desk.lesson()
    desk.marked[0].marks = MARKED
    desk.add(PIXELS + 1, good=True)
    with pytest.raises(CilError, match="separate steps"):
        desk.lesson()
    with pytest.raises(CilError, match="here already"):
        desk.add(PIXELS + 1, good=True)


@pytest.mark.parametrize(("side", "room"), [(2, limits.MAX_FRAMES), (4096, 5)])
def test_frames_are_bounded_in_number_and_bytes(side, room):
    desk, pixels = Desk(), np.broadcast_to(np.uint8(0), (side, side, 3))
    for _ in range(room):
        desk.add(pixels)
    with pytest.raises(CilError, match="Teach these first"):
        desk.add(pixels)


def test_a_click_keeps_the_pieces_of_its_own_object():
    mask = np.zeros((40, 200), bool)
    mask[:, :20] = mask[:, 23:40] = mask[:, 150:190] = True
    assert np.array_equal(near_clicks(mask, [Click(5, 5)]), mask & (np.arange(200) < 40))
    assert np.array_equal(near_clicks(mask, [Click(5, 5), Click(160, 5)]), mask)


def test_a_large_photo_is_scaled_down():
    assert held_size(np.zeros((100, 3840, 3), np.uint8)).shape == (50, limits.MAX_SIDE, 3)


@given(st.sampled_from([0.5, 2, 12.5, 60]), st.integers(1, 50))
def test_the_recent_frames_span_the_last_seconds_within_their_bytes(rate, room):
    recent = RecentFrames(room * PIXELS.nbytes)
    times = np.arange(0, 15, 1 / rate)
    for time in times:
        recent.add(Frame(PIXELS, time, time))
    kept = [frame.clock for frame in recent.frames]
    assert len(kept) <= min(room, limits.MAX_RECENT_FRAMES) and kept == sorted(kept) and kept[-1] == times[-1]
    assert kept[-1] - kept[0] <= limits.RECENT_SECONDS
    assert room < 10 or kept[-1] - kept[0] > limits.RECENT_SECONDS / 2


@pytest.mark.parametrize(
    ("flags", "message"), [(["--teach"], 'pip install ".[learn]"'), (["--preset", "fast"], "Add --teach")]
)
def test_the_command_says_what_teaching_needs(tmp_path, flags, message):
    result = run_cil("serve", "--model", tmp_path / "model", *flags, torch=False)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
