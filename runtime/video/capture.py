"""Cameras and streams, through OpenCV, which is imported only when one is used."""

import os
from collections.abc import Generator
from typing import Any

from cil.runtime.arrays import Pixels
from cil.runtime.errors import needs_extra


def import_opencv() -> Any:
    # FFmpeg and OpenCV would print a stream's URL, password included.
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    os.environ["OPENCV_LOG_LEVEL"] = "SILENT"
    # Otherwise OpenCV opens one stream at a time, and each silent camera makes all the others wait for its timeout.
    os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "true")
    with needs_extra("camera", "Reading a camera"):
        import cv2
    return cv2


def captured_frames(capture: Any) -> Generator[Pixels, None, None]:
    """RGB frames until a read fails. The capture is released afterwards."""
    cv2 = import_opencv()
    try:
        while (result := capture.read())[0]:
            yield cv2.cvtColor(result[1], cv2.COLOR_BGR2RGB)
    finally:
        capture.release()
