import json
import os
import pty
import shutil
import subprocess

import numpy as np
import pytest
from msgspec.structs import replace
from support import BLUE, GREEN, RED, cil_command, folder_bytes, run_cil, toy_step

from cil.runtime.errors import CilError, DamagedModel
from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.history import set_min_score, undo
from cil.runtime.model.manifest import StepRecord
from cil.runtime.model.pack import install, read_pack, write_pack
from cil.runtime.model.store import Store


@pytest.fixture
def sender(tmp_path):
    return toy_step(tmp_path / "sender", {"red": RED}).folder


@pytest.fixture
def receiver(sender, tmp_path):
    return ModelFolder(shutil.copytree(sender.path, tmp_path / "receiver"))


def packed(folder, **options):
    write_pack(folder.load(), path := folder.path.parent / "step.cilpack", **options)
    return path


def test_the_commands_carry_a_step_without_torch(sender, receiver, tmp_path):
    step = toy_step(sender.path, {"green": GREEN})
    report = json.loads(
        run_cil("pack", "--model", sender.path, "--no-backbone", "--json", torch=False, cwd=tmp_path).stdout
    )
    assert report["bytes"] == 40 + len(step.data) + len(step.read("head"))
    for changed in (True, False):
        result = run_cil("install", tmp_path / "step2.cilpack", "--model", receiver.path, "--json", torch=False)
        assert json.loads(result.stdout)["changed"] is changed
    assert folder_bytes(receiver.path) == folder_bytes(sender.path)


def test_a_whole_pack_starts_a_new_folder(sender, tmp_path):
    step = toy_step(sender.path, {"green": GREEN})
    installed, _ = install(packed(sender), ModelFolder(tmp_path / "new"))
    assert (installed.data, installed.read("backbone")) == (step.data, step.read("backbone"))


def test_a_pack_without_its_backbone_needs_a_receiver_that_has_it(sender, tmp_path):
    with pytest.raises(CilError, match="without --no-backbone"):
        install(packed(sender, backbone=False), ModelFolder(tmp_path / "new"))
    assert not (tmp_path / "new").exists()


def test_after_skipped_steps_undo_returns_to_what_the_receiver_had(sender, receiver):
    before = receiver.load().data
    toy_step(sender.path, {"green": GREEN})
    toy_step(sender.path, {"blue": BLUE})
    assert install(packed(sender), receiver)[0].hash == sender.load().hash
    assert install(packed(sender), receiver)[1] == "none"
    assert undo(receiver).data == before


def test_a_forget_erases_the_receivers_history_too(sender, receiver):
    old, step = receiver.load(), toy_step(sender.path, {"green": GREEN})
    with sender.writing() as writer:
        writer.commit(Store(step.manifest.with_step(StepRecord(kind="forget")), step.tensors), {}, keep_history=False)
    toy_step(sender.path, {"blue": BLUE})
    install(packed(sender), receiver)
    assert len(receiver.objects()) == 2 and old.data not in folder_bytes(receiver.path).values()


@pytest.mark.parametrize("cause", ["another model", "already at step 2", "a step of its own"])
def test_a_pack_that_would_lose_classes_needs_force_and_can_be_undone(sender, receiver, cause):
    if cause == "another model":
        shutil.rmtree(receiver.path)
    if cause == "a step of its own":
        toy_step(sender.path, {"green": GREEN})
    toy_step(receiver.path, {"blue": BLUE})
    before, step = folder_bytes(receiver.path), receiver.load()
    with pytest.raises(CilError, match=cause):
        install(packed(sender), receiver)
    assert folder_bytes(receiver.path) == before
    assert install(packed(sender), receiver, force=True)[0].manifest.names == sender.load().manifest.names
    assert undo(receiver).data == step.data and receiver.load().read("head")


def merged_into(ours, theirs):
    """What a merge logs, on a model that has the other's class."""
    before, step = ours.load(), toy_step(ours.path, {"blue": BLUE})
    record = StepRecord(kind="merge", merged=(theirs.load().manifest.steps[1].digest,))
    manifest = replace(step.manifest, steps=before.manifest.steps).with_step(record)
    with ours.writing() as writer:
        return writer.commit(Store(manifest, step.tensors), {})


@pytest.mark.parametrize("later", [None, "a step of its own", "renamed or adjusted here"])
def test_a_merged_pack_installs_where_it_loses_nothing(sender, receiver, later):
    toy_step(sender.path, {"green": GREEN})
    toy_step(receiver.path, {"blue": BLUE})
    merged = merged_into(sender, receiver)
    if later is None:
        assert install(packed(sender), receiver)[0].hash == merged.hash
        return
    toy_step(receiver.path, {"grey": (9, 9, 9)}) if "step" in later else set_min_score(receiver, "blue", 0.5)
    with pytest.raises(CilError, match=later):
        install(packed(sender), receiver)


def test_the_same_step_of_another_day_takes_the_packs_identity(sender, receiver, monkeypatch):
    toy_step(receiver.path, {"green": GREEN})
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1800000000")
    step = toy_step(sender.path, {"green": GREEN})
    assert receiver.load().hash != step.hash == install(packed(sender), receiver)[0].hash


@pytest.mark.parametrize(("flags", "typed"), [([], None), (["--yes"], "n"), ([], "y"), ([], "n")])
def test_a_prototype_of_one_image_is_asked_about_on_a_terminal_and_told_to_a_script(sender, tmp_path, flags, typed):
    step = sender.load()
    with sender.writing() as writer:
        writer.commit(Store(step.manifest, step.tensors | {"rows/images": np.uint32([10, 1])}), {})
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{typed}\n".encode())
    command = cil_command("pack", "--model", sender.path, "--out", tmp_path / "a.cilpack", *flags, torch=False)
    result = subprocess.run(command, stdin=terminal if typed else subprocess.DEVNULL, capture_output=True, text=True)
    os.close(keyboard), os.close(terminal)
    agreed = typed != "n" or bool(flags)
    assert (result.returncode, (tmp_path / "a.cilpack").exists()) == (0 if agreed else 2, agreed)
    assert ("'red' has only one image" in result.stderr) == (not flags)


def test_install_mends_a_damaged_model(sender, receiver):
    for path in (receiver.store_path, *receiver.objects()):
        path.write_bytes(b"rot")
    with pytest.raises(DamagedModel, match="--force"):
        install(packed(sender), receiver)
    install(packed(sender), receiver, force=True)
    assert folder_bytes(receiver.path) == folder_bytes(sender.path)


def test_a_flip_in_any_byte_of_a_pack_is_refused(sender):
    path = packed(sender)
    data = path.read_bytes()
    for at in range(len(data)):
        with path.open("r+b") as file:
            file.write(data[:at] + bytes([data[at] ^ 1 << at % 8]))
        with pytest.raises(DamagedModel):
            read_pack(path)


def test_pack_overwrites_only_a_pack_and_stays_out_of_the_model(sender, tmp_path):
    (tmp_path / "notes").write_text("mine")
    for out, cause in {tmp_path / "notes": "left alone", sender.path / "a.cilpack": "inside the model"}.items():
        with pytest.raises(CilError, match=cause):
            write_pack(sender.load(), out)
    assert (tmp_path / "notes").read_text() == "mine"
