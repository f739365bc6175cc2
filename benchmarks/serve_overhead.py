"""The time of a frame through `cil serve`, against the bare engine.

    python benchmarks/serve_overhead.py MODEL VIDEO [--engine auto] [--rounds 5] [--seconds 10]

Bare: `Engine.run` on frames that are already decoded, from a frame to labels at the model's size.
Stream: the interval between the events that a client receives, from a copy of VIDEO that plays at twice the engine's
rate, so that the engine never waits for a frame. It includes decoding, and labels at the frame's size.
Request: one client's round trip over the Open Inference Protocol, with binary tensors.
The three take turns in each round. Exits 1 if the stream's median ratio is above 1.15.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path

from serving import Server, serving

from cil.runtime.arrays import Pixels
from cil.runtime.engines.choice import open_engine
from cil.runtime.model.folder import ModelFolder
from cil.runtime.video import VideoFile, VideoWriter

LIMIT = 1.15
FRAMES = 200


def mean_milliseconds(run: Callable[[], object], seconds: float) -> float:
    for _ in range(3):
        run()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        run()
        count += 1
    return 1000 * elapsed / count


def time_stream(server: Server, seconds: float) -> float:
    events = server.events()
    return mean_milliseconds(lambda: next(events), seconds)


def time_requests(server: Server, frame: Pixels, seconds: float) -> float:
    image = {"name": "image", "datatype": "UINT8", "shape": [1, *frame.shape]}
    inputs = [image | {"parameters": {"binary_data_size": frame.size}}]
    text = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    body, headers = text + frame.tobytes(), {"Inference-Header-Content-Length": str(len(text))}

    def ask() -> None:
        connection.request("POST", "/v2/models/cil/infer", body, headers)
        reply = connection.getresponse()
        content = reply.read()
        if reply.status != 200:
            sys.exit(content.decode())

    with closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
        return mean_milliseconds(ask, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("video", type=Path)
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    engine = open_engine(ModelFolder(arguments.model).load(), arguments.engine)
    frames = list(islice(VideoFile(arguments.video), FRAMES))
    endless, options = cycle(frames), ("--model", arguments.model, "--engine", arguments.engine)
    rate = min(1000, round(2000 / mean_milliseconds(lambda: engine.run(next(endless)), 1)) + 1)
    print(f"{engine.name}, frames of {frames[0].shape[1]}x{frames[0].shape[0]}, played at {rate} a second")
    rounds = []
    with tempfile.TemporaryDirectory() as work:
        with closing(VideoWriter(clip := Path(work, "clip.mp4"), rate)) as writer:
            for frame in frames:
                writer.write(frame)
        for _ in range(arguments.rounds):
            with serving(*options, "--source", clip, "--look-every", 0) as server:
                stream = time_stream(server, arguments.seconds)
            bare = mean_milliseconds(lambda: engine.run(next(endless)), arguments.seconds)
            with serving(*options) as server:
                request = time_requests(server, frames[0], arguments.seconds)
            print(f"bare {bare:.1f} ms, stream {stream:.1f} ms, request {request:.1f} ms", flush=True)
            rounds.append((stream / bare, request / bare))
    stream, request = map(statistics.median, zip(*rounds, strict=True))
    print(f"Against the bare engine: stream {stream:.3f} times, request {request:.3f} times")
    sys.exit(stream > LIMIT)


if __name__ == "__main__":
    main()
