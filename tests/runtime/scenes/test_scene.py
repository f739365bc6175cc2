"""Tracks, zones and lines, on predictions that are painted by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cil.runtime.answers.prediction import Prediction
from cil.runtime.model.manifest import ClassRecord
from cil.runtime.scenes.layout import Layout, Line, Zone
from cil.runtime.scenes.scene import Scene

PERSON = ClassRecord(id="a" * 16, name="person", value=1, step=1, images=1)
CAR = ClassRecord(id="b" * 16, name="car", value=2, step=1, images=1)
PORCH = Zone(name="porch", points=((100, 0), (200, 0), (200, 100), (100, 100)))
GATE = Line(name="gate", points=((150, 0), (150, 100)))
BOTH = Layout(zones=(PORCH,), lines=(GATE,))


def picture(*feet, classes=(PERSON, CAR)):
    """Each is the x, or the x, y and class, of the bottom centre of a box of 16×36."""
    labels = np.zeros((150, 300), np.int32)
    for x, y, value in (foot if isinstance(foot, tuple) else (foot, 80, 1) for foot in feet if foot is not None):
        labels[y - 36 : y, round(x) - 8 : round(x) + 8] = value
    return Prediction(labels, ("background", *(record.name for record in classes)), None, "", classes=classes)


def play(path, rate=10, layout=BOTH):
    scene = Scene(layout)
    tallies = [scene.update(picture(foot), number / rate) for number, foot in enumerate(path)]
    return [*tallies, scene.finish()]


def events(tallies):
    return [change.direction or change.kind for tally in tallies for change in tally.changes]


def ids(tallies):
    return {found.id for tally in tallies for found in tally.objects}


@pytest.mark.parametrize("rate", [2, 7, 30])
def test_a_walk_through_counts_once_at_any_rate(rate):
    walk = np.arange(20, 280, 50 / rate).tolist()
    there, back = play(walk, rate), play(walk[::-1], rate)
    assert (events(there), events(back)) == (["enter", "forward", "exit"], ["enter", "backward", "exit"])
    assert ids(there) == {1}
    (zone,), (line,) = there[-1].zones, there[-1].lines
    assert (zone.entries, line.forward, line.backward) == ({"person": 1, "car": 0},) * 2 + ({"person": 0, "car": 0},)
    assert zone.seconds["person"] == pytest.approx(2, abs=0.51)


def test_ids_follow_the_times_when_frames_are_dropped():
    """Two walk in line. After the gap, the second stands where the first was last seen."""
    scene, times = Scene(), [0, 0.1, 0.2, 0.3, 0.4, 0.5, 1.3, 1.4]
    for time in times:
        tally = scene.update(picture(20 + 50 * time, 60 + 50 * time), time)
        assert [found.id for found in sorted(tally.objects, key=lambda found: found.box)] == [1, 2]


def test_two_that_pass_each_other_keep_their_ids():
    scene = Scene(BOTH)
    tallies = [scene.update(picture((80 + 5 * n, 80, 1), (220 - 5 * n, 84, 1)), n / 10) for n in range(29)]
    first, last = ({found.box[1]: found.id for found in tally.objects} for tally in (tallies[0], tallies[-1]))
    assert first == last
    assert (tallies[-1].lines[0].forward["person"], tallies[-1].lines[0].backward["person"]) == (1, 1)


def test_a_short_occlusion_changes_no_id_and_no_count():
    tallies = play([None if 130 < x < 170 else x for x in range(60, 240, 5)])
    assert ids(tallies) == {1} and events(tallies) == ["enter", "forward", "exit"]
    assert [tally.counts["person"] for tally in tallies[1:-1]] == [1] * (len(tallies) - 2)


def test_a_resting_object_keeps_its_id_however_slowly_frames_come():
    tallies = play([120] * 4, rate=1 / 60)
    assert (ids(tallies), events(tallies[:-1])) == ({1}, ["enter"])


def test_one_that_leaves_lends_its_id_to_no_newcomer():
    tallies = play([*range(200, 290, 10), *[None] * 15, *range(20, 60, 10)])
    assert ids(tallies) == {1, 2} and "backward" not in events(tallies)


def test_one_that_vanishes_leaves_the_count_and_then_the_zone():
    tallies = play([120] * 11 + [None] * 25)
    assert tallies[10].zones[0].inside[0].seconds == 1
    assert [tallies[n].zones[0].counts["person"] for n in (10, 15, 25)] == [1, 1, 0]
    assert [(change.kind, change.seconds) for tally in tallies[:-1] for change in tally.changes] == [
        ("enter", None),
        ("exit", 1),
    ]


@pytest.mark.parametrize("rate", [2, 30])
@pytest.mark.parametrize(
    "path", [[None, 120, None, 120, None, None], [96, 96, 96, 105, 96, 96]], ids=["appears", "jumps in"]
)
def test_a_one_frame_flicker_is_no_entry(path, rate):
    tallies = play(path, rate)
    assert events(tallies) == [] and not any(tally.zones[0].counts["person"] for tally in tallies)


def test_a_one_frame_jump_is_no_crossing():
    assert events(play([144, 144, 144, 155, 144, 144], layout=Layout(lines=(GATE,)))) == []


def test_a_single_sighting_counts_for_one_that_passes_through():
    narrow = Zone(name="mat", points=((135, 0), (165, 0), (165, 100), (135, 100)))
    assert events(play([70, 110, 150, 190], rate=2, layout=Layout(zones=(narrow,)))) == ["enter", "exit"]
    assert events(play([60, 100, 140, 180], rate=2, layout=Layout(lines=(GATE,)))) == ["forward"]


@given(st.lists(st.integers(-3, 3), min_size=5, max_size=40), st.booleans())
def test_one_that_rests_on_a_line_or_an_edge_counts_once(jitter, goes_on):
    def path(x):
        return [*range(x - 30, x, 5), x + 1, x + 2, *(x + step for step in jitter), *range(x, x + 30 * goes_on, 5)]

    assert events(play(path(150), layout=Layout(lines=(GATE,)))) == ["forward"]
    assert events(play(path(100), layout=Layout(zones=(PORCH,)))) == ["enter", "exit"]


def test_the_feet_are_tested_unless_the_centre_is_asked_for():
    path = [(x, 110, 1) for x in range(60, 240, 5)]  # the feet pass below the zone and the line's end
    by_centre = Layout(
        zones=(Zone(name="a", points=PORCH.points, anchor="centre"),),
        lines=(Line(name="a", points=GATE.points, anchor="centre"),),
    )
    assert events(play(path)) == []
    assert events(play(path, layout=by_centre)) == ["enter", "forward", "exit"]


def test_a_zone_counts_its_own_classes_and_their_covered_share():
    corner = Zone(name="l", points=((100, 0), (200, 0), (200, 100), (150, 100), (150, 50), (100, 50)), classes=("Car",))
    scene = Scene(Layout(zones=(corner, PORCH)))
    for time in (0, 1):
        own, porch = scene.update(picture((175, 90, 2), (120, 96, 2), (120, 40, 1)), time).zones
    assert (own.counts, porch.counts) == ({"car": 1}, {"person": 1, "car": 2})
    assert (own.covered, porch.covered) == ({"car": 576 / 7500}, {"person": 0.0576, "car": 0.1152})


def test_small_objects_can_be_left_out():
    assert ids(play([120, 120], layout=Layout(min_area=577))) == set()
    assert ids(play([120, 120], layout=Layout(min_area=576))) == {1}


def test_tracks_and_totals_follow_the_class_through_steps():
    renamed = ClassRecord(id=PERSON.id, name="walker", value=1, step=1, images=1)
    successor = ClassRecord(id="c" * 16, name="crate", value=1, step=1, images=1)
    scene = Scene(BOTH)
    for time, classes in enumerate([(PERSON,), (PERSON,), (PERSON, CAR), (renamed, CAR)]):
        tally = scene.update(picture(120, classes=classes), time)
    assert (ids([tally]), tally.zones[0].entries) == ({1}, {"walker": 1, "car": 0})
    tally = scene.update(picture(120, classes=(successor,)), 4)
    assert (ids([tally]), tally.zones[0].entries) == ({2}, {"crate": 0})


def test_drawing_another_zone_keeps_the_totals_of_the_first():
    scene = Scene(BOTH)
    for time, foot in enumerate([120, 120, None, None, None, None]):
        scene.update(picture(foot), time)
    scene.arrange(Layout(zones=(PORCH, Zone(name="new", points=PORCH.points))))
    assert [zone["entries"]["person"] for zone in scene.totals()["zones"]] == [1, 0]
