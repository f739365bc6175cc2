"""Finding the files in a folder."""

import os
import re
from pathlib import Path

from cil.runtime.errors import CilError
from cil.runtime.vision.images import IMAGE_SUFFIXES

IMAGES_A_SECOND = 2.0  # of a folder that is taken for a recording
_COMMON_VIDEOS = ".3g2 .3gp .asf .avi .f4v .flv .ivf .m4v .mkv .mov .mp4 .mpeg .mpg .ogv .qt .ts .vob .webm .wmv .y4m"
_RECORDERS = ".dav .dv .lrv .m2t .m2ts .mod .mts .mxf .ps .tod"
_BARE_STREAMS = ".264 .265 .avc .h264 .h265 .hevc .m2v .mjpeg .mjpg"
VIDEO_SUFFIXES = frozenset(f"{_COMMON_VIDEOS} {_RECORDERS} {_BARE_STREAMS}".split())
_CLUTTER = frozenset({"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"})


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or is one that systems and file managers leave without being asked."""
    return name.startswith(".") or name.lower() in _CLUTTER


def find_files(folder: Path) -> list[Path]:
    """All files below `folder`, frame2 before frame10. Clutter is left out, and a link is followed once."""
    found, seen = [], set()
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        found += [Path(parent, name) for name in files if not is_clutter(name)]
    return sorted(found, key=lambda path: (re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(path)), path))


def find_images(folder: Path) -> list[Path]:
    found = [path for path in find_files(folder) if path.suffix.lower() in IMAGE_SUFFIXES]
    if not found:
        raise CilError(f"{folder} holds no images. Name a folder with JPEG, PNG, BMP, TIFF, WebP or PNM files.")
    return found


def _raise(error: OSError) -> None:
    raise error
