"""What may be asked of a camera."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path

from cil.runtime.errors import CilError

MAX_SIDE, MAX_FPS, MAX_THREADS = 16_384, 1000, 16
_FORMATS = {"MJPEG": "MJPG", "YUY2": "YUYV"}  # other names for the same four letters
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class CaptureSettings:
    """None leaves the choice to the camera, or to cil."""

    size: tuple[int, int] | None = None  # USB and CSI: width and height
    fps: float | None = None  # USB and CSI
    format: str | None = None  # USB: four letters, such as MJPG
    ca_file: Path | None = None  # rtsps and https: the certificates to trust, in place of the system's
    verify: bool | None = None  # rtsps and https: False takes any certificate
    threads: int | None = None  # a network stream's decoder lags by a frame for each after the first

    @classmethod
    def parse(cls, words: Mapping[str, str], folder: Path = Path()) -> "CaptureSettings":
        """From settings as people type them. A relative `ca_file` starts at `folder`."""
        given = {key: text.strip() for key, text in words.items()}
        if unknown := given.keys() - set(CAPTURE_KEYS):
            raise CilError(f"A camera has no setting {min(unknown)!r}. Choose from: {', '.join(CAPTURE_KEYS)}.")
        return cls(
            size=_size(given["size"]) if "size" in given else None,
            fps=_number("fps", given["fps"], MAX_FPS, r"\d+(\.\d+)?") if "fps" in given else None,
            format=_format(given["format"]) if "format" in given else None,
            ca_file=_file(folder / Path(given["ca_file"]).expanduser()) if "ca_file" in given else None,
            verify=_truth(given["verify"]) if "verify" in given else None,
            threads=int(_number("threads", given["threads"], MAX_THREADS, r"\d+")) if "threads" in given else None,
        )

    def allow(self, kind: str, *keys: str) -> None:
        """A setting that this kind of source would ignore is refused."""
        for key in CAPTURE_KEYS:
            if key not in keys and getattr(self, key) is not None:
                raise CilError(f"The setting {key} does not apply to {kind}. Leave it out.")


CAPTURE_KEYS = tuple(field.name for field in fields(CaptureSettings))


def _size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"([0-9]{1,5})\s*[xX×, ]\s*([0-9]{1,5})", text)
    if not sides or not all(0 < int(side) <= MAX_SIDE for side in sides.groups()):
        raise CilError(f"size is {text!r}. Give a width and a height in pixels, such as 1920x1080.")
    return int(sides[1]), int(sides[2])


def _number(key: str, text: str, most: int, pattern: str) -> float:
    if not re.fullmatch(pattern, text) or not 0 < float(text) <= most:
        raise CilError(f"{key} is {text!r}. Give a number above 0 and up to {most}.")
    return float(text)


def _format(text: str) -> str:
    code = _FORMATS.get(text.upper(), text.upper())
    if not re.fullmatch(r"[A-Z0-9]{4}", code):
        raise CilError(f"format is {text!r}. Give four letters that `v4l2-ctl --list-formats` shows, such as MJPG.")
    return code


def _file(path: Path) -> Path:
    if not path.is_file():
        raise CilError(f"ca_file {path} is not a file. Name the camera's certificate, or its authority's, in PEM.")
    return path.absolute()


def _truth(text: str) -> bool:
    if text.lower() not in _TRUTHS:
        raise CilError(f"verify is {text!r}. Give true or false.")
    return _TRUTHS[text.lower()]
