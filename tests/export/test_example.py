import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import BLUE, GREEN, RED, toy_step

from cil import Predictor
from cil.export.formats import export_model

PAGE = Path(__file__).parents[2] / "docs" / "export.md"


@pytest.mark.parametrize("task", ["segmentation", "classification"])
@pytest.mark.parametrize(("shape", "orientation"), [((101, 150), 6), ((20, 13), 8), ((96, 128), 2)])
def test_the_manuals_example_gives_what_predict_gives(tmp_path, monkeypatch, task, shape, orientation):
    monkeypatch.chdir(tmp_path)
    toy_step("cil-model", {"red": RED, "green": GREEN, "blue": BLUE}, task=task)
    export_model(Path("cil-model"), "onnx")
    exif = Image.Exif()
    exif[0x0112] = orientation
    blotches = np.random.default_rng(0).integers(0, 256, (7, 7, 3), np.uint8)
    Image.fromarray(blotches).resize(shape[::-1]).save("photo.jpg", exif=exif)
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1], example := {})
    assert np.array_equal(example["labels"][0], Predictor().predict("photo.jpg").labels)
