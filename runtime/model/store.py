"""The prototype store as bytes: a safetensors file with one checksummed manifest. See docs/development/format.md."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from msgspec.structs import replace

from cil.runtime.arrays import Array
from cil.runtime.errors import CilError, DamagedModel
from cil.runtime.model.manifest import FORMAT, Manifest, canonical_json, step_link
from cil.runtime.model.names import UNUSED_VALUE, name_key
from cil.runtime.model.schema import SCHEMAS, allowed_tensors, schema_problems

METADATA_KEY = "cil"
MAX_STORE_BYTES = 64 * 2**20
MAX_HEADER_BYTES = 16 * 2**20
RESTORE = "Restore the model folder from a copy."
_BLANK = "0" * 64
_ENTRY_KEYS = {"dtype", "shape", "data_offsets"}
_EXTRA = "its header holds more than the manifest and the list of tensors"
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)
_UNKNOWN_FIELD = "Object contains unknown field"  # as msgspec words it
_MOST_PADDING = 64
_MOST_FAULTS_SHOWN = 5


class Fault(Exception):
    """What is wrong with a file, as a clause about "it"."""


@dataclass(frozen=True)
class Store:
    manifest: Manifest
    tensors: dict[str, Array]


def encode_store(store: Store) -> bytes:
    text = canonical_json(replace(store.manifest, checksum=_BLANK)).decode()
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in store.tensors.items()}
    blank: bytes = safetensors.numpy.save(tensors, metadata={METADATA_KEY: text})
    # "checksum" sorts first in the manifest, so the first match is the field and not a class name.
    return blank.replace(_BLANK.encode(), hashlib.sha256(blank).hexdigest().encode(), 1)


def decode_store(data: bytes, where: object) -> Store:
    """Open a store, or raise DamagedModel with the cause. `where` names it in messages."""
    try:
        return _parse(data, where)
    except Fault as fault:
        raise DamagedModel(f"{where} is damaged or is not a cil store: {fault}. {RESTORE}") from fault


def header_bytes(data: bytes) -> int:
    """Where the tensors of a safetensors file start."""
    return 8 + int.from_bytes(data[:8], "little")


def read_header(start: bytes, file_bytes: int) -> tuple[str, dict[str, Any]]:
    """The `cil` metadata and the tensor entries of a safetensors file that holds nothing else.

    `start` is the file, or at least its header. Keys and tensors may come in any order: safetensors promises none.
    """
    end = header_bytes(start)
    if end > min(file_bytes, MAX_HEADER_BYTES):
        raise Fault("it does not start with a whole safetensors header")
    try:
        entries = _plain_json(start[8:end].decode())
        metadata = entries.pop("__metadata__")
        text = metadata.pop(METADATA_KEY)
        surplus = file_bytes - end - max((int(entry["data_offsets"][1]) for entry in entries.values()), default=0)
    except _MALFORMED as error:
        raise Fault("its header holds no readable cil manifest") from error
    if surplus:
        raise Fault(f"{surplus:,} bytes follow its last tensor" if surplus > 0 else f"it lacks {-surplus:,} bytes")
    if metadata or not isinstance(text, str) or any(entry.keys() != _ENTRY_KEYS for entry in entries.values()):
        raise Fault(_EXTRA)
    return text, entries


def _plain_json(text: str) -> Any:
    """JSON that hides nothing from its reader: no repeated key, and no more space than an ordinary writer leaves."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            raise Fault(_EXTRA)
        return fields

    value = json.loads(text, object_pairs_hook=unique)
    if len(text) > len(json.dumps(value)) + _MOST_PADDING:
        raise Fault(_EXTRA)
    return value


def _parse(data: bytes, where: object) -> Store:
    if len(data) > MAX_STORE_BYTES:
        raise Fault(f"it is larger than the limit of {MAX_STORE_BYTES:,} bytes")
    text, entries = read_header(data, len(data))
    try:
        fields = _plain_json(text)
        version, checksum = int(fields["format"]), fields["checksum"].encode()
    except _MALFORMED as error:
        raise Fault("its header holds no readable cil manifest") from error
    if hashlib.sha256(data.replace(checksum, _BLANK.encode(), 1)).hexdigest().encode() != checksum:
        unknown = sorted(set(entries).difference(*map(allowed_tensors, SCHEMAS)))
        detail = f", and it holds the unknown tensor {unknown[0][:80]!r}" if unknown else ""
        raise Fault(f"its checksum does not match its bytes{detail}")
    # Only now, so that a flipped bit is never taken for a later format.
    if version > FORMAT:
        raise CilError(f"{where} has format {version}, and this cil reads up to format {FORMAT}. Upgrade cil.")
    try:
        store = Store(msgspec.convert(fields, Manifest), safetensors.numpy.load(data))
    except (msgspec.ValidationError, safetensors.SafetensorError, *_MALFORMED) as error:
        if str(error).startswith(_UNKNOWN_FIELD):  # the checksum holds, so a program wrote it so
            raise DamagedModel(f"{where} is newer than this cil can read: {error}. Upgrade cil.") from error
        raise Fault(f"its contents are malformed ({error})") from error
    if problems := schema_problems(store.manifest.settings.method, store.tensors) or _contradictions(store):
        raise Fault("; ".join(problems[:_MOST_FAULTS_SHOWN]))
    return store


def _contradictions(store: Store) -> list[str]:
    manifest, problems = store.manifest, []
    values = {record.value for record in manifest.classes}
    if manifest.format < 1:
        problems.append(f"there is no format {manifest.format}")
    if len(values) != len(manifest.classes) or len(values) != len({name_key(c.name) for c in manifest.classes}):
        problems.append("two classes share a name or a mask value")
    if UNUSED_VALUE in values or max(values, default=0) >= manifest.next_value:
        problems.append("a class has a mask value that was never given out")
    if not set(store.tensors["rows/class"].tolist()) <= values | {0}:
        problems.append("a row belongs to no class")
    if not all(np.isfinite(tensor).all() for tensor in store.tensors.values()):
        problems.append("a tensor holds a number that is not finite")
    if not {"backbone", "head"} <= manifest.objects.keys() or not manifest.steps:
        problems.append("it names no backbone, head or step")
    link = ""
    for number, step in enumerate(manifest.steps, start=1):
        link = step_link(link, step)
        if link != step.link:
            return [*problems, f"its log breaks at step {number}"]
    return problems
