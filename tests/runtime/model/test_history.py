import json
import shutil

import numpy as np
import pytest
from support import BLUE, GREEN, RED, folder_bytes, run_cil, toy_step

from cil.runtime.answers.predictor import Predictor
from cil.runtime.errors import CilError, DamagedModel
from cil.runtime.model.folder import UNDO_STEPS, ModelFolder
from cil.runtime.model.history import rename, undo


@pytest.fixture
def folder(tmp_path):
    return toy_step(tmp_path / "model", {"red": RED, "green": GREEN}).folder


def test_undo_restores_the_whole_folder_byte_for_byte(folder):
    before = folder_bytes(folder.path)
    toy_step(folder.path, {"blue": BLUE})
    result = run_cil("undo", "--model", folder.path, "--json", torch=False)
    assert json.loads(result.stdout)["classes"] == ["red", "green"]
    assert folder_bytes(folder.path) == before
    with pytest.raises(CilError, match="first step"):
        undo(folder)


def test_undo_reaches_back_a_fixed_number_of_steps(folder):
    stores = [toy_step(folder.path, {f"grey {level}": (level,) * 3}).data for level in range(UNDO_STEPS + 2)]
    assert len(folder.objects()) == 2 + 2 * UNDO_STEPS
    assert [undo(folder).data for _ in range(UNDO_STEPS)] == stores[-2:0:-1]
    with pytest.raises(CilError, match="does not keep the step before"):
        undo(folder)


@pytest.mark.parametrize("part", ["store", "head"])
def test_undo_never_trades_a_working_step_for_a_damaged_one(folder, part):
    first = folder.load()
    toy_step(folder.path, {"blue": BLUE})
    (folder.objects_path / (first.hash if part == "store" else first.manifest.objects["head"])).write_bytes(b"rot")
    before = folder_bytes(folder.path)
    with pytest.raises(DamagedModel):
        undo(folder)
    assert folder_bytes(folder.path) == before


def test_rename_keeps_value_id_and_answers_and_can_be_undone(folder):
    before = folder.load()
    result = run_cil("rename", "RED", " [bold]Cafe\u0301 ", "--model", folder.path, torch=False)
    assert "[bold]Café, green" in result.stdout
    assert folder.load().manifest.classes[0].id == before.manifest.classes[0].id
    answer = Predictor(folder.path, engine="cpu").predict(np.full((8, 8, 3), RED, np.uint8))
    assert (answer.labels == 1).all() and answer.names[1] == "[bold]Café"
    assert undo(folder).data == before.data


def test_rename_may_change_case_alone_and_the_same_name_is_no_step(folder):
    changed = rename(folder, "red", "Red")
    assert changed.manifest.names[1] == "Red"
    assert rename(folder, "red", "Red").data == changed.data


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("rde", "rose", "no class 'rde'.*red"),
        ("red", "GREEN", "already has a class 'green'"),
        ("red", "Background", "without a class"),
        ("red", "_background_", "without a class"),
        ("red", "__ignore__", "without a class"),
        ("red", "(unused 7)", "without a class"),
        ("red", " ", "1 to 200"),
        ("red", "two\nlines", "line break"),
    ],
)
def test_a_refused_rename_changes_nothing(folder, old, new, cause):
    before = folder_bytes(folder.path)
    with pytest.raises(CilError, match=cause):
        rename(folder, old, new)
    assert folder_bytes(folder.path) == before


def test_any_run_of_spaces_in_a_name_is_one_space(folder):
    assert rename(folder, "red", "dark\u00a0 red").manifest.names[1] == "dark red"
    assert folder.load().manifest.require("DARK\u202fred").value == 1


def test_a_name_that_the_locale_cannot_show_is_escaped(folder):
    result = run_cil("rename", "red", "café", "--model", folder.path, torch=False, env={"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0 and "caf\\xe9" in result.stdout


def test_a_missing_model_is_not_created(tmp_path):
    with pytest.raises(CilError, match="holds no model"):
        undo(ModelFolder(tmp_path / "typo"))
    assert not (tmp_path / "typo").exists()


def test_a_folder_of_other_files_is_never_made_a_model(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(CilError, match="new or empty folder"):
        toy_step(tmp_path, {"red": RED})
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_objects_outlive_a_lost_store(folder, tmp_path):
    shutil.move(folder.store_path, tmp_path / "copy")
    before = folder_bytes(folder.path)
    with pytest.raises(DamagedModel, match="is missing"):
        toy_step(folder.path, {"blue": BLUE})
    assert folder_bytes(folder.path) == before
