"""A reader that follows docs/development/format.md alone, and uses neither cil nor safetensors."""

import hashlib
import json
import re
import struct
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support import BLUE, GREEN, RED, toy_step

from cil.runtime.model import history, manifest
from cil.runtime.model.pack import write_pack
from cil.runtime.model.schema import SCHEMAS, allowed_tensors

PAGE = (Path(__file__).parents[3] / "docs/development/format.md").read_text(encoding="utf-8")
TYPES = {"U16": "<u2", "U32": "<u4", "I8": "i1", "F16": "<f2", "F32": "<f4"}


def digest(data):
    return hashlib.sha256(data).hexdigest()


def documented_tensors(method):
    rows = re.findall(rf"^\| (?:all|{method}) \| `(.+?)` \| (\w+) \| ([\w ]+) \|", PAGE, re.MULTILINE)
    return {name: (np.dtype(TYPES[kind]).name, shape.replace(" ", "")) for name, kind, shape in rows}


def read_store(data):
    (length,) = struct.unpack_from("<Q", data)
    header, body = json.loads(data[8 : 8 + length]), data[8 + length :]
    about = json.loads(header.pop("__metadata__")["cil"])
    assert max(entry["data_offsets"][1] for entry in header.values()) == len(body)
    assert digest(data.replace(about["checksum"].encode(), b"0" * 64, 1)) == about["checksum"]
    assert about["format"] == 3
    link = ""
    for step in about["steps"]:
        rest = json.dumps(
            {key: step[key] for key in step if key not in ("link", "date", "comment")},
            sort_keys=True,
            separators=(",", ":"),
        )
        link = digest((link + rest).encode())[:32]
        assert link == step["link"]
    tensors = {
        name: np.frombuffer(body[slice(*entry["data_offsets"])], TYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in header.items()
    }
    groups = {"rows", "shared", *(name.partition("/")[0] for name in tensors)}
    documented = documented_tensors(about["settings"]["method"])
    assert tensors.keys() == {name for name in documented if name.partition("/")[0] in groups}
    return about, tensors


def read_pack(data):
    assert data[:8] == b"CILPACK1"
    ends = np.cumsum([40, *struct.unpack_from("<4Q", data, 8)])
    assert ends[-1] == len(data)
    store, *parts = (data[ends[index] : ends[index + 1]] for index in range(4))
    objects = {role: part for role, part in zip(("backbone", "head", "weights"), parts, strict=True) if part}
    about, _ = read_store(store)
    assert all(digest(part) == about["objects"][role] for role, part in objects.items())
    return about, objects


@pytest.fixture
def step(tmp_path):
    toy_step(tmp_path / "model", {"red": RED, '赤 "é" \\': GREEN})
    last = toy_step(tmp_path / "model", {"0" * 64: BLUE})
    return history.rename(last.folder, "red", "rose", comment="why")


def test_the_reader_finds_what_cil_stored(step):
    about, tensors = read_store(step.folder.store_path.read_bytes())
    assert [(item["value"], item["name"]) for item in about["classes"]] == [
        (1, "rose"),
        (2, '赤 "é" \\'),
        (3, "0" * 64),
    ]
    assert [item["kind"] for item in about["steps"]] == ["learn", "learn", "rename"]
    centres = tensors["rows/centre"] * tensors["rows/scale"][:, None]
    np.testing.assert_allclose(centres[tensors["rows/class"] == 3], [[0, 0, 1]], atol=0.01)
    kept = json.loads((step.folder.path / "cil-history.json").read_bytes())
    assert kept["checksum"] == digest(json.dumps(kept["timelines"], sort_keys=True, separators=(",", ":")).encode())
    (timeline,) = kept["timelines"]
    assert (timeline["states"][0], timeline["at"]) == ("", digest(step.data))
    earlier, _ = read_store((step.folder.path / "objects" / timeline["states"][-2]).read_bytes())
    assert earlier["classes"][0]["name"] == "red"


def test_the_reader_predicts_from_a_pack(step, tmp_path):
    write_pack(step, tmp_path / "pack")
    about, objects = read_pack((tmp_path / "pack").read_bytes())
    width, height = about["settings"]["size"]
    values = {"image": np.full((1, height, width, 3), GREEN, np.uint8)}
    for role, output in (("backbone", "features"), ("head", "labels")):
        session = onnxruntime.InferenceSession(objects[role], providers=["CPUExecutionProvider"])
        (values[output],) = session.run([output], {item.name: values[item.name] for item in session.get_inputs()})
    assert (values["labels"] == 2).all()


@pytest.mark.parametrize("method", SCHEMAS)
def test_the_page_lists_each_methods_tensors(method):
    assert documented_tensors(method) == allowed_tensors(method)


@pytest.mark.parametrize("record", [manifest.Manifest, manifest.Settings, manifest.ClassRecord, manifest.StepRecord])
def test_the_page_defines_every_field(record):
    defined = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| ([^|]+)\|", PAGE, re.MULTILINE)))
    assert set(record.__struct_fields__) <= set(defined)
