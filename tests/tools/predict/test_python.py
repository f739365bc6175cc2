import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from runtime.server.harness import flag, flag_labels
from support import RED, toy_step

from cil import CilError, Predictor
from cil.runtime.answers.region import Region
from cil.runtime.engines.engine import Answer
from cil.runtime.model.folder import ModelFolder


def test_a_file_an_image_and_an_array_give_one_answer(model, tmp_path):
    predictor, image = Predictor(model), Image.fromarray(flag(128, 70))
    image.save(tmp_path / "a.png")
    for source in (tmp_path / "a.png", str(tmp_path / "a.png"), image.convert("RGBA"), np.asfortranarray(image)):
        prediction = predictor.predict(source)
        assert prediction.labels.dtype == np.int32 and (prediction.labels == flag_labels(128, 70)).all()
    assert prediction.names == predictor.names == ("background", "red", "grün", "blue")
    assert prediction.model_hash == predictor.model_hash == ModelFolder(model).load().hash


@pytest.mark.parametrize("image", [flag() / 255, flag()[..., 0], flag()[None], flag()[:0], [1], "missing.png"])
def test_anything_else_is_refused(model, image):
    with pytest.raises(CilError):
        Predictor(model).predict(image)


def test_a_predictor_keeps_its_step(model):
    predictor = Predictor(model)
    toy_step(model, {"white": (255, 255, 255)})
    assert "white" not in predictor.predict(flag()).names and "white" in Predictor(model).names


def test_tiles_keep_an_object_that_shrinking_loses(model):
    frame = np.zeros((480, 640, 3), np.uint8)
    frame[200:203, 300:303] = RED
    assert not Predictor(model).predict(frame).labels.any()
    assert (Predictor(model, tile=(64, 48)).predict(frame).labels == (frame[..., 0] > 0)).all()


def test_a_classifier_takes_a_roi_and_no_tiles(tmp_path):
    toy_step(tmp_path / "model", {"red": RED}, task="classification")
    answers = [Predictor(tmp_path / "model", roi=(x, 0, 16, 48)).predict(flag()).labels for x in (0, 16)]
    assert answers == [0, 1]
    with pytest.raises(CilError, match="needs a segmentation model"):
        Predictor(tmp_path / "model", tile=32)


@given(
    st.tuples(*[st.integers(0, 9)] * 2, *[st.integers(1, 90)] * 2), st.none() | st.tuples(*[st.integers(16, 99)] * 2)
)
def test_every_pixel_of_the_roi_gets_its_own_label_and_no_other_pixel_gets_one(roi, tile):
    frame = np.random.default_rng(0).integers(1, 256, (100, 100, 3), np.uint8)
    labels = Region.parse(roi, tile).answer(frame, lambda part: Answer(part[..., 0].astype(np.int32), None)).labels
    x, y, width, height = roi
    assert (labels[y : y + height, x : x + width] == frame[y : y + height, x : x + width, 0]).all()
    assert np.count_nonzero(labels) == width * height


@pytest.mark.parametrize("text", ["1,2,30,40", " 1, 2, 30, 40 ", "1 2 30 40", "1,2,30x40"])
def test_a_roi_as_people_type_it(text):
    assert Region.parse(text, "64×32") == Region((1, 2, 30, 40), (64, 32))
