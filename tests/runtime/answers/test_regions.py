import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageDraw
from scipy import ndimage
from support import GREEN, RED, toy_step

from cil import Predictor
from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.objects.outline import EIGHT_NEIGHBOURS, outline_of, trace
from cil.runtime.answers.objects.regions import connected_regions
from cil.runtime.answers.overlay import draw_overlay
from cil.runtime.answers.palette import palette, perceived
from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.region import Region
from cil.runtime.engines.engine import Answer
from cil.runtime.vision.images import resize_labels
from cil.runtime.vision.tiles import cut_into_tiles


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


def drawn(*shapes):
    draw = ImageDraw.Draw(image := Image.new("I", (160, 120)))
    for kind, *corners in shapes:
        getattr(draw, kind)(corners, fill=1, **({"width": 3} if kind == "line" else {}))
    return np.asarray(image)


GAPS = {
    "a broken crack": (1, ("line", 5, 5, 40, 30), ("line", 48, 36, 90, 60), ("line", 100, 60, 150, 62)),
    "a crack that ends in dots": (1, ("line", 5, 60, 100, 60), ("rectangle", 110, 58, 114, 62)),
    "a coin beside a wire": (2, ("line", 5, 60, 100, 60), ("ellipse", 108, 50, 128, 70)),
    "a branch of a crack": (1, ("line", 5, 60, 150, 60), ("line", 80, 68, 90, 110)),
    "a spot and its crumbs": (1, ("ellipse", 20, 20, 60, 60), ("ellipse", 65, 36, 72, 43), ("point", 40, 64)),
    "a spot with a slit": (1, ("rectangle", 20, 20, 40, 50), ("rectangle", 43, 22, 70, 48)),
    "two cracks far apart": (2, ("line", 5, 60, 60, 60), ("line", 90, 60, 150, 60)),
    "two scratches side by side": (2, ("line", 5, 5, 100, 60), ("line", 5, 14, 100, 69)),
    "two coins that all but touch": (2, ("ellipse", 20, 20, 50, 50), ("ellipse", 53, 20, 83, 50)),
    "two small pills": (2, ("ellipse", 20, 20, 29, 29), ("ellipse", 32, 20, 41, 29)),
    "two crates": (2, ("rectangle", 20, 20, 50, 50), ("rectangle", 57, 20, 87, 50)),
    "two people": (2, ("ellipse", 20, 20, 34, 70), ("ellipse", 38, 20, 52, 70)),
    "only specks": (0, *(("rectangle", x, 20, x + 2, 22) for x in range(20, 60, 4))),
}


@pytest.mark.parametrize("name", GAPS)
def test_pieces_join_across_gaps_and_neighbours_do_not(name):
    count, *shapes = GAPS[name]
    found = list(connected_regions(labels := drawn(*shapes), {1: "a"}, None, 16, across_gaps=True))
    assert len(found) == count and sum(item.area for item in found) == (labels.sum() if count else 0)


@settings(max_examples=40)
@given(st.integers(20, 200), st.integers(20, 200), st.sampled_from([None, (16, 16), (70, 50)]), st.booleans())
def test_what_is_found_at_the_models_size_is_exact_in_the_frame(width, height, tile, cropped):
    region = Region((3, 2, width - 5, height - 7) if cropped else None, tile)
    frame, plane = np.zeros((height, width, 3), np.uint8), np.random.default_rng(0).integers(0, 3, (9, 12), np.int32)
    expected = np.zeros((height, width), np.int32)
    for rows, columns in cut_into_tiles(region.box(frame), tile):
        stretched = resize_labels(plane, (columns.length, rows.length))
        expected[rows.kept, columns.kept] = stretched[rows.kept_within, columns.kept_within]
    answer = region.small_answer(frame, lambda view: Answer(plane, None))
    assert np.array_equal(answer.stretch.of(answer.labels), expected)
    small, full = (
        [(item.box, item.area, item.mask.tolist()) for item in connected_regions(labels, {1: "a"}, None, 0, stretch)]
        for labels, stretch in ((answer.labels, answer.stretch), (expected, None))
    )
    assert small == full


def test_colours_stay_distinct_and_do_not_depend_on_the_count():
    looks = perceived(palette(256)[1:])
    apart = np.linalg.norm(looks[:, None] - looks, axis=2) + np.eye(255)
    assert apart[:12, :12].min() > 0.14 and apart[:32, :32].min() > 0.08 and apart.min() > 0.02
    assert np.array_equal(palette(5), palette(1000)[:5])


def test_an_unfamiliar_place_is_ringed_and_no_label_covers_another():
    place = FoundObject("unfamiliar", 0, 2.0, (100, 60, 40, 40), 1600, np.ones((40, 40), bool))
    prediction = Prediction(np.zeros((200, 300), np.int32), ("background",), None, "", unfamiliar_places=(place,))
    frame = np.full((200, 300, 3), 90, np.uint8)
    picture = np.asarray(draw_overlay(frame, prediction, None, lambda _, tags: tags.put(["zone"], 100, 44)))
    assert picture[80, 98:103].max() == 255 and (picture[70:90, 110:130] == 90).all()
    assert np.median(picture[46:56, 102:120]) < 90 and np.median(picture[103:115, 102:140]) == 255
