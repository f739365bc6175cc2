"""A thermal camera's narrow 16-bit frames, from the first step to the answers."""

import io

import numpy as np
import pytest
from PIL import Image
from runtime.server.harness import serving
from support import scores

from cil import Learner, Predictor
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder

SIZE = (112, 84)


def as_thermal(folder):
    """Objects are 100 counts warmer than their surroundings, and all values share their top 8 bits."""
    for path in (folder / "images").iterdir():
        with Image.open(path) as image, Image.open(folder / "masks" / f"{path.stem}.png") as mask:
            counts = 7800 + np.asarray(image.convert("L"), np.uint16) // 8 + 100 * (np.asarray(mask) == 1)
        path.unlink()
        Image.fromarray(counts.astype(np.uint16)).save(path.with_suffix(".png"))
    return folder


def test_the_first_step_records_the_range_and_everything_follows_it(scenes, tmp_path):
    model, test = tmp_path / "model", as_thermal(scenes("ball", count=3, seed=5))
    Learner(model).learn(as_thermal(scenes("ball", count=6)), size=SIZE)
    low, high = recorded = ModelFolder(model).load().manifest.settings.value_range
    assert 7750 < low < 7830 and 7900 < high < 7980
    assert scores(model, test)["ball"] > 70

    file = next((test / "images").iterdir())
    with serving(model) as server:
        served = server.http.post("/predict?format=mask", content=file.read_bytes()).content
    labels = Predictor(model).predict(file).labels
    assert labels.any() and (np.asarray(Image.open(io.BytesIO(served))) == labels).all()

    with pytest.raises(CilError, match="contradicts"):
        Learner(model).learn(test, value_range=(0, 16383))
    Learner(model).learn(test)
    assert ModelFolder(model).load().manifest.settings.value_range == recorded
