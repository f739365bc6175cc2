"""What several cameras, a still scene and a lost broker cost.

    python benchmarks/cameras.py MODEL VIDEO {four,still,broker}... [--seconds 30]

four: one camera and then four play VIDEO in a real server.
still: VIDEO's first frame with fresh noise in every frame, with and without patch reuse.
broker: mosquitto is killed and started again while two cameras run.
"""

import argparse
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import psutil
from serving import Server, serving

from cil.runtime.arrays import Pixels
from cil.runtime.video import VideoFile, VideoWriter

FRAMES = 20
NOISE_SIGMA = 4  # levels of 255


class Bench:
    def __init__(self, model: Path, video: Path, work: Path, seconds: float) -> None:
        self._model, self._video, self._work, self._seconds = model, VideoFile(video.resolve()), work, seconds

    def four(self) -> None:
        for count in (1, 4):
            with serving("--model", self._model, "--cameras", self._site(self._video.path, count)) as server:
                frames, cpu, wall = self._measure(server, warm_up=2 * count)
                memory = psutil.Process(server.pid).memory_info().rss / 2**20
            print(f"{count}: {frames / wall:.2f} frames a second, {frames / cpu:.2f} a CPU second, {memory:.0f} MiB")

    def still(self) -> None:
        first, rng = next(iter(self._video)), np.random.default_rng(0)
        noisy = (first + rng.normal(0, NOISE_SIGMA, first.shape) for _ in range(FRAMES * 2))
        clip = self._clip(pixels.round().clip(0, 255).astype(np.uint8) for pixels in noisy)
        start, count = time.process_time(), sum(1 for _ in VideoFile(clip))
        print(f"Decoding alone: {(time.process_time() - start) / count * self._video.rate:.1%} of a core")
        for flag in ("--no-reuse", "--reuse"):
            with serving("--model", self._model, "--source", clip, flag) as server:
                frames, cpu, wall = self._measure(server, warm_up=4)
            print(f"{flag}: {cpu / wall:.1%} of a core, for {frames / wall:.1f} results a second")

    def broker(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        clip = self._clip(islice(self._video, FRAMES * 2))
        site = self._site(clip, 2, mqtt={"host": "127.0.0.1", "port": port})
        with serving("--model", self._model, "--cameras", site) as server, ThreadPoolExecutor(1) as pool:
            self._measure(server, warm_up=4, seconds=0)
            with _mosquitto(port):
                print(f"With the broker: {self._gaps(server)}")
                after_the_kill = pool.submit(self._gaps, server)
                time.sleep(1)
            print(f"Killed: {after_the_kill.result()}")
            with _mosquitto(port):
                print(f"Started again: {self._gaps(server)}")
                clip.unlink()  # the counts then stand still
                while server.metrics()['cil_camera_up{camera="c0"}'] or not server.metrics()["cil_mqtt_connected"]:
                    time.sleep(0.5)
                time.sleep(5)
                print("Retained numbers that equal the last event's: {} of {}".format(*_compare(server, port)))

    def _measure(self, server: Server, warm_up: int, seconds: float | None = None) -> tuple[float, float, float]:
        """Results, CPU seconds and wall seconds."""

        def now() -> tuple[float, float, float]:
            return server.metrics()["cil_frames_total"], sum(psutil.Process(server.pid).cpu_times()[:2]), time.time()

        def just_after(frames: float) -> tuple[float, float, float]:
            list(takewhile(lambda _: now()[0] < frames, server.events()))
            return now()

        start = just_after(warm_up)
        time.sleep(self._seconds if seconds is None else seconds)
        frames, cpu, wall = np.subtract(just_after(0), start).tolist()
        return frames, cpu, wall

    def _gaps(self, server: Server) -> str:
        end = time.monotonic() + self._seconds / 3
        moments = [time.monotonic() for _ in takewhile(lambda _: time.monotonic() < end, server.events())]
        gaps = np.diff([*moments, time.monotonic()])
        return f"{np.median(gaps):.2f} s between results, and {gaps.max():.2f} s at most"

    def _clip(self, frames: Iterable[Pixels]) -> Path:
        with VideoWriter(path := self._work / "clip.mp4", self._video.rate) as writer:
            for pixels in frames:
                writer.write(pixels)
        return path

    def _site(self, source: Path, count: int, **more: object) -> Path:
        height, width = next(iter(self._video)).shape[:2]
        quarter = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        zones = {f"z{x}{y}": ((quarter + np.array([x, y])) * [width / 2, height / 2]).tolist() for x, y in quarter}
        camera = {"source": str(source), "zones": zones, "lines": {"middle": [[width / 2, 0], [width / 2, height]]}}
        (path := self._work / "site.yaml").write_text(
            json.dumps({"cameras": {f"c{n}": camera for n in range(count)}} | more)
        )
        return path


@contextmanager
def _mosquitto(port: int) -> Iterator[None]:
    """Without a configuration file, it listens on loopback alone."""
    with subprocess.Popen(["mosquitto", "-p", str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def _compare(server: Server, port: int) -> tuple[int, int]:
    from paho.mqtt.client import Client
    from paho.mqtt.enums import CallbackAPIVersion

    with server.open("/live.json?camera=c0") as reply:
        event = json.load(reply)["picture"]
    wanted = {f"cil/c0/count/{name}": count for name, count in event["counts"].items()}
    for kind, measures in {
        "zones": ("counts", "entries", "seconds", "covered"),
        "lines": ("forward", "backward"),
    }.items():
        for place, measure in ((place, measure) for place in event[kind] for measure in measures):
            topic = f"cil/c0/{kind}/{place['name']}/{measure.replace('counts', 'count')}"
            wanted |= {f"{topic}/{name}": number for name, number in place[measure].items()}
    client, retained = Client(CallbackAPIVersion.VERSION2), {}
    client.on_message = lambda _client, _data, message: retained.update({message.topic: message.payload.decode()})
    client.connect("127.0.0.1", port)
    client.subscribe("cil/c0/#")
    for _ in range(4 * len(wanted)):
        client.loop(0.02)
    return sum(retained.get(topic) == str(number) for topic, number in wanted.items()), len(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("video", type=Path)
    parser.add_argument("parts", nargs="+", choices=["four", "still", "broker"])
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(arguments.model, arguments.video, Path(work), arguments.seconds)
        for part in arguments.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
