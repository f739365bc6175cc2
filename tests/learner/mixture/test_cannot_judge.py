"""Pictures that a model declines, and views that it is taught."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from cil import Frame, Learner, Predictor
from cil.learner.mixture.familiarity.views import MOST_VIEWS, Sighting, with_sightings
from cil.runtime.answers.lookout import most_gap, unit_length
from cil.runtime.answers.picture import Quality, measure

STORED = Path(__file__).parents[2] / "compatibility/format1"


def street(seed):
    """A fixed camera: sky, houses with windows, and a ball somewhere on the road."""
    image = Image.new("RGB", (168, 126), (120, 170, 230))
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 84, 168, 126), fill=(90, 90, 95))
    for left in range(0, 168, 56):
        draw.rectangle((left + 4, 30, left + 48, 84), fill=(170, 80, 60))
        for x, y in np.ndindex(3, 3):
            draw.rectangle((left + 9 + 13 * x, 36 + 15 * y, left + 16 + 13 * x, 45 + 15 * y), fill=(240, 240, 210))
    x = np.random.default_rng(seed).integers(10, 140)
    draw.ellipse((x, 98, x + 12, 110), fill=(240, 200, 30))
    return np.asarray(image)


def lit(image, gain, noise=2):
    return (
        (image * np.array(gain) + np.random.default_rng(0).normal(0, noise, image.shape)).clip(0, 255).astype("uint8")
    )


def blurred(image):
    return np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(5)))


def gravel(seed):
    grains = np.random.default_rng(seed).integers(0, 256, (21, 28, 1), np.uint8)
    return grains.repeat(6, 0).repeat(6, 1).repeat(3, 2)


SPOILED = [
    (lambda image: lit(image, 0.05), "dark"),
    (lambda image: lit(image * 0 + 130, 1, noise=3), "covered"),
    (blurred, "focus"),
    (lambda image: lit(image * 0 + 255, 1.1), "clipped"),
]


@pytest.fixture(scope="module")
def _camera(tmp_path_factory):
    path = tmp_path_factory.mktemp("camera") / "model"
    Learner(path).learn([Frame(street(seed), name="street") for seed in range(8)], size=84)
    return path


def test_a_spoiled_picture_is_declined_with_its_cause_and_dusk_is_not(_camera):
    predictor = Predictor(_camera)
    for spoil, cause in [*SPOILED, (lambda _: gravel(0), "turned")]:
        answer = predictor.predict(spoil(street(10)))
        assert answer.verdict == "cannot judge" and cause in answer.reason
    for picture in street(10), lit(street(10), (0.55, 0.45, 0.4)):
        assert (predictor.predict(picture).verdict, predictor.predict(picture).reason) == (None, None)


def test_a_model_of_an_earlier_release_declines_what_the_pixels_show():
    predictor = Predictor(STORED / "mixture-angles")
    assert [predictor.predict(spoil(street(0))).verdict for spoil, _ in SPOILED] == ["cannot judge"] * len(SPOILED)
    assert predictor.predict(street(0)).verdict is None


def test_a_view_is_taught_by_one_picture_and_changes_no_answer(_camera, tmp_path):
    model, night = shutil.copytree(_camera, tmp_path / "model"), lit(street(10), 0.1)
    before = Predictor(model).predict(street(10))
    Learner(model).learn([Frame(gravel(0)), Frame(night)], view=True)
    predictor = Predictor(model)
    assert [predictor.predict(picture).verdict for picture in (gravel(0), night, street(10))] == [None] * 3
    assert predictor.predict(street(10)).score == pytest.approx(before.score, abs=1e-3)
    assert predictor.predict(0 * night).verdict == "cannot judge"


def test_a_region_of_another_size_than_was_taught_is_no_changed_view(_camera):
    assert Predictor(_camera, roi=(0, 0, 100, 100)).predict(gravel(0)).verdict is None
    framed = np.pad(gravel(0), ((0, 20), (0, 20), (0, 0)))
    assert Predictor(_camera, roi=(0, 0, 168, 126)).predict(framed).verdict == "cannot judge"


@pytest.mark.parametrize("count", [1, 2, 5, 300])
def test_varied_pictures_set_no_limit_and_alike_ones_do(count):
    rng = np.random.default_rng(0)

    def limit(variety):
        signatures = 1 + variety * rng.normal(size=(count, 256))
        views = with_sightings(None, [Sighting(row, (4, 3), Quality(1, 1, 1, 1)) for row in signatures], 1, vary=True)
        assert len(views.images) <= MOST_VIEWS and views.images.sum() == count
        assert views.centres == pytest.approx(unit_length(views.centres), abs=1e-5)
        return most_gap(views.gaps, count)

    assert limit(variety=2) == np.inf
    assert (limit(variety=0.1) < 0.6) == (count > 1)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (2000, 5), (5, 5), (40, 4000)])
def test_a_picture_of_any_shape_is_measured(shape):
    assert np.isfinite(measure(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))).all()
