"""Recognising an image or a video by its content, whatever its name."""

from pathlib import Path

from cil.runtime.errors import CilError
from cil.runtime.vision.images import open_image
from cil.tools.audit.report import Picture

_PHOTO_BRANDS = (b"avif", b"avis", b"heic", b"heix", b"mif1", b"msf1")  # of the container that MP4 uses too
_SOUND_BRANDS = (b"M4A ", b"M4B ")
_MATROSKA = b"\x1a\x45\xdf\xa3"


def picture_kind(path: Path) -> Picture | None:
    """None proves nothing: a file that cannot be accounted for fails the audit whatever it holds."""
    if path.is_symlink() or not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            start = file.read(12)
        brand = start[8:] if start[4:8] == b"ftyp" else None
        if brand in _PHOTO_BRANDS or start.startswith((b"GIF87a", b"GIF89a")):
            return "image"
        if brand not in (None, *_SOUND_BRANDS) or start.startswith(_MATROSKA) or start[8:] == b"AVI ":
            return "video"
        with open_image(path, path):
            return "image"
    except (CilError, OSError):
        return None
