"""What `--source` may name. A source's `name` is safe to show: it never holds a password."""

import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.inputs import IMAGES_A_SECOND, VIDEO_SUFFIXES, find_images
from cil.runtime.video.capture import captured_frames, import_opencv
from cil.runtime.video.reader import VideoFile, VideoFrame
from cil.runtime.vision.contrast import ValueRange
from cil.runtime.vision.images import IMAGE_SUFFIXES, read_image

STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
STREAM_TIMEOUT_MS = 5000
CHOICES = "Give a camera (0, /dev/video0, csi://0), an rtsp:// or http:// URL, gst:PIPELINE, a video or a folder."
_CSI = (
    "nvarguscamerasrc sensor-id={} ! video/x-raw(memory:NVMM),width=1280,height=720,format=NV12,framerate=30/1"
    " ! nvvidconv ! video/x-raw,format=BGRx"
)
_SINK = " ! videoconvert ! video/x-raw,format=BGR ! appsink max-buffers=1 drop=true sync=false"


@dataclass
class Playback:
    """What passes between a recording and whoever plays it."""

    value_range: ValueRange = "own"  # how its 16-bit and float frames are to become 8 bits
    notes: list[str] = field(default_factory=list)  # what its last whole round has lost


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


def parse_source(text: str, *, folder: Path = Path(), may_be_unplugged: bool = False) -> Source:
    """A relative path starts at `folder`."""
    text = text.strip()
    if re.fullmatch(r"[0-9]{1,3}|/dev/(video[0-9]+|v4l/.+)", text):
        return _usb(text, may_be_unplugged)
    if sensor := re.fullmatch(r"csi://([0-9]{1,2})", text, re.IGNORECASE):
        return _gstreamer(text, _CSI.format(sensor[1]))
    if text.startswith("gst:"):
        return _gstreamer("the GStreamer pipeline", text.removeprefix("gst:"))
    scheme, separator, rest = text.partition("://")
    if separator and scheme.lower() in STREAM_SCHEMES:
        return _stream(scheme.lower(), rest)
    if text and os.path.exists(path := folder / os.path.expanduser(text)):  # noqa: PTH110, PTH111 (pathlib's raise)
        return _recording(path)
    shown = "" if re.search(r"[:@=]", text) else f" {text!r}"  # a mistyped URL may hold a password
    if may_be_unplugged and text and shown:  # such as a folder on a disk that is not mounted yet
        return _awaited(path)
    raise CilError(f"--source{shown} is not a file, a folder or a known kind of camera. {CHOICES}")


def _usb(text: str, may_be_unplugged: bool) -> Source:
    cv2, linux = import_opencv(), sys.platform == "linux"
    device = f"/dev/video{int(text)}" if linux and text.isdecimal() else text
    if linux and not may_be_unplugged and not Path(device).exists():
        raise CilError(f"There is no camera {device}. Plug it in, and list the cameras with: ls /dev/video*")
    target = (device, cv2.CAP_V4L2) if linux else (int(text) if text.isdecimal() else text,)
    remedy = "Plug it in, close other programs that use it, and check that this user is in the group `video`."
    return _camera(device, remedy, *target)


def _gstreamer(name: str, pipeline: str) -> Source:
    cv2 = import_opencv()
    if not has_gstreamer():
        raise CilError(
            f"Reading {name} needs an OpenCV with GStreamer, and pip's has none. Uninstall opencv-python-headless "
            "and use the system's OpenCV, as docs/jetson.md shows."
        )
    whole = pipeline if "appsink" in pipeline else pipeline + _SINK
    return _camera(name, "Check the cable, and try the camera with gst-launch-1.0.", whole, cv2.CAP_GSTREAMER)


def has_gstreamer() -> bool:
    return bool(re.search(r"GStreamer:\s*YES", import_opencv().getBuildInformation()))


def _stream(scheme: str, rest: str) -> Source:
    cv2 = import_opencv()
    # Cameras take passwords before the host, in the path and in the query, so only a plain host and port are shown.
    plain = re.fullmatch(r"(?:[^/?#]*@)?([\w.\-]+|\[[0-9a-fA-F:]+\])(:[0-9]+)?(?:[/?#][^@]*)?", rest)
    name = f"{scheme}://{plain[1]}{plain[2] or ''}" if plain else f"the {scheme} stream"
    remedy = "Check its address, path and password. In a password, write / ? # as %2F %3F %23."
    # Without these, a read can block for ever after a disconnect.
    timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, STREAM_TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, STREAM_TIMEOUT_MS]
    return _camera(name, remedy, f"{scheme}://{rest}", cv2.CAP_FFMPEG, timeouts, patience=STREAM_TIMEOUT_MS / 1000)


def _camera(name: str, remedy: str, *target: object, patience: float = math.inf) -> Source:
    def frames() -> Iterator[Pixels]:
        capture = import_opencv().VideoCapture(*target)
        if not capture.isOpened():
            raise CilError(f"Cannot open {name}. {remedy}")
        with closing(captured_frames(capture)) as captured:
            deadline = math.inf
            for frame in captured:
                # A read that times out still succeeds, with an old frame, once for each of FFmpeg's threads.
                if time.monotonic() >= deadline:
                    break
                yield frame
                deadline = time.monotonic() + patience
        raise CilError(f"No more frames come from {name}.")

    return Source(name, frames)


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
