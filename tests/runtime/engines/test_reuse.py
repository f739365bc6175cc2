"""Patch reuse, on a small transformer with random weights."""

from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from runtime.engines.stand_ins import CudaOnCpu, Faulty
from support import RED, toy_step

from cil.export.graphs.vit import vit_graph
from cil.export.sample import random_weights, sample_step
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.engines.backend import NEXT
from cil.runtime.engines.changes import ChangeRule, Changes
from cil.runtime.engines.check import probe_image
from cil.runtime.engines.cpu import CpuBackend, Int8Backend
from cil.runtime.engines.engine import Engine
from cil.runtime.engines.openvino import OpenVinoBackend
from cil.runtime.engines.partial import partial_graph
from cil.runtime.engines.reuse import Reuse
from cil.runtime.model.folder import ModelFolder

SIZE, PATCHES = (140, 112), 80
SCENE = probe_image(SIZE) // 2 + 40
BACKENDS = {"cpu": CpuBackend, "int8": Int8Backend, "cuda": lambda: CudaOnCpu("fp16")}
if find_spec("openvino"):
    BACKENDS["openvino"] = lambda: OpenVinoBackend(bf16=False)
STORED = [path.parent for path in sorted(Path(__file__).parents[2].glob("compatibility/*/*/prototypes.safetensors"))]


@pytest.fixture(scope="module")
def snapshot():
    return sample_step(SIZE, width=128, depth=2)


@pytest.fixture(scope="module")
def step(snapshot):
    return LoadedStep(Engine(CpuBackend(), snapshot), Region())


def with_spot(x, contrast=100, side=10, scene=SCENE):
    frame = scene.copy()
    frame[30 : 30 + side, x : x + side] += np.uint8(contrast)
    return frame


def play(step, frames, reuse=None, rate=1000):
    reuse = reuse or Reuse()
    return [step.predict(frame, reuse, number / rate) for number, frame in enumerate(frames)]


def computed(predictions):
    return [round(PATCHES * prediction.computed) for prediction in predictions]


def agreement(step, prediction, frame):
    return (prediction.labels == step.predict(frame).labels).mean()


@pytest.mark.parametrize("size", [(70, 42), (60, 40)])  # the second is no whole number of patches
def test_chosen_tokens_are_computed_and_the_others_kept(size):
    graph = vit_graph(random_weights(size, 128, 3), size, {1: 64, 3: 128}, dense=True)
    whole, partial = CpuBackend().load(graph, "backbone"), CpuBackend().load(partial_graph(graph), "partial")
    first, second = ({"image": probe_image(size, seed)[None]} for seed in (0, 1))
    before, after = whole(first)["features"][0], whole(second)["features"][0]
    outputs = partial(first | {"tokens": np.arange(1 + len(before), dtype=np.int32)})
    np.testing.assert_allclose(outputs.pop("features")[0], before, atol=1e-4)
    kept = {name.removesuffix(NEXT): tensor for name, tensor in outputs.items()}
    found = partial(second | kept | {"tokens": np.int32([0, 3, 8])})["features"][0]
    assert np.flatnonzero(np.abs(found - before).max(1) > 1e-3).tolist() == [2, 7]
    assert np.linalg.norm((found - after)[[2, 7]]) < 0.2 * np.linalg.norm((before - after)[[2, 7]])


@pytest.mark.parametrize("name", BACKENDS)
def test_each_engine_follows_a_moving_spot_for_two_cameras(snapshot, name, monkeypatch):
    monkeypatch.setenv("CIL_GPU_REUSE", "1")
    step, cameras = LoadedStep(Engine(BACKENDS[name](), snapshot), Region()), [Reuse(), Reuse()]
    engine = step.engine
    monkeypatch.setattr(engine, "answer", head := Mock(wraps=engine.answer))
    for number, x in enumerate((2, 30, 58)):
        for reuse, scene in zip(cameras, (SCENE, SCENE[::-1]), strict=True):
            prediction = step.predict(frame := with_spot(x, scene=scene), reuse, number / 1000)
            runs = head.call_args.args[0], engine.trunk.run(frame), engine.trunk.run(with_spot(x + 28, scene=scene))
            found, exact, elsewhere = (engine.backend.download(run["features"]) for run in runs)
            assert np.linalg.norm(found - exact) < 0.25 * np.linalg.norm(elsewhere - exact)
            assert computed([prediction]) == [PATCHES if not number else PATCHES / 16 if name == "cuda" else 2]


