"""Small videos, written with PyAV alone, whose frames can be told apart by their brightness."""

from fractions import Fraction

import av
import numpy as np

TICK = Fraction(1, 1000)


def grey(number, width=64, height=48):
    return np.full((height, width, 3), 20 + 10 * number, np.uint8)


def number_of(pixels):
    return round((pixels.mean() - 20) / 10)


def encode(path, frames, *, times=None, rate=10, codec="libx264", options=None, muxer=None, prepare=None, **container):
    """`times` are in seconds. `prepare` may change the stream before its first frame."""
    with av.open(str(path), "w", muxer, options=container) as file:
        stream = file.add_stream(codec, rate, options or {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        tick = stream.codec_context.time_base = TICK if times else 1 / Fraction(rate)
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = round(times[number] / TICK) if times else number, tick
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def counting(path, frames=12, **options):
    return encode(path, [grey(number) for number in range(frames)], **options)


def packet_spans(path):
    with av.open(str(path)) as file:
        return [(packet.pos, packet.size) for packet in file.demux(video=0) if packet.size]


def with_dropout(path, lost=4):
    """Twelve key frames, one of them overwritten."""
    start, size = packet_spans(counting(path, options={"g": "1"}))[lost]
    data = path.read_bytes()
    path.write_bytes(data[:start] + b"\xff" * size + data[start + size :])
    return path


def cut_short(path, kept=5, **options):
    """Twelve frames are declared."""
    start, _ = packet_spans(counting(path, codec="mpeg4", **options))[kept]
    path.write_bytes(path.read_bytes()[:start])
    return path


def changing_size(path):
    """Two recordings, joined as a recorder joins them: three frames of 64x48, then three of 32x64."""
    sizes = (64, 48), (32, 64)
    parts = [
        encode(path, [grey(3 * part + n, *size) for n in range(3)]).read_bytes() for part, size in enumerate(sizes)
    ]
    path.write_bytes(b"".join(parts))
    return path
