"""A real `cil serve` process without torch, and pictures whose right labels are known."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import httpx
import numpy as np
from PIL import Image
from support import BLUE, GREEN, RED

from cil.runtime.video import VideoWriter

_START = """
import sys
sys.modules["torch"] = None
from cil.runtime.server import limits
vars(limits).update({!r})
from cil.tools.cli import main
main()
"""


def flag(width=64, height=48):
    """Four upright stripes: black, red, green, blue."""
    return np.array([(0, 0, 0), RED, GREEN, BLUE], np.uint8)[flag_labels(width, height)]


def gravel():
    """Background to the toy model, with the light and detail that any model needs to judge a picture."""
    return np.random.default_rng(0).integers(20, 100, (48, 64, 1), np.uint8).repeat(3, axis=2)


def flag_labels(width=64, height=48):
    return np.tile(np.arange(width) * 4 // width, (height, 1))


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def write_clip(path, frames=10, rate=20):
    with closing(VideoWriter(path, rate)) as writer:
        for _ in range(frames):
            writer.write(flag())
    return path


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


class Server:
    def __init__(self, process, log):
        self.process, self._log = process, log
        self.greeting = process.stdout.readline()
        assert self.greeting, self.log
        self.url = self.greeting.split()[-1].replace("0.0.0.0", "127.0.0.1")
        self.address = self.url.removeprefix("http://")
        self.port = int(self.address.rpartition(":")[2])
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False, verify=False)

    @property
    def log(self):
        return self._log.read_text()

    def status(self):
        return self.http.get("/status").json()

    def metric(self, name):
        return next(
            float(line.split()[1]) for line in self.http.get("/metrics").iter_lines() if line.split()[0] == name
        )

    def events(self):
        with self.http.stream("GET", "/events") as reply:
            yield from (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))


@contextmanager
def serving(model, *arguments, limits=None, env=None):
    """It must end on SIGTERM with status 0, and without a traceback."""
    command = [sys.executable, "-c", _START.format(limits or {}), "serve", "--port", "0", "--model", model, *arguments]
    log, environment = model.with_name("server.log"), {**os.environ, **(env or {})}
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment) as process,
    ):
        try:
            server = Server(process, log)
            with server.http:
                yield server
            process.terminate()
            assert process.wait(60) == 0, server.log
            assert "Traceback" not in server.log, server.log
        finally:
            process.kill()
