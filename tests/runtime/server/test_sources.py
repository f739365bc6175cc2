import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from itertools import islice

import numpy as np
import pytest
from runtime.server.harness import flag, png, serving, until, write_clip
from support import run_cil

from cil.runtime.errors import CilError
from cil.runtime.video import import_opencv, sources
from cil.runtime.video.feed import Feed
from cil.runtime.video.sources import Source, parse_source


class Clock:
    """In place of the stop event. It notes each pause, and stops after so many."""

    def __init__(self, pauses):
        self.pauses, self._left = [], pauses

    def is_set(self):
        return len(self.pauses) >= self._left

    def wait(self, seconds):
        if seconds > 0:
            self.pauses.append(seconds)
        return self.is_set()


def camera(*sessions):
    """Each time that it is opened, it gives the next number of frames and then fails."""
    counts = iter(sessions)

    def frames():
        yield from (np.full((1, 1, 3), number, np.uint8) for number in range(next(counts)))
        raise CilError("Gone.")

    return Source("camera", frames)


def test_only_the_newest_frame_is_kept_and_the_rest_are_counted():
    feed = Feed(camera(5))
    feed.read(Clock(1))
    assert (feed.take().pixels.max(), feed.dropped, feed.take()) == (4, 4, None)


def test_back_off_doubles_to_a_limit_and_starts_again_after_a_frame():
    feed, clock = Feed(camera(0, 0, 0, 0, 0, 0, 0, 1, 0)), Clock(9)
    feed.read(clock)
    assert clock.pauses == [0.25, 0.5, 1, 2, 4, 8, 8, 0.25, 0.5]
    assert (feed.connected, feed.problem) == (False, "Gone. Trying again.")


def test_a_camera_that_hangs_is_reported_until_it_answers(monkeypatch):
    monkeypatch.setattr("cil.runtime.video.feed.SILENCE_SECONDS", 0.2)
    answer, stop = threading.Event(), threading.Event()

    def frames():
        answer.wait()
        while True:
            yield flag()

    feed = Feed(Source("camera", frames, rate=100))
    threading.Thread(target=feed.read, args=[stop], daemon=True).start()
    assert "No frame has come from camera" in until(lambda: feed.take() or feed.problem)
    answer.set()
    until(lambda: feed.connected and not feed.problem)
    stop.set()


def test_a_folder_is_shown_in_order_and_none_of_it_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "IMAGES_A_SECOND", 1000)
    for number in (1, 2, 10):
        (tmp_path / f"frame{number}.png").write_bytes(png(flag(8 * number)))
    (tmp_path / "frame3.png").write_bytes(b"half written")
    feed, stop = Feed(parse_source(str(tmp_path))), threading.Event()
    threading.Thread(target=feed.read, args=[stop], daemon=True).start()
    widths = [until(feed.take).pixels.shape[1] for _ in range(4)]
    assert (widths, feed.dropped) == ([8, 16, 80, 8], 0)
    stop.set()


def test_a_video_plays_in_a_loop(model, tmp_path):
    with serving(model, "--source", write_clip(tmp_path / "12:30.mp4", frames=3)) as server:
        events = list(islice(server.events(), 8))
        assert server.metric("cil_source_reconnects_total") == 0
    assert events[-1]["time"] > events[0]["time"]
    assert [event["classes"][0]["box"] for event in events] == [[16, 0, 16, 48]] * 8


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://admin:hunter2@cam.example:554/live", "rtsp://cam.example:554"),
        ("RTSP://admin:x@hunter2@[::1]/live", "rtsp://[::1]"),
        ("rtsp://cam.example/user=admin&password=hunter2", "rtsp://cam.example"),
        ("http://cam.example?pwd=hunter2", "http://cam.example"),
        ("rtsp://admin:12/hunter2@cam.example/live", "the rtsp stream"),
        ("rtsp://admin:12#hunter2@cam.example", "the rtsp stream"),
        ("rtsp://cam.example/?password=x@hunter2", "the rtsp stream"),
        ("rtsp://admin:hunter2", "the rtsp stream"),
    ],
)
def test_a_source_name_holds_no_password(url, name):
    assert parse_source(url).name == name  # nothing is opened until frames are asked for


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rstp://admin:hunter2@cam.example", "not a file"),
        ("rtsp:/admin:hunter2@cam.example/" + "x" * 300, "not a file"),
        ("missing.mp4", "'missing.mp4' is not a file"),
        ("", "not a file"),
        ("977", "no camera /dev/video977"),
        ("csi://0", "GStreamer"),
        ("gst:rtspsrc user-pw=hunter2", "GStreamer"),
    ],
)
def test_a_source_that_cannot_work_is_refused_at_once(text, cause, monkeypatch):
    monkeypatch.setattr(sources, "has_gstreamer", lambda: False)
    with pytest.raises(CilError, match=cause) as refusal:
        parse_source(text)
    assert "hunter2" not in str(refusal.value)


