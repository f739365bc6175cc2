"""What `--source` may name. A source's `name` is safe to show: it never holds a password."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from pathlib import Path

from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.inputs import IMAGES_A_SECOND, VIDEO_SUFFIXES, find_images
from cil.runtime.video.capture import ask_for, captured_frames, import_opencv
from cil.runtime.video.reader import VideoFile, VideoFrame
from cil.runtime.video.settings import CaptureSettings
from cil.runtime.video.stream import SECURE_PORTS, stream_frames
from cil.runtime.vision.contrast import ValueRange
from cil.runtime.vision.images import IMAGE_SUFFIXES, read_image

STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
CHOICES = "Give a camera (0, /dev/video0, csi://0), an rtsp:// or http:// URL, gst:PIPELINE, a video or a folder."
_CSI = (
    "nvarguscamerasrc sensor-id={} ! video/x-raw(memory:NVMM),width={},height={},format=NV12,framerate={}/{}"
    " ! nvvidconv ! video/x-raw,format=BGRx"
)
_CSI_SIZE, _CSI_FPS = (1280, 720), 30
_NO_SETTINGS = CaptureSettings()
_SINK = " ! videoconvert ! video/x-raw,format=BGR ! appsink max-buffers=1 drop=true sync=false"


@dataclass
class Playback:
    """What passes between a source and whoever plays it."""

    value_range: ValueRange = "own"  # how its 16-bit and float frames are to become 8 bits
    notes: list[str] = field(default_factory=list)  # what its last whole round has lost, or its driver has refused


@dataclass(frozen=True)
class Source:
    name: str
    open: Callable[[], Iterator[Pixels | VideoFrame]]  # ends, or raises CilError, when the source does
    rate: float | None = None  # at which to replay a recording; a camera sets its own pace
    lossless: bool = False  # a frame waits until the one before it is taken
    playback: Playback = field(default_factory=Playback)

    def first_frame(self) -> Pixels:
        frame = next(self.open())
        return frame.pixels if isinstance(frame, VideoFrame) else frame


def parse_source(
    text: str, *, folder: Path = Path(), may_be_unplugged: bool = False, settings: CaptureSettings = _NO_SETTINGS
) -> Source:
    """A relative path starts at `folder`."""
    text = text.strip()
    if re.fullmatch(r"[0-9]{1,3}|/dev/(video[0-9]+|v4l/.+)", text):
        return _usb(text, may_be_unplugged, settings)
    if sensor := re.fullmatch(r"csi://([0-9]{1,2})", text, re.IGNORECASE):
        settings.allow("a CSI camera", "size", "fps")
        rate = Fraction(settings.fps or _CSI_FPS).limit_denominator(1001)
        return _gstreamer(text, _CSI.format(sensor[1], *(settings.size or _CSI_SIZE), *rate.as_integer_ratio()))
    scheme, separator, rest = text.partition("://")
    if separator and scheme.lower() in STREAM_SCHEMES:
        return _stream(scheme.lower(), rest, settings)
    settings.allow("a pipeline, a video or a folder")
    if text.startswith("gst:"):
        return _gstreamer("the GStreamer pipeline", text.removeprefix("gst:"))
    if text and os.path.exists(path := folder / os.path.expanduser(text)):  # noqa: PTH110, PTH111 (pathlib's raise)
        return _recording(path)
    shown = "" if re.search(r"[:@=]", text) else f" {text!r}"  # a mistyped URL may hold a password
    if may_be_unplugged and text and shown:  # such as a folder on a disk that is not mounted yet
        return _awaited(path)
    raise CilError(f"--source{shown} is not a file, a folder or a known kind of camera. {CHOICES}")


def _usb(text: str, may_be_unplugged: bool, settings: CaptureSettings) -> Source:
    settings.allow("a USB camera", "size", "fps", "format")
    cv2, linux = import_opencv(), sys.platform == "linux"
    device = f"/dev/video{int(text)}" if linux and text.isdecimal() else text
    if linux and not may_be_unplugged and not Path(device).exists():
        raise CilError(f"There is no camera {device}. Plug it in, and list the cameras with: ls /dev/video*")
    target = (device, cv2.CAP_V4L2) if linux else (int(text) if text.isdecimal() else text,)
    remedy = "Plug it in, close other programs that use it, and check that this user is in the group `video`."
    return _camera(device, remedy, settings, *target)


def _gstreamer(name: str, pipeline: str) -> Source:
    cv2 = import_opencv()
    if not has_gstreamer():
        raise CilError(
            f"Reading {name} needs an OpenCV with GStreamer, and pip's has none. Uninstall opencv-python-headless "
            "and use the system's OpenCV, as docs/jetson.md shows."
        )
    whole = pipeline if "appsink" in pipeline else pipeline + _SINK
    remedy = "Check the cable, and try the camera with gst-launch-1.0."
    return _camera(name, remedy, _NO_SETTINGS, whole, cv2.CAP_GSTREAMER)


def has_gstreamer() -> bool:
    return bool(re.search(r"GStreamer:\s*YES", import_opencv().getBuildInformation()))


def _stream(scheme: str, rest: str, settings: CaptureSettings) -> Source:
    settings.allow(f"an {scheme}:// stream", "threads", *(("ca_file", "verify") if scheme in SECURE_PORTS else ()))
    # Cameras take passwords before the host, in the path and in the query, so only a plain host and port are shown.
    plain = re.fullmatch(r"(?:[^/?#]*@)?([\w.\-]+|\[[0-9a-fA-F:]+\])(:[0-9]+)?(?:[/?#][^@]*)?", rest)
    name = f"{scheme}://{plain[1]}{plain[2] or ''}" if plain else f"the {scheme} stream"
    return Source(name, partial(stream_frames, f"{scheme}://{rest}", name, settings))


def _camera(name: str, remedy: str, settings: CaptureSettings, *target: object) -> Source:
    playback = Playback()

    def frames() -> Iterator[Pixels]:
        capture = import_opencv().VideoCapture(*target)
        if not capture.isOpened():
            raise CilError(f"Cannot open {name}. {remedy}")
        playback.notes = ask_for(settings, capture, name)
        yield from captured_frames(capture)
        raise CilError(f"No more frames come from {name}.")

    return Source(name, frames, playback=playback)


def _recording(path: Path) -> Source:
    playback = Playback()
    if _holds_images(path):
        return Source(str(path), lambda: _images(path, playback), IMAGES_A_SECOND, lossless=True, playback=playback)
    return Source(str(path), lambda: _video(path, playback), VideoFile(path).rate, playback=playback)


def _awaited(path: Path) -> Source:
    playback = Playback()

    def frames() -> Iterator[Pixels | VideoFrame]:
        if not path.exists():
            raise CilError(f"There is no file or folder {path}. {CHOICES}")
        yield from _images(path, playback) if _holds_images(path) else _video(path, playback)

    is_video = path.suffix.lower() in VIDEO_SUFFIXES
    return Source(str(path), frames, None if is_video else IMAGES_A_SECOND, lossless=not is_video, playback=playback)


def _holds_images(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES


def _video(path: Path, playback: Playback) -> Iterator[VideoFrame]:
    _check_present(path)
    video = VideoFile(path)
    yield from video.frames(playback.value_range)
    playback.notes = video.notes


def _images(path: Path, playback: Playback) -> Iterator[Pixels]:
    """A file that cannot be read, perhaps because it is still being written, is passed over until the next round."""
    _check_present(path)
    problems, files = [], find_images(path) if path.is_dir() else [path]
    for file in files:
        try:
            yield read_image(file, value_range=playback.value_range)
        except CilError as error:
            problems.append(error)
    if len(problems) == len(files):
        _check_present(path)
        raise problems[0]


def _check_present(path: Path) -> None:
    if not path.exists():
        raise CilError(f"{path} is gone: it was moved or deleted. Put it back.")
