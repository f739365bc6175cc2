import hashlib
import io
import json
import os

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from support import BLUE, GREEN, RED, folder_bytes, run_cil, toy_step

from cil.runtime.engines.cache import cached
from cil.runtime.model.history import rename
from cil.runtime.model.pack import write_pack
from cil.runtime.model.store import Store, encode_store
from cil.tools.audit.page import render_page
from cil.tools.audit.run import audit_path, remove_leftovers


@pytest.fixture
def step(tmp_path):
    toy_step(tmp_path / "model", {"red": RED, "green": GREEN})
    return toy_step(tmp_path / "model", {"blue": BLUE})


@pytest.fixture
def model(step):
    return step.folder.path


def photo():
    Image.new("RGB", (16, 16), RED).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-5] ^= 1
    path.write_bytes(data)


def only_problem(path, **options):
    report = audit_path(path, **options)
    assert not report.ok and len(report.problems) == 1
    return report.problems[0]


def test_every_byte_is_accounted_for_without_torch(step, model):
    before = folder_bytes(model)
    result = run_cil("audit", "--model", model, "--json", torch=False)
    report = json.loads(result.stdout)
    assert result.returncode == 0 and folder_bytes(model) == before
    assert {item["path"]: item["bytes"] for item in report["files"]} == {str(p): len(b) for p, b in before.items()}
    # A row is a value (2), images (4), a count (4), a centre (3) and a scale (4).
    assert [(item["name"], item["bytes"]) for item in report["classes"]] == [("red", 17), ("green", 17), ("blue", 17)]
    tensor_bytes = len(step.data) - report["header_bytes"]
    assert 3 * 17 + report["background_bytes"] + report["shared_bytes"] == tensor_bytes
    assert sum(item["bytes"] for item in report["tensors"]) == tensor_bytes
    assert [item["growth_bytes"] for item in report["steps"]] == [tensor_bytes - 17, 17]
    assert (report["store_bytes"], report["head_bytes"]) == (len(step.data), len(step.read("head")))
    # An exemplar memory cannot hold more images than there were.
    assert (report["images"], report["image_bytes"], report["exemplar_bytes"]) == (20, 200_000, 200_000)


def test_a_store_or_a_pack_audits_alone(step, tmp_path):
    (tmp_path / "store").write_bytes(step.data)
    write_pack(step, tmp_path / "pack")
    for name, head_bytes in {"store": None, "pack": len(step.read("head"))}.items():
        report = audit_path(tmp_path / name)
        assert (report.ok, report.store_bytes, report.head_bytes) == (True, len(step.data), head_bytes)


def test_a_flipped_bit_in_any_file_is_named(model):
    files = {model / name: data for name, data in folder_bytes(model).items() if data}
    assert len(files) == 6
    for path, data in files.items():
        flip_a_bit(path)
        problem = only_problem(model)
        assert (problem.kind, problem.path) == ("damaged", str(path))
        path.write_bytes(data)


@pytest.mark.parametrize(
    "name",
    [
        "a.jpg",
        "notes.txt",
        ".lock",
        "checkpoint.safetensors",
        ".cil-tmp-1",
        "objects/" + "a" * 64,
        "lost+found/#1",
        None,
    ],
)
def test_a_photo_fails_under_any_name(model, name):
    path = model / (name or f"objects/{hashlib.sha256(photo()).hexdigest()}")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(photo())
    problem = only_problem(model)
    assert problem.path == str(path) and "it is an image" in problem.message


def test_links_pipes_and_strange_names_fail_without_being_opened(model, tmp_path):
    (model / "link").symlink_to(tmp_path)
    os.mkfifo(model / "pipe")
    (model / "empty").mkdir()
    (model / os.fsdecode(b"\xff\x1b[2J")).touch()
    report = audit_path(model)
    assert [problem.kind for problem in report.problems] == ["foreign"] * 4
    assert b"\x1b" not in render_page(report).encode()


def test_a_photo_in_or_after_the_store_fails(step, model):
    smuggled = step.tensors | {"rows/extra": np.frombuffer(photo(), np.uint8)}
    for data, cause in {
        step.data + photo(): f"{len(photo())} bytes follow its last tensor",
        encode_store(Store(step.manifest, smuggled)): "unknown tensor 'rows/extra'",
        safetensors.numpy.save(smuggled): "no readable cil manifest",
    }.items():
        step.folder.store_path.write_bytes(data)
        assert cause in only_problem(model).message


def test_a_damaged_store_points_to_the_last_intact_one(step, model):
    first = step.folder.history(step)[0]
    flip_a_bit(step.folder.store_path)
    before = folder_bytes(model)
    remove_leftovers(model)
    assert folder_bytes(model) == before
    assert f"{first.hash} is an intact store of step 1" in audit_path(model).notes[0]


def test_a_missing_head_fails(step, model):
    (step.folder.objects_path / step.manifest.objects["head"]).unlink()
    assert only_problem(model).kind == "missing"


def test_max_bytes_is_inclusive_and_sets_the_exit_status(step, model):
    assert audit_path(model, max_bytes=len(step.data)).ok
    result = run_cil("audit", model, "--max-bytes", len(step.data) - 1, torch=False)
    assert result.returncode == 1 and "Failed: 1 problem." in result.stdout


def test_clean_removes_leftovers_and_nothing_else(model):
    (model / ".cil-tmp-1").write_bytes(b"half")
    (model / "mine.txt").write_text("mine")
    assert {problem.kind for problem in audit_path(model).problems} == {"leftover", "foreign"}
    report = json.loads(run_cil("audit", model, "--clean", "--json", torch=False).stdout)
    assert [problem["path"] for problem in report["problems"]] == [str(model / "mine.txt")]


def test_scan_verifies_the_engine_cache(model, tmp_path, monkeypatch):
    monkeypatch.setenv("CIL_CACHE", str(tmp_path / "cache"))
    assert audit_path(model, scan=True).cache_files == []
    cached({"graph": "a"}, lambda: b"an engine")
    report = audit_path(model, scan=True)
    assert report.ok and [entry.role for entry in report.cache_files] == ["engine"]
    (entry,) = (tmp_path / "cache" / "engines").iterdir()
    flip_a_bit(entry)
    assert "damaged engine" in only_problem(model, scan=True).message
    entry.write_bytes(photo())
    assert "it is an image" in only_problem(model, scan=True).message
    assert audit_path(model).ok


def test_the_page_is_self_contained_and_keeps_names_as_text(step, model, tmp_path):
    rename(step.folder, "red", "<script>[/b]")
    result = run_cil("audit", model, "--html", tmp_path / "new" / "audit.html", torch=False)
    page = (tmp_path / "new" / "audit.html").read_text(encoding="utf-8")
    assert result.returncode == 0 and "<script>[/b]" in result.stdout
    assert page.count("<svg") == 3 and "&lt;script&gt;[/b]" in page
    assert not any(text in page for text in ("<script", "src=", "href=", "url("))


def test_mistakes_exit_2_and_touch_nothing(model, tmp_path):
    (tmp_path / "notes.html").write_text("mine")
    before = folder_bytes(tmp_path)
    for arguments, cause in {
        (tmp_path / "typo",): "does not exist",
        ("--model", tmp_path / "typo", "--clean"): "holds no model",
        (model, "--html", model / "audit.html"): "being audited",
        (model, "--html", tmp_path / "notes.html"): "left alone",
    }.items():
        result = run_cil("audit", *arguments, torch=False)
        assert result.returncode == 2 and cause in result.stderr
    assert folder_bytes(tmp_path) == before
