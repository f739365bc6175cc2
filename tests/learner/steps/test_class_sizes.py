import numpy as np
import pytest
from PIL import Image, ImageDraw

from cil import Frame, Mark
from cil.learner.data.frames import frames_dataset
from cil.learner.flags import FixedFlags
from cil.learner.mixture.recipe import configure
from cil.learner.steps.class_sizes import size_step
from cil.runtime.model.manifest import Manifest


def square(size_wh, side):
    mask = np.zeros(size_wh[::-1], bool)
    mask[50 : 50 + side, 50 : 50 + side] = True
    return mask


def line(size_wh, width):
    ImageDraw.Draw(mask := Image.new("1", size_wh)).line((0, 0, *size_wh), fill=1, width=width)
    return np.asarray(mask)


def sized(*masks, model=None, complete=True, **flags):
    marks = [Mark(f"thing {number}", mask, whole=False) for number, mask in enumerate(masks)]
    frame = Frame(np.zeros((*masks[0].shape, 3), np.uint8), marks, complete=complete)
    return size_step(frames_dataset([frame], model), model, FixedFlags.parse(**flags), configure)


@pytest.mark.parametrize(
    ("mask", "size", "tile"),
    [
        (square((640, 480), 60), (392, 294), None),
        (square((640, 480), 18), (588, 434), None),
        (line((640, 480), 3), (588, 434), None),
        (square((640, 480), 9), (588, 434), None),  # tiles would show little more
        (square((320, 240), 6), (392, 294), None),  # it is magnified already
        (square((640, 480), 28), (392, 294), None),  # it fills a patch, and there is little more to see
        (square((1280, 960), 56), (588, 434), None),  # as large for the model, in images with detail to spare
        (square((1280, 960), 80), (392, 294), None),
        (square((1920, 1080), 36), (448, 252), (1098, 618)),
        (square((1920, 1080), 12), (448, 252), (591, 333)),  # the most tiles
    ],
)
def test_a_first_step_chooses_the_cheapest_size_that_shows_its_things(mask, size, tile):
    sizing = sized(mask)
    assert (sizing.settings.size, sizing.settings.tile, sizing.objections) == (size, tile, ())
    is_usual = tile is None and size == (392, 294)
    assert any("times as many patches" in note for note in sizing.notes) != is_usual


def test_specks_and_strokes_do_not_count():
    speckled = square((640, 480), 60)
    speckled[200::20, ::20] = True
    assert sized(speckled).sides == {"thing 0": pytest.approx(60 * 392 / 640)}
    assert sized(line((640, 480), 3), square((640, 480), 60), complete=["thing 1"]).settings.size == (392, 294)


def test_a_size_that_was_given_or_fixed_is_kept_and_a_speck_is_refused_there():
    usual = sized(square((1920, 1080), 200)).settings
    for flags in ({"size": usual.size}, {"model": Manifest.empty(usual)}):
        small, speck = (sized(square((1920, 1080), side), **flags) for side in (40, 12))
        assert small.settings == speck.settings == usual
        assert "under one patch" in small.notes[0] and not small.objections
        assert "--tile 448" in speck.objections[0].text


def test_a_hairline_is_tried_at_any_size():
    sizing = sized(line((1920, 1080), 2), size=(448, 252))
    assert "very thin" in sizing.notes[0] and not sizing.objections


def test_a_box_measures_as_the_outline_in_it():
    frame = Frame(np.zeros((480, 640, 3), np.uint8), [Mark("pit", box=(0, 0, 28, 28))])
    sizing = size_step(frames_dataset([frame], None), None, FixedFlags.parse(), configure)
    assert sizing.settings.size == (588, 434) and sizing.sides == {"pit": pytest.approx(18, abs=0.5)}
