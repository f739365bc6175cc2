"""What the serving benchmarks share: a server of their own, and its metrics."""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

# No proxy from the environment: the server is on this machine.
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Server:
    url: str
    pid: int

    def open(self, path: str, body: bytes | None = None) -> Any:
        return opener.open(self.url + path, body, timeout=60)

    def metrics(self) -> dict[str, float]:
        with self.open("/metrics") as reply:
            lines = [line.rsplit(" ", 1) for line in reply.read().decode().splitlines() if line[0] != "#"]
        return {name: float(value) for name, value in lines}

    def events(self) -> Iterator[dict[str, Any]]:
        with self.open("/events") as reply:
            yield from (json.loads(line[5:]) for line in reply if line.startswith(b"data:"))


@contextmanager
def serving(*arguments: object) -> Iterator[Server]:
    command = [sys.executable, "-m", "cil", "serve", "--port", "0", *map(str, arguments)]
    with (
        tempfile.TemporaryDirectory() as data,  # so that no totals go into the user's own folder
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"CIL_DATA": data}) as process,
    ):
        try:
            if not process.stdout or not (line := process.stdout.readline()):
                sys.exit("The server did not start.")
            yield Server(line.split()[-1], process.pid)
        finally:
            process.terminate()
    if process.returncode:
        sys.exit(f"The server ended with status {process.returncode}.")
