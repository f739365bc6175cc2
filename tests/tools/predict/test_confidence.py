from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from runtime.server.harness import flag
from runtime.video.clips import counting
from support import folder_bytes, with_confidence

from cil import Predictor


@pytest.fixture
def confident(model):
    return with_confidence(model)


def save(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(flag(128, 50)).save(path)


def test_each_mask_gets_a_grey_image_of_its_confidence(cil, confident):
    save("in/a.png")
    counting(Path("in/b.mp4"), 2)
    assert cil("predict", "in", "--out", "out", "--confidence").status == 0
    assert set(map(str, folder_bytes(Path("out/confidence")))) == {"a.png", "b-000000.png", "b-000001.png"}
    written, expected = (
        np.asarray(Image.open("out/confidence/a.png")),
        Predictor("model").predict("in/a.png").confidence,
    )
    assert written.shape == (50, 128) and np.ptp(written) > 10 and np.abs(written / 255 - expected).max() < 0.002


def test_a_model_without_confidence_is_refused_before_anything_is_written(cil, model):
    save("a.png")
    result = cil("predict", "a.png", "--out", "out", "--confidence")
    assert result.status == 2 and "gives no confidence" in result.err and not Path("out").exists()


def test_an_input_folder_named_confidence_overwrites_nothing(cil, confident):
    save("in/a.png")
    save("in/confidence/a.png")
    result = cil("predict", "in", "--out", "out", "--confidence")
    assert result.status == 2 and "Two outputs" in result.err and not Path("out").exists()
