import io
import json
import shutil

import pytest
from PIL import Image
from support import BLUE, GREEN, RED, folder_bytes, toy_step
from typer.testing import CliRunner

from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder, Snapshot, sha256
from cil.runtime.model.history import rename
from cil.runtime.model.pack import install, write_pack
from cil.runtime.model.store import Store
from cil.tools.audit.run import audit_path
from cil.tools.cli import app


def cil(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize("name", ["Thumbs.db", "desktop.ini", ".DS_Store"])
def test_a_new_folder_may_hold_what_a_file_manager_left(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert toy_step(tmp_path, {"red": RED}).manifest.names == ("background", "red")
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("path", ["link", "link/model"])
def test_a_dangling_link_is_named_as_the_cause(tmp_path, path):
    (tmp_path / "link").symlink_to("unplugged")
    for use in (lambda: ModelFolder(tmp_path / path).load(), lambda: toy_step(tmp_path / path, {"red": RED})):
        with pytest.raises(CilError, match="link is a link to unplugged, which does not exist"):
            use()


def test_an_install_that_mends_an_object_says_so(tmp_path):
    step = toy_step(model := tmp_path / "model", {"red": RED})
    write_pack(step, pack := tmp_path / "a.cilpack")
    before, head = folder_bytes(model), step.folder.objects_path / step.manifest.objects["head"]
    head.unlink()
    assert cil("install", pack, "--model", model).startswith("Repaired")
    head.write_bytes(b"rot")
    assert {"changed": True, "repaired": True}.items() <= json.loads(
        cil("install", pack, "--model", model, "--json")
    ).items()
    assert cil("install", pack, "--model", model).startswith("Already installed")
    assert folder_bytes(model) == before


def test_a_sweep_spares_what_cil_did_not_write(tmp_path):
    folder = toy_step(tmp_path, {"red": RED}).folder
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "PNG")
    photo, notes = file.getvalue(), b"my notes"
    mine = {".cil-tmp-a.png": photo, ".cil-tmp-" + "a" * 16: photo, "objects/.cil-tmp-notes": notes}
    mine |= {f"objects/{name}": data for data in (photo, notes) for name in (sha256(data), sha256(data[1:]))}
    for name, data in {**mine, ".cil-tmp-" + "b" * 16: b"half a store"}.items():
        (tmp_path / name).write_bytes(data)
    rename(folder, "red", "rose")
    assert all((tmp_path / name).read_bytes() == data for name, data in mine.items())
    assert [problem.kind for problem in audit_path(tmp_path).problems] == ["foreign"] * len(mine)


def test_a_pack_that_is_made_while_a_step_commits_restores(tmp_path, monkeypatch):
    """The worst moment: after the store is read, a commit deletes an object that it names."""
    model, read = toy_step(tmp_path / "model", {"red": RED}).folder, Snapshot.read
    newer = toy_step(shutil.copytree(model.path, tmp_path / "newer"), {"green": GREEN, "blue": BLUE})

    def commit_then_read(snapshot, role):
        monkeypatch.undo()
        with model.writing() as writer:
            writer.commit(Store(newer.manifest, newer.tensors), {"head": newer.read("head")}, keep_history=False)
        return read(snapshot, role)

    monkeypatch.setattr(Snapshot, "read", commit_then_read)
    cil("pack", "--model", model.path, "--out", tmp_path / "backup.cilpack")
    restored, _ = install(tmp_path / "backup.cilpack", ModelFolder(tmp_path / "restored"))
    assert restored.data == model.load().data and audit_path(restored.folder.path).ok
