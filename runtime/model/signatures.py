"""What a file in a model folder is, by its content. The sweep deletes only what the audit would call a leftover."""

import hashlib
import re
from pathlib import Path
from typing import Literal

import filetype

from cil.runtime.errors import CilError
from cil.runtime.files import TEMPORARY_PREFIX
from cil.runtime.vision.images import open_image

Picture = Literal["image", "video"]

_TEMPORARY_NAME = re.compile(rf"{re.escape(TEMPORARY_PREFIX)}([0-9a-f]+|first-store)")
_CHUNK = 2**20


def picture_kind(path: Path) -> Picture | None:
    """None proves nothing: a file that cannot be accounted for fails the audit whatever it holds."""
    if path.is_symlink() or not path.is_file():
        return None
    try:
        if starts_like_an_object(path):  # whose first bytes, a length, may spell a short signature by chance
            return None
        if filetype.is_image(path):
            return "image"
        if filetype.is_video(path):
            return "video"
        with open_image(path, path):  # such as PNM, which filetype lacks
            return "image"
    except (CilError, OSError):
        return None


def is_temporary(path: Path) -> bool:
    """Whether it can be a file that cil was writing."""
    plain = path.is_file() and not path.is_symlink()
    return plain and _TEMPORARY_NAME.fullmatch(path.name) is not None and not picture_kind(path)


def is_object(path: Path) -> bool:
    """Whether it is a whole graph, set of weights or store, under the name that cil would give it."""
    return path.is_file() and not path.is_symlink() and starts_like_an_object(path) and file_hash(path) == path.name


def starts_like_an_object(path: Path) -> bool:
    """ONNX opens with its IR version and then a field of text; safetensors with a length and then JSON."""
    with path.open("rb") as file:
        start = file.read(10)
    return (start[:1], start[2:3]) == (b"\x08", b"\x12") or start[4:] == b'\0\0\0\0{"'


def file_hash(path: Path, *, prefix: bytes = b"", skip: int = 0) -> str:
    digest = hashlib.sha256(prefix)
    with path.open("rb") as file:
        file.seek(skip)
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()
