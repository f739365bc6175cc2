"""Video files and network streams through PyAV, and local cameras through OpenCV."""

from cil.runtime.inputs import VIDEO_SUFFIXES
from cil.runtime.video.capture import captured_frames, import_opencv
from cil.runtime.video.reader import VideoFile, VideoFrame
from cil.runtime.video.writer import VideoWriter

__all__ = ["VIDEO_SUFFIXES", "VideoFile", "VideoFrame", "VideoWriter", "captured_frames", "import_opencv"]
