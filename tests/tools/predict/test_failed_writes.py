"""Every command that writes, against the kernel's own refusals. tests/durability covers undo, rename and install."""

import errno
import os
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from runtime.video.clips import encode
from support import RED, cil_command, folder_bytes, toy_step

from cil import Learner
from cil.runtime.files import write_together
from cil.runtime.model.folder import ModelFolder
from cil.tools.scenes import write_classification, write_segmentation

BEFORE_THE_WRITE = ("Checking", "Scoring", "note: The folder has no labels")
SMALL_CLASSIFIER = Path(__file__).parents[2] / "compatibility/format1/mixture-classes"


@contextmanager
def file_size_limit(size):
    before, writes_no_bytecode = resource.getrlimit(resource.RLIMIT_FSIZE), sys.dont_write_bytecode
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        sys.dont_write_bytecode = writes_no_bytecode


@pytest.fixture
def inputs(cil, model):
    noise = np.random.default_rng(0).integers(0, 256, (40, 48, 64, 3), np.uint8)
    Image.fromarray(noise[0]).save("a.png")
    encode(Path("clip.mp4"), noise)
    write_segmentation(Path("step"), ["ball"], 2, size_wh=(64, 48))
    Path("step/classes.txt").write_text("background\nred")
    toy_step("classifier", {"red": RED}, task="classification")


@pytest.mark.parametrize(
    ("arguments", "limit", "named"),
    [
        ("predict a.png --out new/out --overlay", 100, "new/out/a.png"),
        ("predict a.png --out new/out", 0, "new/out/classes.txt"),
        ("predict clip.mp4 --out new/out --model classifier", 300, "new/out/predictions.csv"),
        ("predict clip.mp4 --out new/out --model classifier --overlay", 5000, "new/out/overlays/clip.mp4"),
        ("predict a.png --out new/out --objects", 100, "new/out/a.png"),
        ("eval step --html new/a.html", 100, "new/a.html"),
        ("export --out new/a.onnx", 100, "new/a.onnx"),
        ("export --format triton --out new/models", 100, "new/models/cil/1/model.onnx"),
        ("pack --out new/a.cilpack", 100, "new/a.cilpack"),
        ("audit --html new/a.html", 100, "new/a.html"),
        ("learn --new-classes step --dry-run --out sheet.png", 100, "sheet.png"),
    ],
)
def test_a_failed_write_names_its_file_and_leaves_old_and_new_places_as_they_were(cil, inputs, arguments, limit, named):
    for _ in ("nothing is there", "an earlier output is there"):
        before = folder_bytes(Path()), sorted(Path().rglob("*"))
        with file_size_limit(limit):
            result = cil(*arguments.split())
        assert (result.status, result.out) == (2, "")
        *earlier, error = result.err.splitlines()
        assert f"{named}: File too large" in error and all(line.startswith(BEFORE_THE_WRITE) for line in earlier)
        assert (folder_bytes(Path()), sorted(Path().rglob("*"))) == before
        assert cil(*arguments.split()).status == 0


@pytest.mark.parametrize(
    "arguments",
    [
        "learn --new-classes cones",
        "merge other",
        "forget nut",
        "adjust nut --sensitivity 1",
        "adjust red --not-countable --model model",
    ],
)
def test_a_step_that_cannot_be_written_leaves_the_model_as_it_was(cil, model, monkeypatch, arguments):
    monkeypatch.setenv("CIL_MODEL", str(shutil.copytree(SMALL_CLASSIFIER, "ours")))
    cones = write_classification(Path("cones"), ["cone"], 3, size_wh=(70, 56))
    if "merge" in arguments:
        Learner(shutil.copytree(SMALL_CLASSIFIER, "other")).learn(cones)
    before = folder_bytes(Path())
    with file_size_limit(500):
        result = cil(*arguments.split())
    assert (result.status, result.out) == (2, "")
    assert "File too large" in result.err and "The model is unchanged" in result.err
    assert folder_bytes(Path()) == before
    assert cil(*arguments.split()).status == 0


def test_the_masks_that_were_finished_before_a_video_failed_are_whole(cil, inputs):
    with file_size_limit(5000):
        result = cil("predict", "clip.mp4", "--out", "out", "--overlay")
    assert result.status == 2 and "out/overlays/clip.mp4" in result.err
    left = list(Path("out").iterdir())
    assert left and all(np.asarray(Image.open(mask)).shape == (48, 64) for mask in left)


def test_files_that_belong_together_are_replaced_together_or_not_at_all(tmp_path):
    write_together({tmp_path / "a": b"old", tmp_path / "b": b"old"})
    with file_size_limit(10), pytest.raises(OSError, match="File too large"):
        write_together({tmp_path / "a": b"new", tmp_path / "b": b"new" * 10})
    assert set(folder_bytes(tmp_path).values()) == {b"old"}


def test_an_output_that_is_no_ordinary_file_is_left_alone(cil, inputs):
    os.mkfifo("a.onnx")
    result = cil("export", "--out", "a.onnx")
    assert result.status == 2 and "not an ordinary file" in result.err and Path("a.onnx").is_fifo()


def test_a_full_disk_that_a_library_meets_gets_one_line_too(cil, model, monkeypatch):
    def load(self):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(ModelFolder, "load", load)
    result = cil("undo")
    assert (result.status, result.err.count("\n")) == (2, 1) and "Free some space" in result.err


def test_a_size_limit_leaves_no_half_compiled_module(cil, tmp_path, monkeypatch):
    Path("imported_late.py").write_text(f"TEXT = {'x' * 500!r}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr("cil.tools.cli.app", lambda prog_name: sys.exit(not import_module("imported_late")))
    with file_size_limit(100):
        assert cil().status == 0
    del sys.modules["imported_late"]
    assert len(import_module("imported_late").TEXT) == 500


def run_into(stdout, *arguments, stderr=subprocess.PIPE, **options):
    return subprocess.run(cil_command(*arguments), stdout=stdout, stderr=stderr, text=True, **options)


def test_a_report_that_does_not_fit_leaves_no_half_document(model, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}  # for what is imported before the command starts
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as file:
        result = run_into(file, "audit", "--json", "--model", model, preexec_fn=limit, env=environment)
    assert (result.returncode, result.stderr.count("\n"), log.read_text()) == (2, 1, "earlier\n")
    assert "standard output: File too large" in result.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_lost_report_says_that_the_change_stands_and_the_status_survives_a_full_log(model):
    with Path("/dev/full").open("w") as full:
        result = run_into(full, "rename", "red", "rose", "--model", model)
        assert run_into(full, "audit", "--model", model, stderr=full).returncode == 2
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "No space left on device" in result.stderr and "stands" in result.stderr
    assert ModelFolder(model).load().manifest.find("rose")
