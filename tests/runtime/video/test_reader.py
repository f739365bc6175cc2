import av
import numpy as np
import pytest
from runtime.video.clips import changing_size, counting, cut_short, encode, number_of, packet_spans, with_dropout

from cil.runtime.errors import CilError
from cil.runtime.video import VIDEO_SUFFIXES, VideoFile


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("12:30 %d é.mp4", {}),
        ("fragments.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("late.mkv", {"output_ts_offset": "5"}),
        ("b-frames.avi", {}),
        ("a.mts", {}),
        ("a.flv", {}),
        ("a.wmv", {"codec": "wmv2"}),
        ("a.264", {}),
        ("a.h265", {"codec": "libx265", "options": {"x265-params": "log-level=none"}}),
        ("a.mjpeg", {"codec": "mjpeg", "rate": 25}),
    ],
)
def test_an_intact_file_gives_every_frame_in_time_and_no_note(tmp_path, name, options):
    video = VideoFile(counting(tmp_path / name, **options))
    frames = list(video.frames())
    assert video.path.suffix in VIDEO_SUFFIXES
    assert [(frame.number, number_of(frame.pixels)) for frame in frames] == [(n, n) for n in range(12)]
    assert [frame.time for frame in frames] == pytest.approx(np.arange(12) / options.get("rate", 10))
    assert video.notes == []


def test_frames_keep_uneven_times(tmp_path):
    times = [0, 0.033, 0.066, 1, 2.5, 60]
    video = VideoFile(counting(tmp_path / "a.mp4", 6, times=times))
    assert [frame.time for frame in video.frames()] == pytest.approx(times)
    assert video.notes == []


def test_a_damaged_packet_costs_one_frame_and_the_others_keep_their_numbers(tmp_path):
    video = VideoFile(with_dropout(tmp_path / "a.mp4"))
    for _ in range(2):  # a second reading counts afresh
        assert [(frame.number, number_of(frame.pixels)) for frame in video.frames()] == [
            (n, n) for n in range(12) if n != 4
        ]
        (note,) = video.notes
        assert "a.mp4 is damaged from about 0.4 s: 1 frame could not be decoded." in note


@pytest.mark.parametrize(
    ("name", "options", "ending"),
    [
        ("a.mp4", {"movflags": "+faststart"}, "after 5 frames of the 12 that it declares."),
        ("a.avi", {}, "after 5 frames of the 12 that it declares."),
        ("a.mkv", {}, "after 5 frames."),
    ],
)
def test_a_file_that_ends_early_says_so(tmp_path, name, options, ending):
    video = VideoFile(cut_short(tmp_path / name, **options))
    assert len(list(video)) == 5
    assert "is cut short" in video.notes[-1] and video.notes[-1].endswith(ending)


def test_frames_before_the_first_key_frame_are_reported(tmp_path):
    path = counting(tmp_path / "a.ts", options={"g": "6", "bf": "0", "sc_threshold": "0"})
    path.write_bytes(path.read_bytes()[packet_spans(path)[2][0] :])
    video = VideoFile(path)
    assert [number_of(pixels) for pixels in video] == list(range(6, 12))
    assert "4 frames could not be decoded" in video.notes[0]


def test_frames_that_an_edit_list_hides_are_no_loss(tmp_path):
    video = VideoFile(counting(tmp_path / "a.mp4", times=[(n - 3) / 10 for n in range(12)]))
    assert [number_of(pixels) for pixels in video] == list(range(3, 12))
    assert video.notes == []


def test_joined_recordings_keep_their_sizes_and_time_goes_on(tmp_path):
    frames = list(VideoFile(changing_size(tmp_path / "a.ts")).frames())
    assert [frame.pixels.shape[1::-1] for frame in frames] == [(64, 48)] * 3 + [(32, 64)] * 3
    assert [frame.time for frame in frames] == pytest.approx(np.arange(6) / 10)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_frame_is_turned_and_mirrored_as_a_player_shows_it(tmp_path, turns, mirrored):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:16, :32] = 255

    def turn(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)  # anticlockwise, and then mirrored

    (pixels,) = VideoFile(encode(tmp_path / "a.mov", [stored], prepare=turn))
    shown = np.rot90(stored, turns)[:, :: -1 if mirrored else 1]
    assert np.array_equal(pixels > 127, shown > 127)


@pytest.mark.parametrize(("layout", "low"), [("gray16le", 7800), ("gray12le", 1000)])
def test_thermal_video_keeps_its_contrast_under_a_value_range(tmp_path, layout, low):
    values = np.full((48, 64), low, np.uint16)
    values[:, 32:] += 120
    with av.open(str(path := tmp_path / "a.mkv"), "w") as file:
        stream = file.add_stream("ffv1", 10, width=64, height=48, pix_fmt=layout)
        file.mux(stream.encode(av.VideoFrame.from_ndarray(values, layout)) + stream.encode(None))
    (frame,) = VideoFile(path).frames((low, low + 120))
    assert frame.pixels[0, [0, -1]].tolist() == [[0, 0, 0], [255, 255, 255]]


def test_what_is_no_video_is_refused_with_its_cause(tmp_path):
    (tmp_path / "text.mp4").write_text("text")
    (tmp_path / "empty.h264").touch()
    with av.open(str(tmp_path / "sound.mkv"), "w") as file:
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), layout="mono")
        silence.sample_rate = 8000
        file.mux(file.add_stream("pcm_s16le", 8000).encode(silence))
    causes = {"text.mp4": "no video", "empty.h264": "", "sound.mkv": "no video track", "gone.mp4": "No such file"}
    for name, cause in causes.items():
        with pytest.raises(CilError, match=f"{name} cannot be read as a video: .*{cause}"):
            VideoFile(tmp_path / name)
