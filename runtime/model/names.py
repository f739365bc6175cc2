"""Class names and mask values."""

import re
import unicodedata
from collections.abc import Iterable

from cil.runtime.errors import CilError

MAX_NAME_LENGTH = 200
MAX_VALUE = 4095
UNUSED_VALUE = 255  # means "ignored" in 8-bit masks, so no class ever gets it
BACKGROUND = "background"
IGNORED = "__ignore__"
UNKNOWN = "unknown"
_UNKNOWN_BESIDE_ITS_NAMESAKE = "(unknown)"


def name_key(name: str) -> str:
    """What two spellings of one class have in common."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFC", " ".join(name.split())).casefold())


def clean_name(name: str) -> str:
    """The form in which a name is stored: one printable line."""
    name = unicodedata.normalize("NFC", name.strip())
    if not name or len(name) > MAX_NAME_LENGTH:
        raise CilError(f"The class name {name[:40]!r} must have 1 to {MAX_NAME_LENGTH} characters. Rename the class.")
    if any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in name):
        raise CilError(f"The class name {name!r} holds a line break or a control character. Rename the class.")
    name = " ".join(name.split())
    if re.fullmatch(r"\(unused \d+\)", name_key(name)):
        raise CilError(f"{name!r} is what a model calls a mask value without a class. Choose another name.")
    if name_key(name) == _UNKNOWN_BESIDE_ITS_NAMESAKE:
        raise CilError(f"{name!r} is what a model calls an image of none of its classes. Choose another name.")
    return name


def rejection_name(class_names: Iterable[str]) -> str:
    """What a classifier calls value 0. It differs from every class's name."""
    return _UNKNOWN_BESIDE_ITS_NAMESAKE if UNKNOWN in map(name_key, class_names) else UNKNOWN


def canonical(name: str) -> str:
    """In segmentation, the names that tools reserve are not classes."""
    word = name_key(name).strip("_")
    return BACKGROUND if word == BACKGROUND else IGNORED if word == "ignore" and name.strip()[0] == "_" else name
