"""What the station's benchmarks share: a small model of a ball, and a network camera that can be cut."""

import io
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from PIL import Image
from timing import time_cil

from cil.tools.scenes import draw_scene, write_segmentation

SIZE_WH = (320, 240)
RATE = 25


def ball_model(work: Path, size: str) -> Path:
    """The real backbone. It is learned once for each size, and kept in `work`."""
    if not (model := work / f"ball-{size}").exists():
        images = write_segmentation(work / "balls", ["ball"], 10, unlabelled=["crate"], size_wh=SIZE_WH)
        time_cil("learn", "--new-classes", images, "--size", size, "--device", "cpu", "--model", model)
    return model


def picture(*names: str) -> bytes:
    file = io.BytesIO()
    Image.fromarray(draw_scene(names, SIZE_WH, np.random.default_rng(1))[0]).save(file, "JPEG", quality=90)
    return file.getvalue()


class NetworkCamera(ThreadingHTTPServer):
    """Motion JPEG on loopback. A frame shows what `jpeg` is at the moment when it is sent."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Stream)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.jpeg, self.cut = picture("crate"), False


class _Stream(BaseHTTPRequestHandler):
    server: NetworkCamera
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
        with suppress(OSError):
            while not self.server.cut:
                jpeg = self.server.jpeg
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                self.wfile.write(head + jpeg + b"\r\n")
                time.sleep(1 / RATE - time.monotonic() % (1 / RATE))


@contextmanager
def network_camera() -> Iterator[NetworkCamera]:
    with NetworkCamera() as camera:
        threading.Thread(target=camera.serve_forever, daemon=True).start()
        try:
            yield camera
        finally:
            camera.cut = True
            camera.shutdown()
