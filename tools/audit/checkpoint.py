"""The checkpoint of an unfinished star or praka step, checked without torch."""

import hashlib
import json
import re
from pathlib import Path

from safetensors import SafetensorError, safe_open

from cil.runtime.model.store import MAX_HEADER_BYTES, Fault, header_bytes, read_header

_TENSOR_NAME = re.compile(r"(weights|optimiser)/.+")


def check_checkpoint(path: Path) -> None:
    """Raises Fault unless the file is weights and optimiser state that match their checksum."""
    with path.open("rb") as file:
        start = min(header_bytes(file.read(8)), MAX_HEADER_BYTES)
        file.seek(0)
        text, entries = read_header(file.read(start), path.stat().st_size)
    if unknown := [name for name in entries if not _TENSOR_NAME.fullmatch(name)]:
        raise Fault(f"it holds the unknown tensor {unknown[0][:80]!r}")
    digest = hashlib.sha256()
    try:
        checksum = json.loads(text)["checksum"]
        with safe_open(path, "numpy") as tensors:  # refuses gaps between tensors, and sizes that contradict shapes
            for name in sorted(entries):
                digest.update(name.encode() + tensors.get_tensor(name).tobytes())
    except (ValueError, LookupError, TypeError, RecursionError, SafetensorError) as error:
        raise Fault("its header is malformed") from error
    if digest.hexdigest() != checksum:
        raise Fault("its checksum does not match its tensors")
