import numpy as np
import onnxruntime
import pytest
import torch
from learner.training.tiny import FLAGS, learn, step_folder, tensors, weights
from support import folder_bytes, run_cil

from cil import CilError, Learner, Predictor
from cil.export.formats import export_step
from cil.learner.device import Device
from cil.learner.training import loop
from cil.learner.training.checkpoint import Checkpoint
from cil.learner.training.session import with_precision
from cil.runtime.model.folder import CHECKPOINT_NAME, STORE_NAME
from cil.runtime.vision.images import read_image
from cil.tools.audit.run import audit_path

each_method = pytest.mark.parametrize("method", FLAGS)


@each_method
def test_a_second_step_exports_audits_and_predicts_without_torch(start, method, tmp_path):
    model, folder = start(method)
    old = tensors(model)
    report = learn(model, folder, method)
    assert report.step == 2 and report.export_agreement >= 99.9 and audit_path(model).ok
    assert np.array_equal(tensors(model)["rows/centre"][:2], old["rows/centre"])  # never refreshed
    picture = next(folder.rglob("*.jpg" if method == "star" else "*.png"))
    export_step(model, "onnx", tmp_path / "model.onnx", None)
    (labels,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        ["labels"], {"image": read_image(picture)[None]}
    )
    assert np.array_equal(labels[0], Predictor(model).predict(picture).labels)
    served = run_cil("predict", picture, "--model", model, "--out", tmp_path / "out", torch=False)
    assert served.returncode == 0, served.stderr


def test_star_fixes_batch_norm_and_trains_convolutions_after_the_first_step(start):
    model, folder = start("star")
    before = weights(model)
    learn(model, folder, "star")
    after = weights(model)
    moved = {name for name in before if "heads" not in name and not np.array_equal(before[name], after[name])}
    assert moved == {name for name in before if before[name].ndim == 4}
    assert np.allclose(after["heads.0.weight"][:2], before["heads.0.weight"], atol=1e-5)


def test_a_short_run_does_not_keep_the_initial_batch_norm_statistics(tmp_path):
    learn(tmp_path / "model", step_folder(tmp_path, "star", ["ball"], 4), "star", options={"lr": 0})
    variances = weights(tmp_path / "model")["backbone.bn1.running_var"]
    assert np.abs(variances - 1).max() > 0.1  # one update at a momentum of 0.01 would leave them near 1


SWITCHES = {
    "star": [
        *("mbce=off", "statistics=off", "replay=off", "repetition=off", "ocfm=off", "sad=off", "setting=disjoint"),
        *("ocfm_region=image", "sad_distance=mean"),
    ],
    "praka": [
        *("rotation=off", "replay=gaussian", "replay=oversample", "replay=off", "extrapolation=off"),
        *("aggregation=off", "logit_distillation=off", "feature_distillation=off", "threshold=0.3"),
    ],
}


@each_method
def test_each_switch_changes_what_is_learned(start, method):
    results = set()
    for number, switch in enumerate(["", *SWITCHES[method]]):
        model, folder = start(method, f"model{number}")
        learn(model, folder, method, options=dict(text.split("=") for text in switch.split()))
        results.add(b"".join(array.tobytes() for _, array in sorted(weights(model).items())))
    assert len(results) == 1 + len(SWITCHES[method])


def test_without_aggregation_the_upright_outputs_answer(start):
    model, folder = start("praka")
    learn(model, folder, "praka", options={"aggregation": "off"})
    assert np.array_equal(weights(model)["plain.weight"], weights(model)["rotated.weight"][::4])


def interrupt(monkeypatch, model, folder, method):
    save = Checkpoint.save

    def save_and_stop(checkpoint, epochs_done):
        save(checkpoint, epochs_done)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        learn(model, folder, method, epochs=2)


@each_method
def test_an_interrupted_step_resumes_to_the_same_bytes_with_any_workers(start, method, monkeypatch):
    (whole, folder), (resumed, _) = start(method, "whole"), start(method, "resumed")
    learn(whole, folder, method, epochs=2)
    interrupt(monkeypatch, resumed, folder, method)
    audit = audit_path(resumed)  # it accepts only weights and optimiser state in a checkpoint
    assert audit.ok and CHECKPOINT_NAME in [entry.path for entry in audit.files]
    report = learn(resumed, folder, method, epochs=2, options={"workers": 1})
    assert "Resumed after epoch 1 of 2." in report.notes
    assert folder_bytes(resumed) == folder_bytes(whole)