def test_a_csi_camera_is_asked_for_through_gstreamer(monkeypatch):
    """Only the request is checked: there is no such camera here."""
    cv2, calls = import_opencv(), []
    closed = cv2.VideoCapture()
    monkeypatch.setattr(sources, "has_gstreamer", lambda: True)
    monkeypatch.setattr(cv2, "VideoCapture", lambda *target: calls.append(target) or closed)
    with pytest.raises(CilError, match="Cannot open csi://1"):
        next(parse_source("csi://1").open())
    ((pipeline, interface),) = calls
    assert pipeline.startswith("nvarguscamerasrc sensor-id=1 ") and "format=BGR ! appsink" in pipeline
    assert interface == cv2.CAP_GSTREAMER


def test_a_roi_outside_a_recording_is_refused_at_the_start(model, tmp_path):
    result = run_cil("serve", "--model", model, "--source", write_clip(tmp_path / "a.mp4"), "--roi", "0,0,65,48")
    assert result.returncode == 2 and "outside a frame of 64x48" in result.stderr


MEDIAMTX = """
logLevel: info
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
authInternalUsers:
  - {{user: admin, pass: hunter2, permissions: [{{action: publish}}, {{action: read}}]}}
paths: {{live: {{}}}}
"""


@contextmanager
def running(command, log):
    with (
        log.open("w") as file,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file) as process,
    ):
        try:
            yield
        finally:
            process.kill()


@contextmanager
def rtsp_camera(folder, url):
    with ExitStack() as stack:
        stack.enter_context(running(["mediamtx", folder / "mediamtx.yml"], folder / "mediamtx.log"))
        until(lambda: "listener opened" in (folder / "mediamtx.log").read_text())
        encode = "ffmpeg -re -f lavfi -i color=red:64x48:r=20,noise=c0s=60 -c:v libx264 -g 5 -tune zerolatency"
        send = f"-f rtsp -rtsp_transport tcp {url}"
        stack.enter_context(running(f"{encode} {send}".split(), folder / "ffmpeg.log"))
        yield


@pytest.mark.skipif(not (shutil.which("mediamtx") and shutil.which("ffmpeg")), reason="needs mediamtx and ffmpeg")
def test_rtsp_reconnects_to_a_real_server_and_keeps_its_password(model, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (tmp_path / "mediamtx.yml").write_text(MEDIAMTX.format(port=port))
    url, shown = f"rtsp://admin:hunter2@127.0.0.1:{port}/live", ""
    with serving(model, "--source", url) as server:
        for _ in range(2):
            until(lambda: server.status()["problems"])
            assert server.http.post("/predict", content=png(flag())).status_code == 200
            shown += "".join(server.http.get(path).text for path in ("/", "/status", "/live.json", "/metrics"))
            with rtsp_camera(tmp_path, url):
                until(lambda: server.status()["source"]["connected"])
                (red,) = next(server.events())["classes"]
                assert (red["class"], red["area"], server.status()["problems"]) == ("red", 64 * 48, [])
    assert f"Reading rtsp://127.0.0.1:{port} again" in server.log
    assert "hunter2" not in shown + server.log + server.greeting
