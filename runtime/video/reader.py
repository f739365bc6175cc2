"""Reading a video file: every frame that can be decoded, with its own time and size."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.video.decoding import Decoding
from cil.runtime.video.look import Look, Orientation
from cil.runtime.video.losses import Losses
from cil.runtime.vision.contrast import ValueRange, to_pixels
from cil.runtime.vision.images import MAX_PIXELS

DEFAULT_RATE = 25.0
MAX_RATE = 1000.0


@dataclass(frozen=True, eq=False)
class VideoFrame:
    pixels: Pixels  # upright RGB, at this frame's own size
    number: int  # from 0; a frame that the decoder rejects leaves its number unused
    time: float  # seconds since the first frame; it always rises
    duration: float  # seconds, as the file states it


class VideoFile:
    """Raises CilError at once unless a first frame decodes. It keeps no file open between readings."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.losses = Losses()  # of the newest reading; complete once that has reached the end
        with self._open() as container:
            stream = self._stream(container)
            rate = float(stream.average_rate or stream.guessed_rate or 0)
            self.rate = rate if 0 < rate <= MAX_RATE else DEFAULT_RATE  # the average, in frames a second
            self.time_base = stream.time_base or Fraction(1, 90_000)
            seconds = (container.duration or 0) / av.time_base
            self.length: int | None = stream.frames or round(seconds * self.rate) or None  # an estimate
            first = next(iter(Decoding(container, stream, self.rate)), None)
            if first is None:
                raise self._unreadable("none of its frames can be decoded")
            self._orientation = Orientation.of(first.picture)
            self.look = Look.of(stream, first.picture, self._orientation)

    def __iter__(self) -> Iterator[Pixels]:
        with closing(self.frames()) as frames:
            yield from (frame.pixels for frame in frames)

    def frames(self, value_range: ValueRange = None) -> Generator[VideoFrame, None, None]:
        """Each call reads the file from its start. Damage is passed over, and `notes` tells of it.

        `value_range` is the model's. It applies to grey video of more than 8 bits, as thermal cameras record.
        """
        with self._open() as container:
            decoding, converter = Decoding(container, self._stream(container), self.rate), VideoReformatter()
            self.losses = decoding.losses
            for picture, number, time, duration in decoding:
                if value_range is not None and _is_deep_grey(picture.format):
                    pixels = to_pixels(picture.to_ndarray(), value_range)
                else:
                    pixels = np.asarray(converter.reformat(picture, format="rgb24").to_ndarray(), np.uint8)
                yield VideoFrame(self._orientation.upright(pixels), number, time, duration)

    @property
    def notes(self) -> list[str]:
        """What the newest reading has lost, in sentences that name the file."""
        return self.losses.notes(self.path)

    def _open(self) -> InputContainer:
        try:
            # Absolute, because FFmpeg takes a name such as "12:30.mp4" for a URL.
            return av.open(str(self.path.resolve()), metadata_errors="replace")
        except OSError as error:
            raise CilError(f"{self.path} cannot be read as a video: {error.strerror}. Check the path.") from error
        except av.FFmpegError as error:
            raise self._unreadable("it is no video, or its recording was cut off before its index") from error

    def _stream(self, container: InputContainer) -> av.VideoStream:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream):
            raise self._unreadable("it has no video track")
        if stream.codec_context is None:
            raise self._unreadable("its codec is not one that FFmpeg decodes")
        if stream.width * stream.height > MAX_PIXELS:
            raise self._unreadable(f"its frames have more than {MAX_PIXELS:,} pixels")
        return stream

    def _unreadable(self, cause: str) -> CilError:
        return CilError(f"{self.path} cannot be read as a video: {cause}. Replace it, or convert it to H.264 in MP4.")


def _is_deep_grey(format: av.VideoFormat) -> bool:
    return len(format.components) == 1 and format.components[0].bits > 8