@pytest.mark.parametrize("model", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_stored_models_reuse_patches_if_they_have_any_and_judge_no_part(model):
    step = LoadedStep.open(ModelFolder(model), "cpu", Region())
    settings = step.manifest.settings
    frame = probe_image(settings.size)
    spotted = frame.copy()
    spotted[2:8, 2:8] ^= 128
    first, second = play(step, [frame, spotted])
    assert agreement(step, first, frame) > 0.999
    can_reuse = settings.method == "mixture" and first.segments and first.unfamiliarity is None
    assert step.reuses == (second.computed < 0.5) == can_reuse


def test_a_still_scene_costs_nothing_and_noise_is_no_change(step):
    noise = np.random.default_rng(0).normal(0, 4, (6, *SCENE.shape))
    predictions = play(step, (SCENE + noise).round().astype(np.uint8))
    assert computed(predictions) == [PATCHES, 0, 0, 0, 0, 0]
    assert [prediction.still for prediction in predictions] == [False, *[True] * 5]


@pytest.mark.parametrize(("contrast", "side", "patches"), [(4, 10, 1), (60, 2, 1), (5, 50, 16)])
def test_a_faint_or_tiny_newcomer_is_computed_at_once(step, contrast, side, patches):
    assert computed(play(step, [SCENE, SCENE, with_spot(30, contrast, side)])) == [PATCHES, 0, patches]


def test_a_slow_drift_adds_up(step):
    assert computed(play(step, [with_spot(30, contrast) for contrast in range(5)])) == [PATCHES, 0, 0, 0, 1]
    assert computed(play(step, [SCENE + np.uint8(light) for light in range(0, 16, 3)])).count(PATCHES) == 2


@pytest.mark.parametrize(
    "change", [lambda n: SCENE + np.uint8(20 * n), lambda n: np.roll(SCENE, 3 * n, 1), lambda n: probe_image(SIZE, n)]
)
def test_new_light_a_pan_and_a_cut_get_the_whole_pass_and_reuse_resumes(step, change):
    frames = [change(number) for number in (0, 0, 1, 2, 3, 3, 3)]
    predictions = play(step, frames)
    assert computed(predictions) == [PATCHES, 0, PATCHES, PATCHES, PATCHES, PATCHES, 0]
    assert min(agreement(step, *pair) for pair in zip(predictions, frames, strict=True)) > 0.999


@pytest.mark.parametrize("rate", [0.05, 1, 7, 60])
def test_no_patch_grows_older_than_the_stated_time_and_the_work_is_spread(rate):
    changes, computed_at, counts = Changes((10, 8), rule := ChangeRule()), np.zeros(PATCHES), []
    for clock in np.arange(0, 3 * rule.refresh_seconds, 1 / rate):
        ranked, count, _ = changes.choose(SCENE, clock)
        changes.note(ranked[:count])
        computed_at[ranked[:count]] = clock
        counts.append(count)
        assert clock - computed_at.min() <= rule.refresh_seconds
    assert max(counts[1:]) <= PATCHES * (1.05 / rate / rule.refresh_seconds + rule.batch_share) + 1


def test_the_state_outlives_a_step_but_not_a_new_region_or_backbone(step, snapshot, tmp_path):
    reuse = Reuse()
    later = LoadedStep(Engine(CpuBackend(), snapshot, step.engine), Region())
    other = LoadedStep(Engine(CpuBackend(), sample_step(SIZE, width=64, depth=1)), Region())
    cropped = LoadedStep(other.engine, Region((0, 0, 139, 112)))
    predictions = [each.predict(SCENE, reuse, 0) for each in (step, later, other, cropped)]
    assert [prediction.computed for prediction in predictions] == [1, 0, 1, 1]
    assert not np.shares_memory(predictions[0].small_labels, predictions[1].small_labels)
    toy = LoadedStep(Engine(CpuBackend(), toy_step(tmp_path, {"red": RED})), Region())
    assert [toy.predict(SCENE, reuse, 0).computed for _ in range(2)] == [1, 1]


def test_each_tile_has_its_own_state(step):
    tiled = LoadedStep(step.engine, Region(None, SIZE))
    frames = [np.hstack([scene, SCENE[::-1, 35:]]) for scene in (SCENE, with_spot(30))]
    second = play(tiled, frames)[1]
    assert second.computed == 1 / (2 * PATCHES) and agreement(tiled, second, frames[1]) > 0.99


def test_a_gpu_takes_the_whole_pass_unless_asked_and_if_its_state_is_wrong(snapshot, monkeypatch, caplog):
    assert computed(play(LoadedStep(Engine(CudaOnCpu("fp32"), snapshot), Region()), [SCENE] * 2)) == [PATCHES] * 2
    monkeypatch.setenv("CIL_GPU_REUSE", "1")
    forgetful = LoadedStep(Engine(Faulty("partial", np.zeros_like, only="kept/5/next"), snapshot), Region())
    assert computed(play(forgetful, [SCENE] * 2)) == [PATCHES] * 2
    assert "Every frame gets the whole pass" in caplog.text and "reused features are off" in caplog.text
