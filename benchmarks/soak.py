"""`cil serve` on a video for 10 minutes, with 8 HTTP clients and 10 swaps.

    python benchmarks/soak.py MODEL VIDEO [--minutes 10] [--clients 8] [--swaps 10]

It works on a copy of MODEL, which must be able to undo its last step: the swaps go back and forth between that step
and the one before it, so head and names change each time. Half the clients post JPEG files, and half use tritonclient.
Memory is the server's median resident size in each tenth of the run, and the first two tenths are warm-up. It leaves
out the pages of mapped libraries, which the system drops as it likes.
Exits 1 on a failed or inconsistent reply, a missing event, a swap slower than 2 s, or memory that moves over 5%.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from itertools import cycle, islice, pairwise
from pathlib import Path

import psutil
import tritonclient.http as triton
from PIL import Image
from serving import Server, serving

from cil.runtime.answers.overlay import encode_jpeg
from cil.runtime.arrays import Pixels
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.video import VideoFile

SWAP_SECONDS, MEMORY_SPREAD = 2.0, 0.05
Asker = Callable[[Pixels], tuple[str, list[str], int]]  # a reply's hash, names and highest label


def file_asker(server: Server) -> Asker:
    def ask(frame: Pixels) -> tuple[str, list[str], int]:
        with server.open("/predict", encode_jpeg(Image.fromarray(frame))) as reply:
            answer = json.load(reply)
        return answer["model_hash"], answer["names"], max((item["value"] for item in answer["classes"]), default=0)

    return ask


def tensor_asker(server: Server) -> Asker:
    client = triton.InferenceServerClient(server.url.removeprefix("http://"))

    def ask(frame: Pixels) -> tuple[str, list[str], int]:
        result = client.infer(
            "cil", [triton.InferInput("image", [1, *frame.shape], "UINT8").set_data_from_numpy(frame[None])]
        )
        parameters = result.get_response()["parameters"]
        return parameters["model_hash"], json.loads(parameters["names"]), int(result.as_numpy("labels").max())

    return ask


class Soak:
    def __init__(self, server: Server, steps: list[Snapshot], frames: list[Pixels]) -> None:
        self.server, self.frames, self.stop = server, frames, threading.Event()
        self.names = {step.hash: list(step.manifest.names) for step in steps}
        self.replies: list[str] = []
        self.failures: list[str] = []
        self.events: list[tuple[float, int, str]] = []  # arrival, frame, hash
        self.memory: list[int] = []

    def ask(self, make_asker: Callable[[Server], Asker]) -> None:
        asker, frames = make_asker(self.server), cycle(self.frames)
        while not self.stop.is_set():
            try:
                model_hash, names, highest = asker(next(frames))
                if names != self.names[model_hash] or highest >= len(names):
                    raise ValueError(f"a reply of {model_hash} mixes two steps")
                self.replies.append(model_hash)
            except Exception as error:
                self.failures.append(repr(error))

    def listen(self) -> None:
        for event in self.server.events():
            self.events.append((time.monotonic(), event["frame"], event["model_hash"]))
            if self.stop.is_set():
                return

    def weigh(self) -> None:
        process = psutil.Process(self.server.pid)
        while not self.stop.wait(0.25):
            memory = process.memory_info()
            self.memory.append(memory.rss - memory.shared)

    def swap(self, step: Snapshot) -> float:
        """Seconds from the commit until a reply names the step."""
        commit(step)
        start = time.monotonic()
        while time.monotonic() - start < 30:
            with self.server.open("/status") as reply:
                if json.load(reply)["model_hash"] == step.hash:
                    break
            time.sleep(0.02)
        return time.monotonic() - start


def commit(step: Snapshot) -> None:
    """The rename that ends every commit. Both steps' objects are there, and nothing sweeps them."""
    temporary = step.folder.path / "next"
    temporary.write_bytes(step.data)
    temporary.replace(step.folder.store_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("video", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--swaps", type=int, default=10)
    arguments = parser.parse_args()
    frames = list(islice(VideoFile(arguments.video), 0, 200, 10))
    with tempfile.TemporaryDirectory() as work:
        folder = ModelFolder(shutil.copytree(arguments.model, Path(work, "model")))
        steps = [*filter(None, folder.history(folder.load())[:1]), folder.load()]
        if len(steps) < 2:
            sys.exit(f"{arguments.model} keeps no earlier step to swap with. Learn another.")
        with serving("--model", folder.path, "--source", arguments.video) as server:
            soak, askers = Soak(server, steps, frames), islice(cycle((file_asker, tensor_asker)), arguments.clients)
            threads = [threading.Thread(target=job, daemon=True) for job in (soak.listen, soak.weigh)]
            threads += [threading.Thread(target=soak.ask, args=[asker], daemon=True) for asker in askers]
            for thread in threads:
                thread.start()
            start, interval, delays = time.monotonic(), 60 * arguments.minutes / arguments.swaps, []
            for number in range(arguments.swaps):
                time.sleep(max(0, start + (number + 0.5) * interval - time.monotonic()))
                delays.append(soak.swap(steps[number % 2]))
            time.sleep(interval / 2)
            listening = threads[0].is_alive()
            soak.stop.set()
            for thread in threads:
                thread.join()
    tenth = len(soak.memory) // 10
    sizes = [statistics.median(soak.memory[n * tenth : (n + 1) * tenth]) / 2**20 for n in range(10)]
    spread = max(sizes[2:]) / min(sizes[2:]) - 1
    missing = sum(after[1] - before[1] - 1 for before, after in pairwise(soak.events))
    pauses = [after[0] - before[0] for before, after in pairwise(soak.events)]
    print(f"Requests: {len(soak.replies):,} answered by {len(set(soak.replies))} steps, {len(soak.failures)} failed")
    pace = f"{statistics.median(pauses):.2f} s apart, at most {max(pauses):.2f} s"
    print(f"Events: {len(soak.events):,}, {missing} missing, {pace}")
    print(f"Swaps: {len(delays)}, median {statistics.median(delays):.2f} s, slowest {max(delays):.2f} s")
    print(f"Memory, MiB: {' '.join(f'{size:.0f}' for size in sizes)}; it moves {spread:.1%} after warm-up")
    print(*set(soak.failures), sep="\n")
    sys.exit(bool(soak.failures or missing or not listening or max(delays) > SWAP_SECONDS or spread > MEMORY_SPREAD))


if __name__ == "__main__":
    main()
