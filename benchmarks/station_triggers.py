"""Triggers from libmodbus, while steps are swapped and the camera is cut. It needs Debian's libmodbus5.

The part is changed just before each trigger, so a verdict from an older frame is a wrong one half of the time.
For the latency, rounds of triggers take turns with rounds of bare passes, during which the camera is cut.

Usage: python benchmarks/station_triggers.py WORK [--count 1000] [--size 112x84] [--latency] [--zone]
"""

import argparse
import ctypes
import io
import json
import random
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from serving import Server, serving
from station_rig import RATE, ball_model, network_camera, picture

from cil import Predictor
from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.history import rename
from cil.runtime.vision.images import read_image

VERDICTS = {1: "pass", 2: "fail", 3: "cannot judge"}
READY = 1  # of the status word
SWAP_EVERY, CUT_EVERY, CUT_TRIGGERS, ROUND = 40, 100, 5, 20


class Plc:
    def __init__(self, port: int) -> None:
        self._library = ctypes.CDLL("libmodbus.so.5")
        self._library.modbus_new_tcp.restype = ctypes.c_void_p
        self._link = ctypes.c_void_p(self._library.modbus_new_tcp(b"127.0.0.1", port))
        self._call("set_slave", 1)
        self._call("set_response_timeout", 10, 0)
        self._call("connect")

    def read(self) -> tuple[int, int, int]:
        """The result's number, its verdict and the status word."""
        words = (ctypes.c_uint16 * 5)()
        self._call("read_input_registers", 0, 5, words)
        return words[0] << 16 | words[1], words[2], words[4]

    def await_ready(self, ready: bool = True) -> None:
        while bool(self.read()[2] & READY) != ready:
            time.sleep(0.02)

    def judge(self) -> tuple[int, str, float]:
        """The number, the verdict, and the seconds that it took."""
        before, start = self.read()[0], time.perf_counter()
        self._call("write_bit", 0, 1)
        self._call("write_bit", 0, 0)
        while (result := self.read())[0] == before:
            if result[1] == 1 or time.perf_counter() > start + 30:
                raise SystemExit("The last pass was left standing, or no answer came.")
            time.sleep(0.003)
        return result[0], VERDICTS[result[1]], time.perf_counter() - start

    def _call(self, name: str, *arguments: object) -> None:
        if getattr(self._library, f"modbus_{name}")(self._link, *arguments) < 0:
            raise SystemExit(f"libmodbus failed in {name}.")


def whole_pass_seconds(predictor: Predictor, jpeg: bytes) -> list[float]:
    frame, seconds = read_image(io.BytesIO(jpeg), "The picture"), []
    for _ in range(1 + ROUND):
        start = time.perf_counter()
        _ = predictor.predict(frame).objects
        seconds.append(time.perf_counter() - start)
    return seconds[1:]


def only_pass_since(before: dict[str, float], server: Server) -> list[float]:
    """The seconds of a trigger's pass by the server's clock, unless another pass ended meanwhile."""
    after = server.metrics()
    count, seconds = (after[key] - before[key] for key in ("cil_frame_seconds_count", "cil_frame_seconds_sum"))
    return [seconds] if count == 1 else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--size", default="112x84")
    parser.add_argument("--latency", action="store_true", help="No swaps, and no triggers during cuts.")
    parser.add_argument("--zone", action="store_true", help="The camera also counts in a zone.")
    options, rng = parser.parse_args(), random.Random(0)
    parts = {"pass": picture("crate"), "fail": picture("ball", "crate")}
    outcomes, numbers, seconds, beyond = Counter[str](), [], [], []
    with tempfile.TemporaryDirectory() as work, network_camera() as camera:
        model, rules = Path(work, "model"), Path(work, "rules.yaml")
        shutil.copytree(ball_model(options.work, options.size), model)
        zone = "zones:\n  left: [[0, 0], [160, 0], [160, 240], [0, 240]]\n" * options.zone
        rules.write_text(zone + "rules:\n  no ball: {classes: ball}\n")
        predictor, name = Predictor(model, engine="cpu"), "ball"
        passes = whole_pass_seconds(predictor, parts["fail"])
        with serving(
            "--model", model, "--engine", "cpu", "--source", camera.url, "--zones", rules, "--modbus", 0
        ) as server:
            plc = Plc(json.load(server.open("/status"))["modbus_port"])
            for count in range(1, options.count + 1):
                camera.cut = not options.latency and count % CUT_EVERY >= CUT_EVERY - CUT_TRIGGERS
                if not options.latency and count % SWAP_EVERY == 0:
                    rename(ModelFolder(model), name, name := f"ball {count}")
                if not camera.cut:
                    plc.await_ready()
                time.sleep(rng.uniform(0, max(1 / RATE, passes[0])))  # to any moment of a running pass
                truth, before = rng.choice(list(parts)), server.metrics() if options.latency else {}
                camera.jpeg = parts[truth]
                number, verdict, took = plc.judge()
                if options.latency:
                    beyond += [took - own for own in only_pass_since(before, server)]
                numbers.append(number)
                right = "cannot judge" if camera.cut else truth
                outcomes[f"{right}, rightly" if verdict == right else f"WRONG: {verdict} for {right}"] += 1
                seconds += [took] * (not camera.cut)
                if options.latency and count % ROUND == 0 and count < options.count:
                    camera.cut = True
                    plc.await_ready(False)
                    passes += whole_pass_seconds(predictor, parts["fail"])
            stored = json.load(server.open(f"/verdicts?limit={options.count + 1}"))["verdicts"]
            swaps = server.metrics()["cil_swaps_total"]
    in_order = numbers == [row["number"] for row in reversed(stored)] == list(range(1, options.count + 1))
    report: dict[str, object] = {"each once and in order": in_order, "swaps": swaps, **outcomes}
    timings = {"trigger to verdict": seconds, "bare pass": passes, f"beyond its own pass, of {len(beyond)}": beyond}
    for label, times in timings.items() if options.latency else ():
        report[f"{label}, ms by percentile"] = {
            rank: round(1000 * np.percentile(times, rank), 1) for rank in (50, 90, 99)
        }
    print(json.dumps(report, indent=2))
    raise SystemExit(not in_order or any(outcome.startswith("WRONG") for outcome in outcomes))


if __name__ == "__main__":
    main()
