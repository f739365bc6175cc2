"""Counts are right, or say that they may not be."""

import json
from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace
from runtime.scenes.painted import BALL, CRATE, painted, rectangle

from cil.runtime.scenes.identity import identify
from cil.runtime.scenes.layout import Layout, Line, Zone
from cil.runtime.scenes.scene import Scene

SIDE = 20
GATE, BAY = Line(name="gate", points=((300, 0), (300, 100))), Zone(name="bay", points=rectangle(200, 400))
BOTH = Layout(zones=(BAY,), lines=(GATE,))


def square(x, value=1):
    return x - SIDE / 2, 40, SIDE, SIDE, value


def play(frames, layout=BOTH, rate=25, scene=None, start=0):
    """Each frame is a list of boxes, or the x of one ball."""
    scene = scene or Scene(layout)
    pictures = (painted(*(frame if isinstance(frame, list) else [square(frame)])) for frame in frames)
    return scene, [scene.update(picture, start + number / rate) for number, picture in enumerate(pictures)]


def sums(scene):
    """Entries of each zone, and each line's crossings forward and backward, over all classes."""
    scene.finish()
    totals = scene.totals()
    entries = [sum(zone["entries"].values()) for zone in totals["zones"]]
    return entries + [sum(line[way].values()) for line in totals["lines"] for way in ("forward", "backward")]


@pytest.mark.parametrize("rate", [5, 25])
@pytest.mark.parametrize("looks", ["another class", "two halves"])
def test_a_flicker_of_class_counts_once_as_the_usual_class(rate, looks):
    def frame(x):
        if not (240 <= x < 265 or 290 <= x < 315):
            return [square(x)]
        return [square(x, 2)] if looks == "another class" else [square(x), (x, 40, SIDE / 2, SIDE, 2)]

    scene, tallies = play(map(frame, range(100, 500, 5)), rate=rate)
    assert sums(scene) == [1, 1, 0] and scene.totals()["lines"][0]["forward"] == {"ball": 1, "crate": 0}
    assert max(sum(tally.counts.values()) for tally in tallies) == 1


def test_a_part_that_takes_the_place_of_another_is_new():
    scene, _ = play([*[[square(250)]] * 5, *[[]] * 5, *[[square(250, 2)]] * 5], rate=5)
    assert scene.totals()["zones"][0]["entries"] == {"ball": 1, "crate": 1}


@pytest.mark.parametrize("rate", [2, 7, 25, 120])
@pytest.mark.parametrize("sizes_a_frame", [0.3, 0.6, 0.9, 1.3, 2.5, 6])
def test_a_fast_object_keeps_one_id(rate, sizes_a_frame):
    path = np.arange(15, 590, SIDE * sizes_a_frame)
    scene, tallies = play(path + np.random.default_rng(0).uniform(-1.5, 1.5, len(path)), rate=rate)
    assert {found.id for tally in tallies for found in tally.objects} == {1}
    assert sums(scene) == [1, 1, 0] and not scene.doubts


@pytest.mark.parametrize(("step", "spacing"), [(26, 40), (26, 60), (26, 130), (50, 70), (12, 30)])
def test_each_object_on_a_fast_belt_counts(step, spacing):
    def frame(front):
        return [square(x) for x in front - spacing * np.arange(8) if 10 <= x <= 590]

    scene, _ = play(map(frame, range(12, 600 + 8 * spacing, step)))
    assert sums(scene) == [8, 8, 0]


def test_a_belt_that_starts_and_stops_at_once_loses_nothing():
    steps = ([0] * 6 + [18] * 5) * 6
    scene, tallies = play(20 + np.cumsum(steps))
    assert sums(scene) == [1, 1, 0] and {found.id for tally in tallies for found in tally.objects} == {1}


@pytest.mark.parametrize("path", [[240, 370], [20, 290, 560]])
def test_one_too_fast_to_follow_is_doubted(path):
    scene, _ = play([[], *path, [], []], layout=Layout(lines=(GATE,)))
    assert sums(scene) == [1, 0] or "too fast" in scene.doubts[0]
    scene.reset()
    assert not scene.doubts


def test_one_that_is_lost_on_its_way_over_a_line_is_doubted():
    assert "lost" in play([*range(200, 290, 8), *[[]] * 25], rate=10)[0].doubts[0]
    assert not play([*range(200, 320, 8), *[[]] * 25], rate=10)[0].doubts


