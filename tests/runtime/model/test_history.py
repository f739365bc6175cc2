import json
import shutil
from datetime import date

import numpy as np
import pytest
from support import BLUE, GREEN, RED, folder_bytes, run_cil, toy_step
from typer.testing import CliRunner

from cil.runtime.answers.predictor import Predictor
from cil.runtime.errors import CilError, DamagedModel
from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.history import choices, redo, rename, set_min_score, start_again, undo
from cil.runtime.model.timeline import SINGLE_CHANGES, UNDO_STEPS
from cil.tools.audit.run import audit_path, remove_leftovers
from cil.tools.cli import app


@pytest.fixture
def folder(tmp_path):
    return toy_step(tmp_path / "model", {"red": RED, "green": GREEN}).folder


def test_undo_and_redo_restore_each_step_byte_for_byte_and_name_it(folder):
    first, second = folder.load(), toy_step(folder.path, {"blue": BLUE})
    before = folder_bytes(folder.path)
    result = json.loads(run_cil("undo", "--model", folder.path, "--json", torch=False).stdout)
    assert (result["classes"], result["change"]) == (["red", "green"], "learning blue")
    assert folder.load().data == first.data and choices(folder) == ("learning red, green", "learning blue")
    assert undo(folder) is None and folder.is_empty() and audit_path(folder.path).ok
    with pytest.raises(CilError, match="was emptied"):
        undo(folder)
    assert [redo(folder).data, redo(folder).data] == [first.data, second.data]
    assert folder_bytes(folder.path) == before
    with pytest.raises(CilError, match="nothing to redo"):
        redo(folder)


def test_a_commit_discards_what_was_undone_and_an_empty_model_takes_new_settings(folder, tmp_path):
    undo(folder)
    for path in (folder.path, tmp_path / "fresh"):
        toy_step(path, {"blue": BLUE}, task="classification")
    assert folder_bytes(folder.path) == folder_bytes(tmp_path / "fresh")


def test_starting_again_can_be_undone_even_after_a_new_step(folder):
    old = toy_step(folder.path, {"blue": BLUE})
    start_again(folder)
    assert folder.is_empty() and choices(folder) == ("starting again", None)
    assert toy_step(folder.path, {"blue": BLUE}).manifest.names == ("background", "blue")
    assert undo(folder) is None and undo(folder).data == old.data and audit_path(folder.path).ok


def test_renames_and_adjustments_do_not_use_up_the_undo_depth(folder):
    first = folder.load()
    toy_step(folder.path, {"blue": BLUE})
    for number in range(1, SINGLE_CHANGES + 3):
        set_min_score(folder, "red", number / 100)
    assert choices(folder).undo == "changing the least score of red from 0.31 to 0.32"
    for _ in range(SINGLE_CHANGES):
        undo(folder)
    assert choices(folder).undo == "steps 2 to 4 (learning blue, adjusting red)"
    assert undo(folder).data == first.data


def test_a_damaged_history_costs_nothing_until_the_next_commit(folder):
    toy_step(folder.path, {"blue": BLUE})
    folder.history_path.write_bytes(b"rot")
    before = folder_bytes(folder.path)
    with pytest.raises(DamagedModel, match="current step does not need it"):
        undo(folder)
    remove_leftovers(folder.path)
    assert folder_bytes(folder.path) == before
    rename(folder, "red", "rose")
    assert audit_path(folder.path).ok and undo(folder).manifest.names[1] == "red"


def test_the_log_gives_each_step_its_date_and_comment(folder, monkeypatch):
    monkeypatch.delenv("SOURCE_DATE_EPOCH")
    days = {str(date.today())}
    CliRunner().invoke(app, ["rename", "red", "rose", "--comment", " as the\n[b]buyer says", "--model", folder.path])
    log = json.loads(CliRunner().invoke(app, ["log", "--json", "--model", folder.path]).stdout)
    assert log["steps"][0]["date"] == "2023-11-14" and log["steps"][1]["date"] in days | {str(date.today())}
    assert (log["steps"][1]["comment"], log["undo"]) == ("as the [b]buyer says", "renaming red to rose")
    assert folder.load().manifest.classes[0].former_names == ("red",)
    for comment in ("x" * 501, "\x1b[2J"):
        with pytest.raises(CilError, match="comment"):
            rename(folder, "rose", "red", comment=comment)


@pytest.mark.parametrize("score", [-0.1, 50, float("nan")])
def test_a_score_threshold_lies_between_0_and_1(folder, score):
    with pytest.raises(CilError, match="from 0 to 1"):
        set_min_score(folder, "red", score)


def test_undo_reaches_back_a_fixed_number_of_steps(folder):
    stores = [toy_step(folder.path, {f"grey {level}": (level,) * 3}).data for level in range(UNDO_STEPS + 2)]
    assert len(folder.objects()) == 2 + 2 * UNDO_STEPS
    assert [undo(folder).data for _ in range(UNDO_STEPS)] == stores[-2:0:-1]
    with pytest.raises(CilError, match=r"does not keep the step before.*at most 10"):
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


@pytest.mark.parametrize("steps", [1, 2])
def test_objects_outlive_a_lost_store(folder, tmp_path, steps):
    if steps == 2:
        rename(folder, "red", "rose")
    shutil.move(folder.store_path, tmp_path / "copy")
    before = folder_bytes(folder.path)
    with pytest.raises(DamagedModel, match="is missing"):
        toy_step(folder.path, {"blue": BLUE})
    assert folder_bytes(folder.path) == before
