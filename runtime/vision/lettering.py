"""Text for pictures, in any script that a font on this machine covers."""

import logging
import os
import subprocess
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

_IN_NO_FONT = "\U0010ffff"
_PROBE_SIZE = 24
_TYPE_SHARE, _BASELINE = 0.72, 0.76  # of a line's height

log = logging.getLogger(__name__)


@lru_cache(maxsize=4096)
def legible(name: str, stand_in: str) -> str:
    """`name` if a font covers it, or else without its accents, or else `stand_in`. Never a row of empty boxes."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    choices = name, plain.replace("ß", "ss")
    shown = next((text for text in choices if text.isascii() or _font_file_for(text)), stand_in)
    if shown != name:
        log.warning(
            "note: No font on this machine covers %r, so pictures show %r. "
            "Install fontconfig and a font such as fonts-noto-core or fonts-noto-cjk, or name its file in CIL_FONT.",
            name,
            shown,
        )
    return shown


@lru_cache(maxsize=1024)
def lettered(text: str, height: int) -> Image.Image:
    """A mask of one line of legible text, `height` pixels high. Do not change it: it is shared."""
    file = None if text.isascii() else _font_file_for(text)  # Pillow's own font has little more than ASCII
    font = _font(file, round(height * _TYPE_SHARE))
    mask = Image.new("L", (round(font.getlength(text)) + 1, height))
    ImageDraw.Draw(mask).text((0, round(height * _BASELINE)), text, fill=255, font=font, anchor="ls")
    return mask


@lru_cache(maxsize=4096)
def _font_file_for(text: str) -> Path | None:
    letters = {letter for letter in text if unicodedata.category(letter)[0] not in "CZ"}  # spaces and joiners aside
    for path in _font_files(letters):
        with suppress(OSError):  # a damaged file, or one of coloured bitmaps
            font = ImageFont.truetype(path, _PROBE_SIZE, layout_engine=ImageFont.Layout.BASIC)
            missing = bytes(font.getmask(_IN_NO_FONT))
            if all(bytes(font.getmask(letter)) != missing for letter in letters):
                return path
    return None


def _font_files(letters: set[str]) -> Iterator[Path]:
    """fontconfig always answers, with the best that it has, so its choice is checked as the user's is."""
    if chosen := os.environ.get("CIL_FONT"):
        yield Path(chosen).expanduser()
    pattern = "sans-serif:color=false:charset=" + " ".join(f"{ord(letter):x}" for letter in sorted(letters))
    with suppress(OSError, subprocess.SubprocessError):  # fontconfig is not installed
        yield Path(subprocess.check_output(["fc-match", "--format=%{file}", pattern], text=True, timeout=60))


@cache
def _font(path: Path | None, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)
