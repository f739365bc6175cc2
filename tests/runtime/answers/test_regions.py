import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageDraw
from scipy import ndimage
from support import GREEN, RED, toy_step

from cil import Predictor
from cil.runtime.answers.objects.outline import EIGHT_NEIGHBOURS, outline_of, trace
from cil.runtime.answers.objects.regions import connected_regions


def signed_area(polygon):
    """Positive for a polygon that runs clockwise on a screen."""
    x, y = polygon.T
    return (x * np.roll(y, -1) - y * np.roll(x, -1)).sum() / 2


@settings(max_examples=150)
@given(
    arrays(np.int32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 2), fill=st.nothing())
)
def test_regions_share_out_the_pixels_and_their_corners_enclose_them(labels):
    found = list(connected_regions(labels, {1: "a", 2: "b"}, None, 0))
    painted = np.zeros_like(labels)
    for item in found:
        x, y, width, height = item.box
        painted[y : y + height, x : x + width] += item.mask * item.value
        assert item.area == item.mask.sum() and ndimage.label(item.mask, EIGHT_NEIGHBOURS)[1] == 1
        assert signed_area(trace(item.mask)) == ndimage.binary_fill_holes(item.mask).sum()
        assert len(item.outline) >= 4 and (item.outline >= (x, y)).all()
        assert (item.outline <= (x + width, y + height)).all()
    assert np.array_equal(painted, labels)
    assert len(found) == sum(ndimage.label(labels == value, EIGHT_NEIGHBOURS)[1] for value in (1, 2))


def test_a_round_outline_has_few_points_and_keeps_its_area():
    image = Image.new("1", (300, 200))
    ImageDraw.Draw(image).ellipse((0, 0, 299, 199), fill=1)
    outline = outline_of(np.asarray(image))
    assert len(outline) < 40 and signed_area(outline) == pytest.approx(np.asarray(image).sum(), rel=0.02)


def test_the_score_is_the_mean_confidence_of_the_region():
    labels, confidence = np.array([[0, 1, 1, 0, 1]], np.int32), np.array([[0.1, 0.5, 0.7, 0.2, 0.9]])
    assert [item.score for item in connected_regions(labels, {1: "a"}, confidence, 0)] == pytest.approx([0.6, 0.9])


@pytest.mark.parametrize("region", [{}, {"roi": (64, 0, 64, 48)}, {"tile": (64, 48)}])
def test_a_predictor_gives_whole_objects_in_the_pictures_own_pixels(tmp_path, region):
    toy_step(tmp_path, {"red": RED, "green": GREEN})
    image = np.zeros((48, 128, 3), np.uint8)
    image[4:24, 66:96], image[30:40, 70:80], image[30:44, 100:120], image[2, 120:122] = RED, RED, GREEN, GREEN
    objects = Predictor(tmp_path, **region).predict(image).objects
    assert [(item.name, item.box, item.area) for item in objects] == [
        ("red", (66, 4, 30, 20), 600),
        ("green", (100, 30, 20, 14), 280),
        ("red", (70, 30, 10, 10), 100),
    ]
    assert objects[2].outline.tolist() == [[70, 30], [80, 30], [80, 40], [70, 40]]


def test_a_classifier_has_no_objects(tmp_path):
    toy_step(tmp_path, {"red": RED}, task="classification")
    assert Predictor(tmp_path).predict(np.full((8, 8, 3), RED, np.uint8)).objects == ()