def belt(width, step, gap, count=5):
    """Parts that come in and go out at the frame's edges, which cut their boxes."""
    for front in range(7, count * (width + gap) + 800, step):
        lefts = front - width - (width + gap) * np.arange(count)
        yield [(left, 10, width, 60, 1) for left in lefts if -width < left < 600]


HARD_TO_FOLLOW = {  # the frames, the line's x, and the true crossings
    "tumbling": ([[(x, 30, *((30, 15) if x % 120 else (15, 30)), 1)] for x in range(0, 560, 60)], 300, 1),
    "found in every other frame": ([[square(x)] if x % 10 else [] for x in range(100, 500, 5)], 300, 1),
    "hidden for 3 s": ([[square(x)] if abs(x - 290) > 60 else [] for x in np.arange(150, 450, 1.6)], 300, 1),
    "a line at the far edge": (list(belt(100, 10, 913)), 590, 5),
    "a line near the far edge": (list(belt(100, 50, 913)), 560, 5),
    "a line near the first edge": (list(belt(100, 50, 913)), 40, 5),
    "half as long as the view": (list(belt(300, 150, 400)), 300, 5),
    "longer and faster": (list(belt(400, 210, 1237)), 300, 5),
}


@pytest.mark.parametrize("case", HARD_TO_FOLLOW)
def test_a_count_that_is_wrong_is_doubted(case):
    frames, x, crossings = HARD_TO_FOLLOW[case]
    scene, _ = play([*frames, *[[]] * 60], Layout(lines=(replace(GATE, points=((x, 0), (x, 100))),)))
    assert sums(scene) == [crossings, 0] or scene.doubts


@pytest.mark.parametrize(("width", "step"), [(20, 5), (20, 30), (100, 10), (100, 30), (300, 20)])
def test_an_easy_belt_raises_no_doubt(width, step):
    scene, _ = play([*belt(width, step, 213), *[[]] * 60])
    assert sums(scene) == [5, 5, 0] and not scene.doubts


@pytest.mark.parametrize(
    ("seconds", "unjudged", "doubted"), [(0.5, 0, False), (1.5, 0, True), (0.2, 3, False), (0.2, 4, True)]
)
def test_time_in_which_nothing_could_be_seen_is_doubted_once(seconds, unjudged, doubted):
    scene, _ = play([[]] * 2)
    for _ in range(unjudged):
        scene.pass_over()
    play([[]] * 3, scene=scene, start=0.04 + seconds)
    assert [doubt.endswith("counted twice.") for doubt in scene.doubts] == [True] * doubted


@pytest.mark.parametrize(("step", "doubted"), [(0, False), (1, False), (8, True)])
def test_a_long_pass_ends_no_track_and_is_doubted_only_if_a_part_could_cross_the_view(step, doubted):
    scene, _ = play([210 + step * number for number in range(10)])
    tally = scene.update(painted(square(210 + step * (9 + 55))), 64 / 25, busy=2.2)
    assert ["Frames were lost" in doubt for doubt in scene.doubts] == [True] * doubted
    assert tally.changes == [] and sums(scene)[0] == 1


@pytest.mark.parametrize(("path", "in_motion"), [(range(100, 590, 8), True), ([250] * 10, False)])
def test_an_empty_view_is_in_motion_if_its_last_object_was(path, in_motion):
    assert play([*path, *[[]] * 60])[0].in_motion == in_motion


@pytest.mark.parametrize("first_seen", range(62, 110, 6))
def test_a_zone_that_a_part_has_passed_when_it_is_first_seen_is_doubted(first_seen):
    layout = Layout(zones=(Zone(name="bay", points=rectangle(50, 80)),))
    scene, _ = play([[], *range(first_seen, 590, 30)], layout)
    assert sums(scene) == [1] or "first seen" in scene.doubts[0]


def test_a_part_that_is_first_seen_at_the_edge_and_next_beyond_the_zone_enters():
    scene, _ = play([[], *range(49, 590, 40)], Layout(zones=(Zone(name="bay", points=rectangle(50, 80)),)))
    assert sums(scene) == [1] and not scene.doubts


def test_a_flicker_across_the_line_is_not_taken_for_a_newcomer():
    scene, _ = play([[], 100, 500, 504, 508, 512], layout=Layout(lines=(GATE,)))
    assert sums(scene) == [0, 0] and not scene.doubts


