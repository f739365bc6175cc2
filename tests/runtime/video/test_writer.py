from fractions import Fraction

import av
import numpy as np
import pytest
from runtime.video.clips import changing_size, counting, encode, grey, number_of

from cil.runtime.video import VideoFile, VideoWriter


def copy(path):
    video, target = VideoFile(path), path.with_name("copy.mp4")
    with VideoWriter(target, video.rate, like=video) as writer:
        for frame in video.frames():
            writer.write(frame.pixels, frame.time, frame.duration)
    return target


def stamps(path):
    with av.open(str(path)) as file:
        return [frame.pts * frame.time_base for frame in file.decode(video=0)]


@pytest.mark.parametrize("timing", [{"times": [0, 0.033, 0.066, 1, 2.5, 60]}, {"rate": Fraction(105611, 500)}])
def test_a_copy_has_the_exact_times_of_its_input(tmp_path, timing):
    path = counting(tmp_path / "a.mov", 6, **timing)
    assert stamps(copy(path)) == stamps(path)


@pytest.mark.parametrize(("size", "codec"), [((64, 48), "h264"), ((65, 47), "vp9")])
def test_every_size_is_kept_in_a_codec_that_browsers_play(tmp_path, size, codec):
    with VideoWriter(path := tmp_path / "a.mp4", 10) as writer:
        for number in range(3):
            writer.write(grey(number, *size))
    with av.open(str(path)) as file:
        stream = file.streams.video[0]
        assert (stream.name, stream.pix_fmt, (stream.width, stream.height)) == (codec, "yuv420p", size)
        assert file.duration == 300_000
    assert [number_of(pixels) for pixels in VideoFile(path)] == [0, 1, 2]


@pytest.mark.parametrize("matrix", [1, 2, 6])
@pytest.mark.parametrize("colour_range", [1, 2])
def test_a_copy_keeps_colours_and_the_shape_of_its_pixels(tmp_path, matrix, colour_range):
    def declare(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, colour_range
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        stream.set_display_rotation(90)

    path = encode(tmp_path / "a.mp4", [np.full((48, 64, 3), (200, 90, 40), np.uint8)], prepare=declare)
    (before,), (after,) = VideoFile(path), VideoFile(target := copy(path))
    assert np.abs(before.astype(int) - after).max() <= 3
    with av.open(str(target)) as file:
        stream = file.streams.video[0]
        assert (stream.codec_context.colorspace, stream.sample_aspect_ratio) == (matrix, Fraction(3, 4))


def test_a_frame_of_another_size_is_fitted_without_stretching(tmp_path):
    *_, last = VideoFile(copy(changing_size(tmp_path / "a.ts")))
    assert last.shape == (48, 64, 3) and (last[24, :, 0] > 35).sum() == 24


def test_an_interrupted_video_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), VideoWriter(path, 10) as writer:
        for _ in range(50):
            writer.write(grey(0))
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"
