"""Network streams from servers on this machine, and what is asked of a USB camera's driver."""

import shutil
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from io import BytesIO
from itertools import islice

import av
import numpy as np
import pytest

from cil.runtime.errors import CilError
from cil.runtime.video import import_opencv, sources, stream
from cil.runtime.video.feed import Feed
from cil.runtime.video.settings import CaptureSettings
from cil.runtime.video.sources import Source, parse_source

FRAMES = 12


def clip():
    with av.open(file := BytesIO(), "w", "matroska") as container:
        track = container.add_stream("libx264", 25, {"tune": "zerolatency"}, width=64, height=48)
        for number in range(FRAMES):
            container.mux(track.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), (20 * number, 0, 0), np.uint8))))
    return file.getvalue()


@contextmanager
def camera(certificate=None, *, then=lambda: None):
    """It answers any request with the clip over HTTP. Yields its port, and the requests that reached it."""
    requests, context = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if certificate:
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), context.wrap_socket(self.request, True) if certificate else self.request as link:
                if request := link.recv(4096):
                    requests.append(request)
                    link.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + clip())
                    then()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1], requests
        server.shutdown()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    path = tmp_path_factory.mktemp("tls") / "camera.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=camera -addext"
    files = "-out", path, "-keyout", path.with_suffix(".key")
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1", *files], check=True, capture_output=True)
    return path


def opened(url, **words):
    return parse_source(url, settings=CaptureSettings.parse(words)).open()


def test_a_stream_that_falls_silent_has_given_every_frame_and_then_ends(monkeypatch):
    monkeypatch.setattr(stream, "TIMEOUT_SECONDS", 2.0)
    done = threading.Event()
    with camera(then=lambda: done.wait(60)) as (port, _):
        frames = opened(f"http://127.0.0.1:{port}/")
        reds = [int(frame[0, 0, 0]) for frame in islice(frames, FRAMES)]  # a decoder's threads would hold some back
        with pytest.raises(CilError, match="No more frames"):
            next(frames)
        done.set()
    assert reds == pytest.approx(range(0, 20 * FRAMES, 20), abs=4)


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_an_unknown_certificate_is_named_and_never_gets_the_password(certificate, scheme):
    with camera(certificate) as (port, requests), pytest.raises(CilError, match=r"not trusted.*ca_file") as refusal:
        next(opened(f"{scheme}://admin:hunter2@127.0.0.1:{port}/live"))
    assert not requests and "hunter2" not in str(refusal.value) and refusal.value.__suppress_context__


@pytest.mark.parametrize("trust", ["ca_file", "verify", "system"])
def test_a_certificate_that_is_trusted_opens(certificate, trust, monkeypatch):
    words = {"ca_file": {"ca_file": str(certificate)}, "verify": {"verify": "false"}, "system": {}}[trust]
    if trust == "system":
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with camera(certificate) as (port, requests):
        assert next(opened(f"https://127.0.0.1:{port}/", **words)).shape == (48, 64, 3)
        with pytest.raises(CilError, match="Check its address"):  # this server does not speak RTSP
            next(opened(f"rtsps://127.0.0.1:{port}/", **words))
    assert requests[-1].startswith(b"OPTIONS rtsps://")


class Driver:
    """In place of OpenCV's capture: there is no USB camera here. It has 1080p only in MJPG."""

    def __init__(self, *_):
        self._cv2 = cv2 = import_opencv()
        self._values = {cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"YUYV"), cv2.CAP_PROP_FPS: 30}
        self._values |= {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FRAME_HEIGHT: 480}
        self.get, self.isOpened, self.release = self._values.get, lambda: True, lambda: None

    def set(self, key, value):
        is_size = key in (self._cv2.CAP_PROP_FRAME_WIDTH, self._cv2.CAP_PROP_FRAME_HEIGHT)
        if not is_size or self.get(self._cv2.CAP_PROP_FOURCC) == self._cv2.VideoWriter.fourcc(*"MJPG"):
            self._values[key] = value

    def read(self):
        return True, np.zeros((self.get(self._cv2.CAP_PROP_FRAME_HEIGHT), 8, 3), np.uint8)


@pytest.mark.parametrize(("words", "height", "notes"), [({"format": "mjpeg", "fps": "15"}, 1080, 0), ({}, 480, 1)])
def test_a_usb_camera_is_asked_for_its_format_first_and_a_refusal_is_noted(words, height, notes, monkeypatch):
    monkeypatch.setattr(import_opencv(), "VideoCapture", Driver)
    source = parse_source("0", may_be_unplugged=True, settings=CaptureSettings.parse(words | {"size": "1920×1080"}))
    assert len(next(source.open())) == height
    assert ["gives 640x480 in YUYV at 30" in note for note in source.playback.notes] == [True] * notes


@pytest.mark.parametrize(
    ("source", "words", "cause"),
    [
        ("0", {"size": "big"}, "such as 1920x1080"),
        ("0", {"fps": "0"}, "above 0"),
        ("0", {"format": "h265+"}, "four letters"),
        ("0", {"verify": "no"}, "verify does not apply to a USB camera"),
        ("rtsp://cam.example", {"size": "640x480"}, "size does not apply"),
        ("rtsp://cam.example", {"verify": "no"}, "verify does not apply"),
        ("rtsps://cam.example", {"ca_file": "missing.pem"}, "is not a file"),
        (".", {"fps": "5"}, "fps does not apply"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(source, words, cause):
    with pytest.raises(CilError, match=cause):
        parse_source(source, may_be_unplugged=True, settings=CaptureSettings.parse(words))


def test_a_csi_cameras_mode_goes_into_its_pipeline(monkeypatch):
    monkeypatch.setattr(sources, "_gstreamer", lambda name, pipeline: pipeline)
    pipeline = parse_source("csi://0", settings=CaptureSettings.parse({"size": "1920x1080", "fps": "7.5"}))
    assert "width=1920,height=1080,format=NV12,framerate=15/2" in pipeline


def test_an_image_is_read_only_once_it_is_due():
    reads, frames, stop = [], [], threading.Event()

    def images():
        while True:
            reads.append(time.monotonic())
            yield np.zeros((1, 1, 3), np.uint8)

    feed = Feed(Source("folder", images, rate=10, lossless=True))
    threading.Thread(target=feed.read, args=[stop], daemon=True).start()
    while len(frames) < 2:
        frames += filter(None, [feed.take()])
    stop.set()
    assert reads[0] + 0.1 <= frames[1].arrived + 0.001 and frames[1].arrived <= reads[1]
