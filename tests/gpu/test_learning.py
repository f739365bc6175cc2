"""Every kind of step on CUDA: on the real device where torch finds one, and otherwise on the stand-in."""
# ruff: noqa: F811  (fixtures that are imported)

import shutil
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from gpu.stand_in_cuda import ORIN, TURING, stand_in_cuda
from learner.mixture.conftest import SIZE, photos, scenes  # noqa: F401
from learner.training.tiny import FLAGS, step_folder
from support import scores

from cil import Frame, Learner, Mark
from cil.learner.data.outlines.windows import bounding_box
from cil.tools.scenes import draw_scene, write_classification, write_segmentation

pytestmark = pytest.mark.filterwarnings("ignore:.*pin_memory")
HAS_GPU = torch.cuda.is_available()
FORMAT1 = Path(__file__).parents[1] / "compatibility" / "format1"
LEAST_IOU = 60
OPTIONS = {"batch": 4} if HAS_GPU else {"batch": 4, "workers": 0}


@contextmanager
def on_cuda(model, capability=ORIN):
    """A learner. Whatever it does must use the device, and repeat, as `--seed` promises of `mixture`."""
    if HAS_GPU:
        yield Learner(model, device="cuda")
        return
    with stand_in_cuda(capability) as log:
        yield Learner(model, device="cuda")
    assert log.kernels and not log.unrepeatable


@pytest.fixture(scope="module")
def first_step(tmp_path_factory, scenes):
    with on_cuda(model := tmp_path_factory.mktemp("cuda") / "model") as learner:
        report = learner.learn(scenes("ball", "crate", count=6, unlabelled=["cone"]), size=SIZE)
    assert report.device.startswith("cuda:0")
    return model


@pytest.fixture
def model(first_step, tmp_path):
    return shutil.copytree(first_step, tmp_path / "model")


def test_a_later_step_judged_on_a_folder(model, scenes):
    with on_cuda(model) as learner:
        folder = scenes("cone", count=6, unlabelled=["ball"])
        report = learner.learn(folder, val=scenes("ball", "crate", count=2, seed=2), max_drop=30)
    assert report.old_classes.keys() >= {"ball", "crate"}
    assert min(scores(model, scenes("ball", "cone", count=4, seed=1)).values()) > LEAST_IOU


def test_a_correction_with_background(model, scenes):
    with on_cuda(model) as learner:
        assert learner.learn(scenes("tile", count=3) / "images", background=True).changed
    assert scores(model, scenes("ball", count=4, seed=1))["ball"] > LEAST_IOU


def test_a_class_is_extended_under_a_budget_and_made_more_sensitive(model, scenes):
    budget = (model / "prototypes.safetensors").stat().st_size // 2
    with on_cuda(model) as learner:
        assert learner.learn(scenes("ball", count=3, seed=3), budget=budget).extended == ("ball",)
        assert learner.set_sensitivity("ball", 1).changed
    assert (model / "prototypes.safetensors").stat().st_size <= budget
    assert scores(model, scenes("ball", count=4, seed=1))["ball"] > LEAST_IOU


def test_a_first_step_from_tiles_and_a_second_that_was_prepared(tmp_path, scenes):
    image, mask = draw_scene(["ball"], (2 * SIZE[0], SIZE[1]), np.random.default_rng(0))
    with on_cuda(model := tmp_path / "model") as learner:
        learner.learn([Frame(image, [Mark("ball", mask == 1)])], tile=SIZE)
        image, mask = draw_scene(["nut"], SIZE, np.random.default_rng(1))
        learner.prepare(image)
        assert learner.learn([Frame(image, [Mark("nut", mask == 1)])]).classes == ("ball", "nut")
    assert scores(model, scenes("ball", count=4, seed=1))["ball"] > LEAST_IOU


