"""Every file that `cil learn` writes, as the kernel sees it, so that native code and child processes count too."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import cil_command, folder_bytes

from cil.runtime.model.folder import CHECKPOINT_NAME
from cil.tools.audit.run import audit_path, remove_leftovers

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")

SIDE = 28  # the model's size too, so that resizing leaves the pixels as they are
RUN = 14  # pixels in a row of a patch
TRAINING = ["--backbone", "resnet18", "--epochs", "1", "--set", "batch=4", "--set", "pretrained=off"]
RENAMES = "?rename,?renameat,renameat2"
# Bytes reach a file by a write, or through a mapping, for which the file must first be given a size.
WRITES = "write,writev,pwrite64,pwritev,pwritev2,sendfile,copy_file_range,splice,ftruncate,fallocate"
PROBE = '"blat"'  # what Python writes to find a usable temporary folder


def write_noise(folder, task):
    """Returns byte strings that no file can hold by chance: names, encoded images, and pixels in each usual layout."""
    rng, traces = np.random.default_rng(0), [b"holiday"]
    for number in range(4):
        pixels = rng.integers(0, 256, (SIDE, SIDE, 3), np.uint8)
        path = folder / ("images" if task == "segmentation" else "ab"[number % 2]) / f"holiday{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
        if task == "segmentation":
            (folder / "masks").mkdir(exist_ok=True)
            Image.fromarray(np.repeat(np.uint8([[0, 1]] * SIDE), RUN, axis=1)).save(folder / "masks" / path.name)
            (folder / "classes.txt").write_text("background\nnoise\n")
        row, red = pixels[RUN, :RUN], pixels[RUN, :RUN, 0]
        forms = (row, row[:, ::-1], red, red.astype(np.float32), red.astype(np.float32) / 255)
        traces += [path.read_bytes()[100:132], *(form.tobytes() for form in forms)]
    return traces


def holds_any(data, traces):
    return any(trace in data for trace in traces)


def traced_learn(work, *flags, kill_at_rename=None):
    """Every file that was given any bytes, by its last name."""
    log, inject = work / "trace", [f"--inject={RENAMES}:signal=KILL:when={kill_at_rename}"] if kill_at_rename else []
    learn = cil_command("learn", "--new-classes", work / "data", "--model", work / "model", "--size", SIDE, *flags)
    result = subprocess.run(
        ["strace", "-f", "-y", "-o", log, f"--trace={WRITES},{RENAMES}", *inject, *learn, "--device", "cpu"],
        env={name: os.environ[name] for name in os.environ if "TELEMETRY" not in name}
        | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == (-9 if kill_at_rename else 0), result.stderr
    return written_files(log)


def written_files(log):
    written = set()
    for line in log.read_text().splitlines():
        if re.match(r"\d+ +rename", line):
            source, target = map(Path, re.findall(r'"(.*?)"', line))
            if source.exists():  # the kill came first
                continue
            written = written - {source} | {target}
        elif PROBE not in line:
            written |= set(map(Path, re.findall(r"[( ]\d+<(/.*?)>", line)))
    return written - {Path(os.devnull)}


@pytest.mark.parametrize(
    ("task", "flags", "kill_at_rename"),
    [
        ("segmentation", [], None),
        ("classification", [], 4),  # the history, the backbone and the head are in place, and the store is about to be
        ("segmentation", ["--method", "star", *TRAINING], 2),  # the checkpoint is in place
        ("classification", ["--method", "praka", *TRAINING], 6),  # as are the history and all three objects
    ],
    ids=["mixture", "mixture killed", "star killed", "praka killed"],
)
def test_learn_writes_no_image_data(tmp_path, task, flags, kill_at_rename):
    traces, model = write_noise(tmp_path / "data", task), tmp_path / "model"
    written = traced_learn(tmp_path, *flags, kill_at_rename=kill_at_rename)
    kept = {model / name: data for name, data in folder_bytes(model).items()}
    # Nothing was written and then deleted, so the files that are here are all the bytes that reached a disk.
    # A first step's history alone goes with the commit, and the killed cases hold it.
    assert written == {path for path, data in kept.items() if data} | ({model / "cil-history.json"} & written)
    assert not [path for path, data in kept.items() if holds_any(data, traces)]
    report = audit_path(model)
    assert {problem.kind for problem in report.problems} == ({"missing", "leftover"} if kill_at_rename else set())
    remove_leftovers(model)
    if flags:
        assert [entry.role for entry in audit_path(model).files] == ["lock", "checkpoint"]
        with (model / CHECKPOINT_NAME).open("r+b") as checkpoint:
            checkpoint.seek(-4, os.SEEK_END)
            checkpoint.write(b"flip")
        assert "damaged checkpoint" in audit_path(model).problems[-1].message


def test_the_search_finds_image_data_where_it_is(tmp_path):
    traces = write_noise(tmp_path, "classification")
    path = tmp_path / "a" / "holiday0.png"
    pixels = np.asarray(Image.open(path))
    planes = pixels.transpose(2, 0, 1)
    for data in (path.read_bytes(), pixels.tobytes(), planes.tobytes(), (planes / np.float32(255)).tobytes()):
        assert holds_any(data, traces)
