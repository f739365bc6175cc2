"""The manual's Python examples, run as they stand."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from runtime.server.harness import flag, flag_labels, png
from support import BLUE, GREEN, RED, toy_step

from cil.export.formats import export_model

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture
def example(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(flag()).save("photo.jpg", quality=100, subsampling=0)
    toy_step("cil-model", {"red": RED, "green": GREEN, "blue": BLUE})
    export_model(Path("cil-model"), "onnx")

    def run(page):
        (code,) = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
        exec(code.replace("127.0.0.1:8000", server.address), variables := {})
        return variables

    return run


@pytest.mark.parametrize("page", ["serve.md", "export.md"])
def test_the_clients_get_labels_and_names(example, page):
    found = example(page)
    assert np.array_equal(found["labels"], [flag_labels()]) and found["names"][3] == "blue"


def test_the_predictor_example(example, capsys):
    assert np.array_equal(example("predict.md")["prediction"].labels, flag_labels())
    assert capsys.readouterr().out.endswith(" background\n")


def test_the_page_names_every_key_of_an_answer(server):
    answer = server.http.post("/predict", content=png(flag())).json()
    event = json.loads(re.search(r"^data: (.*)$", (DOCS / "serve.md").read_text("utf-8"), re.MULTILINE)[1])
    assert event.keys() - {"time", "frame"} == answer.keys() - {"names", "mask"}
    assert event["classes"][0].keys() == answer["classes"][0].keys()