@pytest.mark.parametrize(("seed", "cause"), [(0, "was damaged"), (1, "other images, flags or model")])
def test_a_checkpoint_that_does_not_fit_is_not_used(start, monkeypatch, seed, cause):
    model, folder = start("star")
    interrupt(monkeypatch, model, folder, "star")
    if cause == "was damaged":
        (model / CHECKPOINT_NAME).write_bytes((model / CHECKPOINT_NAME).read_bytes()[:-4] + b"1234")
    assert cause in " ".join(learn(model, folder, "star", epochs=2, seed=seed).notes)


@each_method
def test_mixed_precision(start, method):
    (plain, folder), (mixed, _) = start(method, "plain"), start(method, "mixed")
    assert learn(plain, folder, method).device == "cpu (fp32)"
    assert learn(mixed, folder, method, options={"precision": "bf16"}).device == "cpu (bf16)"
    assert 0 < np.abs(tensors(mixed)["rows/centre"] - tensors(plain)["rows/centre"]).mean() < 0.1


@each_method
def test_the_precision_option_overrules_the_device(start, method):
    computed = set()

    def watch(module, inputs, output):
        if isinstance(module, torch.nn.Conv2d) and torch.is_grad_enabled():
            computed.add(output.dtype)

    for precision, dtype in (("fp32", torch.float32), ("fp16", torch.float16)):
        with torch.nn.modules.module.register_module_forward_hook(watch):
            report = learn(*start(method, precision), method, options={"precision": precision})
        assert computed == {dtype} and report.device == f"cpu ({precision})"
        computed.clear()


def test_bf16_is_refused_on_a_gpu_without_it():
    with pytest.raises(CilError, match="has no bf16"):
        with_precision(Device(torch.device("cuda", 0), torch.float16), "bf16")


def test_running_out_of_gpu_memory_names_the_flag(start, monkeypatch):
    def exhaust(*arguments):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(loop._Objective, "forward", exhaust)
    with pytest.raises(CilError, match=r"out of memory with 4 images a batch.*--set batch=2"):
        learn(*start("star"), "star")


@pytest.mark.parametrize(
    ("method", "flags", "message"),
    [
        ("star", {"options": {"ocmf": "off"}}, "no option 'ocmf'"),
        ("star", {"options": {"sad": "maybe"}}, "on or off"),
        ("star", {"options": {"lr": "nan"}}, "a number from 0"),
        ("star", {"options": {"batch": 1}}, "a whole number from 2"),
        ("star", {"options": {"lr": 1e6}, "epochs": 4}, "diverged"),
        ("star", {"budget": 2000}, "Give --budget"),
        ("praka", {"options": {"replay": "images"}}, "one of: .*reminiscence"),
    ],
)
def test_a_refused_step_leaves_the_model(start, method, flags, message):
    model, folder = start(method)
    before = (model / STORE_NAME).read_bytes()
    with pytest.raises(CilError, match=message):
        learn(model, folder, method, **flags)
    assert (model / STORE_NAME).read_bytes() == before


@each_method
def test_finite_weights_whose_features_overflow_are_divergence(start, method, monkeypatch):
    def inflate(network, *arguments):
        for weight in network.eval().backbone.parameters():
            weight.data *= 1e10

    monkeypatch.setattr(f"cil.learner.{method}.method.train", inflate)
    with pytest.raises(CilError, match=r"diverged.*--set lr="):
        learn(*start(method), method)


@each_method
def test_a_known_class_is_refused(start, method, tmp_path):
    with pytest.raises(CilError, match="'ball', which the model already has"):
        learn(start(method)[0], step_folder(tmp_path, method, ["ball", "tile"], 2), method)


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        ("star", {"method": "praka"}, "classification only"),
        ("praka", {"method": "star"}, "segmentation only"),
        ("star", {"method": "star-m"}, "no method 'star-m'"),
        ("star", {"method": "star", "backbone": "dinov2-small"}, "resnet101, resnet50, resnet18"),
        ("praka", {"method": "praka", "preset": "voc"}, "cifar100, tinyimagenet, imagenet"),
    ],
)
def test_a_refused_first_step_makes_no_model(first_steps, tmp_path, data, flags, message):
    with pytest.raises(CilError, match=message):
        Learner(tmp_path / "model").learn(first_steps[data][1], **flags)
    assert not (tmp_path / "model" / STORE_NAME).exists()


@each_method
def test_one_image_of_one_class_is_a_step(method, tmp_path):
    for name in ("ball", "cone"):
        learn(tmp_path / "model", step_folder(tmp_path, method, [name], 1), method)
    assert Predictor(tmp_path / "model").names[1:] == ("ball", "cone")