@pytest.mark.parametrize("width", [2, 16])
@pytest.mark.parametrize("step", [1, 7, 26, 50])
def test_a_zone_narrower_than_a_step_is_entered_once(width, step):
    layout = Layout(zones=(Zone(name="strip", points=rectangle(295, 295 + width)),))
    scene, _ = play(range(180, 420, step), layout)
    assert sums(scene) == [1]
    assert scene.totals()["zones"][0]["seconds"]["ball"] == pytest.approx(width / step / 25, abs=2 / 25)


def test_a_jump_over_a_narrow_zone_and_back_is_no_entry():
    layout = Layout(zones=(Zone(name="strip", points=rectangle(299, 301)),))
    assert sums(play([294] * 5 + [306] + [294] * 5, layout)[0]) == [0]


@pytest.mark.parametrize("rest", [[302], [310], [298, 302, 301, 299, 302]])
def test_neighbouring_zones_never_share_an_object(rest):
    zones = Zone(name="left", points=rectangle(100, 300)), Zone(name="right", points=rectangle(300, 500))
    path = [*range(250, 300, 4), *rest * (60 // len(rest))]
    scene, tallies = play(path, Layout(zones=zones), rate=10)
    assert all(sum(zone.counts["ball"] for zone in tally.zones) == 1 for tally in tallies[1:])
    assert sums(scene) == [1, len(rest) == 1]
    left, right = (zone["seconds"]["ball"] for zone in scene.totals()["zones"])
    assert left + right == pytest.approx(len(path) / 10, abs=0.31) and (right > 5.5 or len(rest) > 1)


def test_zones_that_overlap_both_count():
    zones = Zone(name="hall", points=rectangle(100, 500)), BAY, Zone(name="far", points=rectangle(380, 550))
    assert sums(play(range(20, 590, 4), Layout(zones=zones))[0]) == [1, 1, 1]


def test_corners_in_reading_order_mean_their_rectangle_and_other_tangles_are_reported():
    rows = Layout(zones=(Zone(name="bay", points=((200, 0), (400, 0), (200, 100), (400, 100))),))
    assert sums(play([210] * 3, rows)[0]) == [1] and rows.problems(None, None) == []
    star = Layout(zones=(Zone(name="bay", points=((50, 0), (80, 90), (0, 30), (100, 30), (20, 90))),))
    assert "edges that cross" in star.problems(None, None)[0]


def test_shapes_follow_a_change_of_size_and_so_do_tracks():
    scene = Scene(BOTH)
    for number, x in enumerate(range(100, 500, 8)):
        shrink = 2 if x > 280 else 1
        box = [side / shrink for side in square(x)[:4]]
        tally = scene.update(painted((*box, 1), size=(600 // shrink, 100 // shrink)), number / 25)
    assert sums(scene) == [1, 1, 0] and tally.layout.problems(None, (300, 50)) == []
    assert "stretched" in tally.layout.problems(None, (300, 100))[0]


def test_shapes_that_never_fitted_a_frame_cannot_follow_its_size_and_say_so():
    scene, _ = play([100], Layout(lines=(replace(GATE, points=((200, 0), (200, 999))),)))
    scene.update(painted(size=(300, 50)), 0.04)
    assert "changed its size" in scene.doubts[0]


@pytest.mark.parametrize("told", [True, False])
def test_an_outage_makes_no_crossing_and_adds_no_seconds(told):
    scene, _ = play([285] * 11, rate=10)
    if told:
        assert [change.kind for change in scene.interrupt().changes] == ["exit"]
    play([308] * 31, rate=10, scene=scene, start=1.5 if told else 60)
    assert sums(scene) == [2, 0, 0] and scene.totals()["zones"][0]["seconds"]["ball"] == 4
    assert "missed or counted twice" in scene.doubts[0]


@pytest.mark.parametrize("cause", ["gap", "outage", "restart"])
def test_one_that_rests_through_an_outage_enters_once(cause):
    layout, totals = identify(BOTH), {}
    scene, _ = play([250, 251] * 5 + [250], rate=10, scene=Scene(layout, totals))
    if cause != "gap":
        scene.interrupt()
    if cause == "restart":
        scene = Scene(layout, totals, json.loads(json.dumps(scene.residents)))
        scene.interrupt()
    play([250] * 31, rate=10, scene=scene, start=60)
    assert sums(scene) == [1, 0, 0] and scene.totals()["zones"][0]["seconds"]["ball"] == 4
    assert ["Frames were lost" in doubt for doubt in scene.doubts] == [True]  # another may have passed meanwhile


def test_increments_add_up_to_the_totals_and_a_new_scene_goes_on_from_them():
    layout = identify(BOTH)
    scene, tallies = play(range(100, 500, 8), layout)
    stored = sum((Counter(tally.increments) for tally in [*tallies, scene.finish()]), Counter())
    assert stored[layout.lines[0].id, BALL.id, "forward"] == 1
    again, _ = play(range(100, 500, 8), scene=Scene(layout, stored))
    assert sums(again) == [2, 2, 0]


@pytest.mark.parametrize(
    ("edit", "crossings"),
    [
        ({"name": "door"}, [1, 0]),
        ({"points": ((100, 0), (120, 90))}, [1, 0]),
        ({"points": GATE.points[::-1]}, [0, 1]),
        ({"name": "door", "points": GATE.points[::-1]}, [0, 1]),
        ({"name": "door", "points": ((305, 0), (305, 100))}, [1, 0]),
        ({"name": "door", "points": ((100, 0), (100, 100))}, [0, 0]),
    ],
)
def test_totals_outlast_edits_of_a_file_without_ids(edit, crossings):
    known, totals = identify(Layout(lines=(GATE,))), {}
    play(range(250, 350, 5), scene=Scene(known, totals))
    edited = Layout(lines=(replace(GATE, **edit),))
    for _restart in range(2):
        known = identify(edited, known)
        assert sums(play([[]], scene=Scene(known, totals))[0]) == crossings


@pytest.mark.parametrize("edit", [{"name": "door"}, {"points": GATE.points[::-1]}])
def test_a_shape_that_is_left_out_for_a_while_comes_back_as_it_was(edit):
    edited = Layout(lines=(replace(GATE, **edit),))
    known = identify(edited, identify(Layout(lines=(GATE,))))
    assert identify(edited, identify(Layout(), identify(Layout(), known))) == known


def test_a_new_shape_elsewhere_inherits_nothing_from_a_removed_namesake():
    known = identify(Layout(lines=(GATE,)))
    elsewhere = Layout(lines=(replace(GATE, points=((100, 0), (100, 100))),))
    assert identify(elsewhere, identify(Layout(), known)).lines[0].id != known.lines[0].id


def test_a_line_that_is_moved_onto_the_old_place_of_another_keeps_its_own_totals():
    def pair(x):
        return Layout(lines=tuple(Line(name=f"{n}", points=((x + 100 * n, 0), (x + 100 * n, 100))) for n in range(2)))

    known = identify(pair(100))
    assert [line.id for line in identify(pair(200), known).lines] == [line.id for line in known.lines]


def test_two_shapes_that_swap_names_keep_their_own_totals():
    other = Line(name="door", points=((100, 0), (100, 100)))
    known = identify(Layout(lines=(GATE, other)))
    swapped = identify(Layout(lines=(replace(GATE, name="door"), replace(other, name="gate"))), known)
    assert [line.id for line in swapped.lines] == [line.id for line in known.lines]


def test_a_zone_that_is_moved_does_not_count_its_visitors_again():
    scene, _ = play([250] * 3)
    scene.arrange(replace(BOTH, zones=(replace(BAY, name="dock", points=rectangle(190, 400)),)))
    assert sums(play([250] * 3, scene=scene, start=0.12)[0]) == [1, 0, 0]


def test_a_shape_follows_its_class_through_renames():
    layout, renamed = (
        Layout(zones=(replace(BAY, classes=("Ball",)),)),
        replace(BALL, name="orb", former_names=("ball",)),
    )
    assert layout.zones[0].watched([renamed, CRATE]) == [renamed] and layout.problems([renamed], None) == []
    known, namesake = identify(layout, None, [BALL, CRATE]), replace(CRATE, name="ball")
    assert identify(layout, known).zones[0].watched([renamed, namesake]) == [renamed]
    assert "no such class" in layout.problems([CRATE], None)[0]


def test_a_shape_outside_the_roi_is_a_problem():
    assert BOTH.problems(None, (600, 100), (290, 10, 20, 20)) == []
    assert ["outside the roi" in problem for problem in BOTH.problems(None, (600, 100), (0, 0, 200, 100))] == [True] * 2
