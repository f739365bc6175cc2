import hashlib
import json

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from support import GREEN, RED, toy_step

from cil.runtime.errors import CilError, DamagedModel
from cil.runtime.model.manifest import FORMAT
from cil.runtime.model.schema import OPTIONAL_GROUPS
from cil.runtime.model.store import Store, decode_store, encode_store, header_bytes


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    model = tmp_path_factory.mktemp("model")
    toy_step(model, {"red": RED})
    return toy_step(model, {"green": GREEN})


def resealed(step, change):
    """The store with an edited header and a checksum that matches it."""
    end = header_bytes(step.data)
    header = json.loads(step.data[8:end])
    about = json.loads(header["__metadata__"]["cil"]) | {"checksum": "0" * 64}
    change(header, about)
    header["__metadata__"]["cil"] = json.dumps(about, separators=(",", ":"))
    text = json.dumps(header, separators=(",", ":")).encode()
    blank = len(text).to_bytes(8, "little") + text + step.data[end:]
    return blank.replace(b"0" * 64, hashlib.sha256(blank).hexdigest().encode(), 1)


def test_it_opens_with_stock_safetensors_and_encodes_to_the_same_bytes(step):
    assert safetensors.numpy.load_file(step.folder.store_path)["rows/class"].tolist() == [0, 1, 2]
    assert encode_store(decode_store(step.data, "it")) == step.data


def test_another_writers_layout_opens(step):
    assert decode_store(resealed(step, lambda header, about: None), "it").manifest.names == step.manifest.names


def test_every_flipped_bit_and_every_truncation_is_refused(step):
    data = step.data
    for at in range(len(data)):
        for damaged in (data[:at], *(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :] for bit in range(8))):
            with pytest.raises(DamagedModel):
                decode_store(damaged, "it")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, about: about["steps"][0].update(images=11), "log breaks at step 1"),
        (lambda header, about: about["steps"].pop(0), "log breaks at step 1"),
        (lambda header, about: about["classes"][1].update(name="RED"), "share a name"),
        (lambda header, about: about["classes"].pop(), "belongs to no class"),
        (lambda header, about: about.update(next_value=2), "never given out"),
        (lambda header, about: about.update(photo="AAAA"), "unknown field"),
        (lambda header, about: about["objects"].update(head="../../secret"), "malformed"),
        (lambda header, about: about["objects"].pop("head"), "no backbone, head or step"),
        (lambda header, about: header["__metadata__"].update(photo="AAAA"), "more than the manifest"),
        (lambda header, about: header["rows/class"].update(photo="AAAA"), "more than the manifest"),
        (lambda header, about: header["rows/class"].update(shape=[2**40]), "malformed"),
        (lambda header, about: header["rows/centre"].update(dtype="U8"), "wrong type or shape"),
    ],
)
def test_a_true_checksum_does_not_excuse_false_contents(step, change, cause):
    with pytest.raises(DamagedModel, match=cause):
        decode_store(resealed(step, change), "it")


def test_a_number_that_is_not_finite_is_refused(step):
    tensors = step.tensors | {"rows/scale": np.full(3, np.nan, np.float32)}
    with pytest.raises(DamagedModel, match="not finite"):
        decode_store(encode_store(Store(step.manifest, tensors)), "it")


def test_an_optional_group_is_whole_or_absent_and_its_sizes_agree(step):
    def opened(tensors):
        return decode_store(encode_store(Store(step.manifest, step.tensors | tensors)), "it")

    for group in OPTIONAL_GROUPS["mixture"]:
        sizes = {"1": 1, "2": 2, "4": 4, "K": 1}
        whole = {name: np.ones([sizes.get(axis, 3) for axis in axes], kind) for name, (kind, axes) in group.items()}
        assert opened(whole).tensors.keys() >= whole.keys()
        (first, tensor), *rest = whole.items()
        for broken in (dict(rest), whole | {first: tensor[:0]}) if rest else ():
            with pytest.raises(DamagedModel, match=r"lacks the tensor|wrong type or shape"):
                opened(broken)


def test_a_later_format_asks_for_an_upgrade(step):
    with pytest.raises(CilError, match="Upgrade cil") as caught:
        decode_store(encode_store(Store(replace(step.manifest, format=FORMAT + 1), step.tensors)), "it")
    assert not isinstance(caught.value, DamagedModel)


@given(
    field=st.sampled_from(["format", "settings", "classes", "steps", "objects", "dtype", "shape", "data_offsets"]),
    value=st.recursive(st.none() | st.floats() | st.integers(max_value=0) | st.text("xyz"), st.lists, max_leaves=3),
)
def test_a_field_of_the_wrong_type_gets_a_message(step, field, value):
    def change(header, about):
        (about if field in about else header["rows/centre"])[field] = [value] if field == "format" else value

    with pytest.raises(DamagedModel):
        decode_store(resealed(step, change), "it")
