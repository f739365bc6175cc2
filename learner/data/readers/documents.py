"""JSON label files."""

import codecs
from typing import Any

import msgspec

from cil.learner.data.readers.tree import MAX_JSON_BYTES, File
from cil.runtime.errors import CilError


def read_json(file: File) -> bytes:
    return file.read(MAX_JSON_BYTES).removeprefix(codecs.BOM_UTF8)


def parse(where: object, data: bytes | msgspec.Raw, kind: Any, format_name: str) -> Any:
    """Not strict, so a number may be written as "3" or 3.0."""
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except UnicodeDecodeError as error:
        raise CilError(f"{where} is not UTF-8 text. Save it as UTF-8.") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise CilError(f"{where} is not valid {format_name}: {error}. Mend the file, or export it again.") from error
