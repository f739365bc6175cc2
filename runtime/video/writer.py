"""Writing an MP4 file that browsers play."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from PIL import Image, ImageOps

from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.files import WholeFiles, blaming
from cil.runtime.video.look import BT709, Look
from cil.runtime.video.reader import VideoFile

# Without B-frames, MP4 keeps uneven times exactly.
_H264 = "libx264", {"preset": "veryfast", "crf": "18", "bf": "0"}
# The H.264 that browsers play has no odd widths or heights, and VP9 has.
_VP9 = "libvpx-vp9", {"deadline": "realtime", "cpu-used": "6", "crf": "20", "b": "0"}


class VideoWriter:
    """The file appears, whole, at `close`. A `with` block that fails leaves none.

    The first frame sets the size, and frames of another size are fitted into it.
    With `like`, the file gets that video's clock, pixel shape and colour space.
    """

    def __init__(self, path: Path, rate: float, *, like: VideoFile | None = None) -> None:
        self._path, self._files = path, WholeFiles()
        self._rate = Fraction(rate).limit_denominator(1001)
        self._time_base = like.time_base if like else 1 / self._rate
        self._look = like.look if like else Look()
        self._converter = VideoReformatter()
        self._container: OutputContainer | None = None
        self._durations: dict[int | None, int] = {}  # by stamp, of the frames that the encoder holds
        self._last_stamp, self._next_time = -1, 0.0
        self.refitted = 0  # frames whose size was not that of the first

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.close()
        else:
            self._abandon()

    def write(self, frame: Pixels, time: float | None = None, duration: float | None = None) -> None:
        """`time` and `duration` are in seconds. Without them the frame follows the last one, at the writer's rate."""
        time = self._next_time if time is None else time
        duration = duration or float(1 / self._rate)
        stamp = max(round(time / self._time_base), self._last_stamp + 1)
        self._durations[stamp] = max(1, round(duration / self._time_base))
        self._last_stamp, self._next_time = stamp, time + duration
        with blaming(self._path):
            container = self._container or self._start(frame)
            picture = self._convert(frame, container.streams.video[0])
            picture.pts, picture.time_base = stamp, self._time_base
            self._encode(container, picture)

    def close(self) -> None:
        if self._container is None:
            return
        try:
            with blaming(self._path):
                self._encode(self._container, None)
                self._container.close()
            self._files.commit()
        finally:
            self._abandon()

    def _abandon(self) -> None:
        container, self._container = self._container, None
        if container is not None:
            with suppress(av.FFmpegError):
                container.close()
        self._files.discard()

    def _start(self, frame: Pixels) -> OutputContainer:
        height, width = frame.shape[:2]
        temporary = self._files.temporary_for(self._path).resolve()
        # With its index first, the file plays while it still loads.
        container = av.open(str(temporary), "w", "mp4", options={"movflags": "+faststart"})
        self._container = container
        codec, options = _VP9 if width % 2 or height % 2 else _H264
        stream = container.add_stream(codec, self._rate, dict(options))
        assert isinstance(stream, av.VideoStream)
        encoder, look = stream.codec_context, self._look
        encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
        stream.time_base = encoder.time_base = self._time_base
        encoder.sample_aspect_ratio = look.pixel_aspect
        encoder.colorspace, encoder.color_range = look.matrix, ColorRange.MPEG
        encoder.color_primaries, encoder.color_trc = look.primaries, look.transfer
        return container

    def _convert(self, frame: Pixels, stream: av.VideoStream) -> av.VideoFrame:
        if frame.shape[:2] != (stream.height, stream.width):
            frame = np.asarray(ImageOps.pad(Image.fromarray(frame), (stream.width, stream.height)))
            self.refitted += 1
        return self._converter.reformat(
            av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709 if self._look.matrix == BT709 else Colorspace.ITU601,
            dst_color_range=ColorRange.MPEG,
        )

    def _encode(self, container: OutputContainer, picture: av.VideoFrame | None) -> None:
        try:
            packets = container.streams.video[0].encode(picture)
        except av.FFmpegError as error:
            raise CilError(f"Cannot encode {self._path}: {error.strerror}. Scale the video down.") from error
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts)
            container.mux(packet)
