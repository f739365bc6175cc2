"""SIGKILLs of a server that counts entries and answers triggers. After each, its file is checked.

Usage: python benchmarks/station_kills.py WORK [--count 50]
"""

import argparse
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from serving import Server
from station_rig import ball_model, network_camera, picture

ZONES = "zones:\n  all: [[0, 0], [320, 0], [320, 240], [0, 240]]\nrules:\n  no ball: {classes: ball}\n"
BALL = picture("ball", "crate")


def run_until_killed(command: list[str], seconds: float) -> list[tuple[float, Any]]:
    """Each answer, with how long before the kill it came."""
    answers = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert process.stdout
            server = Server(process.stdout.readline().split()[-1], process.pid)
            while json.load(server.open("/status"))["cameras"][0]["state"] != "live":
                time.sleep(0.05)
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                answers.append((json.load(server.open("/trigger", b"")), time.monotonic()))
        finally:
            process.kill()
            killed = time.monotonic()
    return [(killed - moment, answer) for answer, moment in answers]


def faults_of(path: Path, answered: list[int]) -> tuple[list[str], set[int]]:
    """With the numbers that the file holds."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:  # so the server itself has to recover
        stored = [number for (number,) in db.execute("SELECT number FROM verdicts ORDER BY rowid")]
        sums = "SELECT measure, total, sum(amount) FROM series JOIN amounts ON id = series GROUP BY id"
        rows = [row for row in db.execute(sums) if not row[0].startswith("seconds")]
        totals = Counter({measure: total for measure, total, _ in rows})
        checks = {
            "damaged": db.execute("PRAGMA integrity_check").fetchone() != ("ok",),
            "a number given twice": answered != sorted(set(answered)),
            "a verdict stored twice": stored != sorted(set(stored)) or not set(stored) <= set(answered),
            "totals unlike the verdicts": totals["pass"] + totals["fail"] + totals["cannot judge"] != len(stored),
            "totals unlike the history": any(total != summed for _, total, summed in rows),
            "the resting ball entered again": totals["entries"] > 1,
        }
    return [fault for fault, found in checks.items() if found], set(stored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--count", type=int, default=50)
    options, rng = parser.parse_args(), random.Random(0)
    faults, answered, oldest_lost = Counter[str](), [], 0.0
    with tempfile.TemporaryDirectory() as work, network_camera() as camera:
        camera.jpeg, zones = BALL, Path(work, "zones.yaml")
        zones.write_text(ZONES)
        flags = ["--model", ball_model(options.work, "112x84"), "--source", camera.url, "--zones", zones, "--port", 0]
        command = [sys.executable, "-m", "cil", "serve", "--engine", "cpu", "--records", work, *map(str, flags)]
        for _ in range(options.count):
            answers = run_until_killed(command, rng.uniform(1, 2))
            answered += [answer["number"] for _, answer in answers]
            found, stored = faults_of(Path(work, "records.sqlite"), answered)
            faults.update(found)
            oldest_lost = max([oldest_lost, *(age for age, answer in answers if answer["number"] not in stored)])
    report = {"kills": options.count, "verdicts": len(answered), "seconds lost at most": round(oldest_lost, 2)}
    print(json.dumps(report | {"faults": faults}, indent=2))
    raise SystemExit(bool(faults) or oldest_lost > 1)


if __name__ == "__main__":
    main()
