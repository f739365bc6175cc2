"""`cil learn --dry-run` and `cil eval`, run without torch."""

import json

import numpy as np
import pytest
from PIL import Image
from readers_support import COLOURS, HELD_OUT, SCENE, noise, put, write_coco, write_plain, write_roboflow, zipped
from support import folder_bytes, run_cil, toy_step

from cil.runtime.answers.overlay import palette


def dry_run(folder, model, *flags):
    return run_cil("learn", "--new-classes", folder, "--model", model, "--dry-run", *flags, torch=False)


def test_the_summary(tmp_path):
    toy_step(tmp_path / "model", {"Dog": (255, 0, 0)})
    before = folder_bytes(tmp_path / "model")
    folder = write_roboflow(write_roboflow(tmp_path / "data"), HELD_OUT, "valid")
    summary = json.loads(dry_run(folder, tmp_path / "model", "--json").stdout)
    shares = [pytest.approx(100 * np.mean([picture.mask == value for picture in SCENE])) for value in (1, 2)]
    assert (summary["format"], summary["images"], summary["held_out_images"]) == ("Roboflow masks", 3, 1)
    assert summary["classes"] == [
        {"name": "cat", "known": False, "images": 2, "share": shares[0]},
        {"name": "dog", "known": True, "images": 2, "share": shares[1]},
    ]
    assert folder_bytes(tmp_path / "model") == before


def test_the_table_and_the_contact_sheet(tmp_path):
    folder = write_plain(tmp_path / "data", names=["[bold]cat", "dog", "emu"])
    result = dry_run(folder, tmp_path / "model", "--out", tmp_path / "look/sheet.png")
    assert "mask folder" in result.stdout and "[bold]cat" in result.stdout and "skipped: emu" in result.stderr
    assert not (tmp_path / "model").exists()
    sheet = np.asarray(Image.open(tmp_path / "look/sheet.png"))
    assert all((sheet == colour).all(axis=2).sum() > 500 for colour in palette(3)[1:])  # the outlines


def test_the_sheet_is_never_written_into_the_data(tmp_path):
    result = dry_run(write_plain(tmp_path / "data"), tmp_path / "model", "--out", tmp_path / "data/sheet.png")
    assert result.returncode == 2 and not (tmp_path / "data/sheet.png").exists()


def test_a_classification_folder_for_a_segmentation_model(tmp_path):
    toy_step(tmp_path / "model", {"dog": (255, 0, 0)})
    put(tmp_path / "data/cat/a.png", noise(0))
    result = dry_run(tmp_path / "data", tmp_path / "model")
    assert result.returncode == 2 and "is a classification folder" in result.stderr


def test_learn_refuses_a_bad_folder_before_it_needs_torch(tmp_path):
    toy_step(tmp_path / "model", {"dog": (255, 0, 0)})
    before = folder_bytes(tmp_path / "model")
    (write_plain(tmp_path / "data") / "masks/first.png").unlink()
    result = run_cil("learn", "--new-classes", tmp_path / "data", "--model", tmp_path / "model", torch=False)
    assert result.returncode == 2 and "first.png has no mask" in result.stderr and "Traceback" not in result.stderr
    assert folder_bytes(tmp_path / "model") == before


def test_eval_takes_a_zipped_export(tmp_path):
    toy_step(tmp_path / "model", {"dog": COLOURS[2].tolist(), "cat": COLOURS[1].tolist()}, size_wh=(64, 32))
    scene = [picture._replace(image=COLOURS[picture.mask]) for picture in SCENE]
    archive = zipped(write_coco(tmp_path / "data", scene))
    result = run_cil("eval", archive, "--model", tmp_path / "model", "--json", torch=False)
    assert json.loads(result.stdout)["iou"] == {"background": 100, "cat": 100, "dog": 100}


def test_a_flag_that_contradicts_the_model_is_refused_as_in_a_real_run(tmp_path):
    toy_step(tmp_path / "model", {"dog": (255, 0, 0)})
    result = dry_run(write_plain(tmp_path / "data"), tmp_path / "model", "--size", "224")
    assert result.returncode == 2 and "--size 224x224 contradicts" in result.stderr
