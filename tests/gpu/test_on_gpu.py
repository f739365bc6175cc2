"""The engines on real hardware. With CIL_REQUIRE_GPU set, a missing GPU fails and does not skip."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.server.harness import flag, flag_labels, png, serving, until
from support import BLUE, GREEN, RED, toy_step

from cil.export.formats import export_model
from cil.export.sample import sample_step
from cil.runtime.engines.check import probe_image
from cil.runtime.engines.choice import GPU_BACKENDS, open_engine
from cil.runtime.engines.engine import Engine
from cil.runtime.engines.gpu import find_gpu
from cil.runtime.engines.reuse import Reuse
from cil.tools.doctor.engines import is_installed

pytestmark = pytest.mark.skipif(not (find_gpu() or os.environ.get("CIL_REQUIRE_GPU")), reason="needs an NVIDIA GPU")
NEEDS = {name: pytest.mark.skipif(not is_installed(name), reason=f"{name} is not installed") for name in GPU_BACKENDS}
each_engine = pytest.mark.parametrize("name", [pytest.param(name, marks=mark) for name, mark in NEEDS.items()])


@each_engine
@pytest.mark.parametrize(("precision", "least"), [("fp32", 0.999), ("fp16", 0.99)])
def test_a_transformer_agrees_with_the_cpu_at_any_frame_size(name, precision, least):
    step = sample_step()
    engine, reference = Engine(GPU_BACKENDS[name](precision), step), open_engine(step, "cpu")
    frames = [probe_image(size, 3) for size in ((1920, 1080), (336, 336), (97, 211), (3840, 2160), (4000, 300))]
    assert np.mean([engine.run(frame).labels == reference.run(frame).labels for frame in frames]) >= least


@each_engine
@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_threads_that_share_an_engine_get_their_own_answers(name, task, tmp_path):
    engine = open_engine(toy_step(tmp_path / "model", {"red": RED, "green": GREEN}, task=task), name)
    frames = [np.full((20 + n, 30, 3), (RED, GREEN)[n % 2], np.uint8) for n in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert [np.unique(answer.labels).tolist() for answer in pool.map(engine.run, frames)] == [[1], [2]] * 100


@each_engine
def test_the_server_swaps_heads_on_the_gpu(name, tmp_path):
    toy_step(tmp_path / "model", {"red": RED})
    with serving(tmp_path / "model", "--engine", name) as server:
        step = toy_step(tmp_path / "model", {"green": GREEN, "blue": BLUE})
        until(lambda: server.status()["model_hash"] == step.hash)
        answer = server.http.post("/predict", content=png(flag())).json()
    assert answer["engine"] == f"{name}-fp16"
    assert [item["area"] for item in answer["classes"]] == np.bincount(flag_labels().ravel())[1:].tolist()


@each_engine
def test_two_cameras_that_reuse_patches_agree_with_the_whole_pass(name):
    engine, scenes = open_engine(sample_step(), name), [probe_image((1280, 720), seed) for seed in (1, 2)]
    engine.trunk.load_partial()
    cameras = [Reuse(), Reuse()]
    for number, side in enumerate((0, 50, 200, 300, 400)):  # each needs another count of patches
        for reuse, scene in zip(cameras, scenes, strict=True):
            scene[:side, :side] ^= 64
            labels = reuse.runner(engine, None, number / 30)(scene).labels
            assert (labels == engine.run(scene).labels).mean() > 0.95 and (reuse.computed < 1) == bool(number)


@NEEDS["trt"]
def test_exported_engines_are_verified(tmp_path):
    toy_step(tmp_path / "model", {"red": RED})
    assert json.loads((export_model(tmp_path / "model", "trt") / "engines.json").read_text())["verified"] is True
