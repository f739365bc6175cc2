"""Local cameras, through OpenCV, which is imported only when one is used."""

import logging
import os
from collections.abc import Generator
from typing import Any

from cil.runtime.arrays import Pixels
from cil.runtime.errors import needs_extra
from cil.runtime.video.settings import CaptureSettings

FPS_TOLERANCE = 0.02  # so that 29.97 passes for 30

log = logging.getLogger(__name__)


def import_opencv() -> Any:
    os.environ["OPENCV_LOG_LEVEL"] = "SILENT"  # it would print a pipeline, password included
    with needs_extra("camera", "Reading a camera"):
        import cv2
    return cv2


def ask_for(settings: CaptureSettings, capture: Any, name: str) -> list[str]:
    """Returns a note if the driver grants something else, which it does without a word."""
    if settings == CaptureSettings():
        return []
    cv2 = import_opencv()
    if settings.format:  # first, because the sizes and rates on offer depend on it
        capture.set(cv2.CAP_PROP_FOURCC, int.from_bytes(settings.format.encode(), "little"))
    if settings.size:
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, settings.size[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, settings.size[1])
    if settings.fps:
        capture.set(cv2.CAP_PROP_FPS, settings.fps)
    size = round(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), round(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    code = max(0, int(capture.get(cv2.CAP_PROP_FOURCC))).to_bytes(4, "little").decode("ascii", "replace").strip("\0")
    fps = capture.get(cv2.CAP_PROP_FPS)
    granted = f"{name} gives {size[0]}x{size[1]} in {code or 'an unknown format'} at {fps:.3g} frames a second"
    same_rate = not settings.fps or abs(fps / settings.fps - 1) < FPS_TOLERANCE
    if settings.size in (None, size) and settings.format in (None, code) and same_rate:
        log.info("%s.", granted)
        return []
    return [f"{granted}, which is not what was asked. List its modes with: v4l2-ctl --list-formats-ext -d {name}"]


def captured_frames(capture: Any) -> Generator[Pixels, None, None]:
    """RGB frames until a read fails. The capture is released afterwards."""
    cv2 = import_opencv()
    try:
        while (result := capture.read())[0]:
            yield cv2.cvtColor(result[1], cv2.COLOR_BGR2RGB)
    finally:
        capture.release()
