"""How a player shows a video's pixels: which way up, how wide, and in which colours."""

from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np

from cil.runtime.arrays import Pixels

# Code points of ITU-T H.273.
UNSPECIFIED = 2
BT709, BT470BG, SMPTE170M = 1, 5, 6


@dataclass(frozen=True)
class Orientation:
    """One of the eight ways to turn and mirror a picture. The mirrors apply after the transposition."""

    transposed: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        """From the display matrix, which moves the pixel (x, y) to (ax + cy, bx + dy)."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def upright(self, pixels: Pixels) -> Pixels:
        turned = pixels.swapaxes(0, 1) if self.transposed else pixels
        return np.ascontiguousarray(turned[:: -1 if self.mirror_y else 1, :: -1 if self.mirror_x else 1])


@dataclass(frozen=True)
class Look:
    """What a video must declare so that upright frames look as they did in the file that they came from."""

    pixel_aspect: Fraction = Fraction(1)  # width over height
    matrix: int = SMPTE170M  # between RGB and YUV
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED

    @classmethod
    def of(cls, stream: av.VideoStream, frame: av.VideoFrame, orientation: Orientation) -> "Look":
        aspect = stream.sample_aspect_ratio or Fraction(1)
        # Players guess an unspecified matrix. Left unspecified, it gets the same guess as the input.
        kept = frame.colorspace in (UNSPECIFIED, BT709, BT470BG, SMPTE170M) and not frame.format.is_rgb
        return cls(
            pixel_aspect=1 / aspect if orientation.transposed else aspect,
            matrix=frame.colorspace if kept else SMPTE170M,
            primaries=stream.codec_context.color_primaries,
            transfer=stream.codec_context.color_trc,
        )