@pytest.mark.parametrize(
    ("name", "write"), [("mixture", write_segmentation), ("mixture-classes", write_classification)]
)
def test_the_next_step_of_a_format_1_model(name, write, tmp_path):
    with on_cuda(shutil.copytree(FORMAT1 / name, tmp_path / "model")) as learner:
        assert learner.learn(write(tmp_path / "step", ["cone"], 6, size_wh=(70, 56))).added == ("cone",)


def test_a_merge_and_forgetting(model, scenes, tmp_path):
    Learner(other := shutil.copytree(model, tmp_path / "other"), device="cpu").learn(scenes("nut", count=6))
    with on_cuda(model) as learner:
        assert learner.merge(other).added == ("nut",)
        assert learner.forget("crate").classes == ("ball", "nut")
    assert min(scores(model, scenes("ball", "nut", count=4, seed=1)).values()) > LEAST_IOU


def test_partly_marked_frames_in_fp16(model, scenes):
    drawn = [draw_scene(["nut", "ball"], SIZE, np.random.default_rng(seed)) for seed in range(4)]
    frames = [
        Frame(image, [Mark("nut", mask == 1), Mark("ball", mask == 2), Mark("nut", mask == 0, negative=True)], False)
        for image, mask in drawn
    ]
    with on_cuda(model, TURING) as learner:
        report = learner.learn(frames)
    assert (report.added, report.extended) == (("nut",), ("ball",)) and (HAS_GPU or "fp16" in report.device)
    assert scores(model, scenes("nut", count=4, seed=1))["nut"] > LEAST_IOU


@pytest.mark.skipif(not find_spec("transformers"), reason="outlining needs transformers")
def test_boxes_are_outlined(model, scenes):
    image, mask = draw_scene(["nut"], SIZE, np.random.default_rng(0))
    with on_cuda(model) as learner:
        assert learner.learn([Frame(image, [Mark("nut", box=bounding_box(mask == 1))])]).added == ("nut",)
    assert scores(model, scenes("nut", count=4, seed=1))["nut"] > LEAST_IOU


def test_a_classifiers_steps(photos, tmp_path):
    model = tmp_path / "model"
    with on_cuda(model) as learner:
        learner.learn(photos("ball", "crate", count=3), size=56)
        other = shutil.copytree(model, tmp_path / "other")
        learner.learn(photos("cone", count=3))
        Learner(other, device="cuda").learn(photos("nut", count=3))
        learner.merge(other)
        assert learner.forget("crate").classes == ("ball", "cone", "nut")
    assert min(scores(model, photos("ball", "cone", "nut", count=4, seed=1)).values()) >= 75


@pytest.mark.skipif(not find_spec("timm"), reason="needs timm")
@pytest.mark.parametrize(("method", "capability"), [("star", ORIN), ("star", TURING), ("praka", ORIN)])
def test_two_steps_of_a_method_that_trains_its_backbone(method, capability, tmp_path):
    folders = step_folder(tmp_path, method, ["ball", "crate"], 4), step_folder(tmp_path, method, ["cone"], 4)
    with nullcontext() if HAS_GPU else stand_in_cuda(capability):
        learner = Learner(tmp_path / "model", device="cuda")
        reports = [learner.learn(folder, epochs=1, options=OPTIONS, **FLAGS[method]) for folder in folders]
    assert reports[1].classes == ("ball", "crate", "cone") and reports[1].device.startswith("cuda:0")


@pytest.mark.skipif(HAS_GPU, reason="only the stand-in counts them")
@pytest.mark.parametrize("method", FLAGS)
def test_preparing_a_batch_never_waits_for_the_device(method, tmp_path):
    folder, waits = step_folder(tmp_path, method, ["ball", "crate"], 4), []
    for epochs in (1, 3):
        with stand_in_cuda() as log:
            Learner(tmp_path / f"{epochs}", device="cuda").learn(
                folder, epochs=epochs, options=OPTIONS, **FLAGS[method]
            )
        waits.append(log.waits)
    # What remains is once an epoch, or shows the losses twice a second.
    assert {line.partition(":")[0] for line in waits[1] - waits[0]} <= {"training/checkpoint.py", "training/loop.py"}
