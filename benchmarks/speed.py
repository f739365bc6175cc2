"""A frame's time in cil, in DeepLabv3-R101 and in any other network, taken turn by turn.

    python benchmarks/speed.py IMAGE MODEL... [--engines cpu openvino] [--peers FILE.onnx...]
                               [--earlier CHECKOUT MODEL...]

Each contender has a process of its own, and in each round runs once while the others wait. Ratios are taken within a
round, so a machine whose speed drifts moves them little. OMP_NUM_THREADS sets the threads of all.

cil's time is the whole of `Predictor.predict`, from a 640×480 frame to labels of that size. DeepLabv3's is its forward
pass at 512×512 in torch and fp32, and a peer's is its network alone in ONNX Runtime. Neither needs trained weights.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

FRAME_WH = (640, 480)
BASELINE = "DeepLabv3-R101"
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
Run = Callable[[], object]


def deeplab() -> Run:
    import torch

    from cil.learner.star.network import DeepLabV3

    torch.set_flush_denormal(True)  # an untrained network's numbers can be so small that they slow the CPU
    network, image = DeepLabV3("resnet101", 21).eval(), torch.randn(1, 3, 512, 512)
    return torch.inference_mode()(lambda: network(image))


def peer(path: str) -> Run:
    from cil.runtime.engines.cpu import cpu_threads, import_onnxruntime, session_options

    options = session_options()
    options.intra_op_num_threads = cpu_threads()
    for setting in ("set_denormal_as_zero", "force_spinning_stop"):
        options.add_session_config_entry(f"session.{setting}", "1")
    session = import_onnxruntime().InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = {item.name: np.random.default_rng(0).random(item.shape, np.float32) for item in session.get_inputs()}
    return lambda: session.run(None, feed)


def cil_model(model: str, engine: str, image: str) -> Run:
    from PIL import Image

    from cil import Predictor

    predictor, frame = Predictor(model, engine=engine), np.asarray(Image.open(image).convert("RGB").resize(FRAME_WH))
    print(predictor.engine, end="")
    return lambda: predictor.predict(frame)


def contend(kind: str, *arguments: str) -> None:
    """In the contender's process. Each line that arrives names a clock, and is answered with a run's seconds."""
    kinds: dict[str, Callable[..., Run]] = {"deeplab": deeplab, "peer": peer, "cil": cil_model}
    run = kinds[kind](*arguments)
    run()
    print(flush=True)
    for line in sys.stdin:
        clock = CLOCKS[line.strip()]
        start = clock()
        run()
        print(clock() - start, flush=True)


class Contender:
    def __init__(self, stack: ExitStack, name: str, *arguments: object, checkout: Path | None = None) -> None:
        command = [sys.executable, __file__, "--contend", *map(str, arguments)]
        environment = {**os.environ, **({"PYTHONPATH": str(checkout / "src")} if checkout else {})}
        pipe = subprocess.PIPE
        self._process = stack.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)
        )
        engine = self._reply()
        self.name = f"{name}, `{engine}`" if engine else name
        self.seconds: list[float] = []

    def take_turn(self, clock: str) -> None:
        print(clock, file=self._process.stdin, flush=True)
        self.seconds.append(float(self._reply()))

    def _reply(self) -> str:
        if not self._process.stdout or not (line := self._process.stdout.readline()):
            sys.exit("A contender has failed.")
        return line.strip()


def main() -> None:
    from cil.runtime.engines.processor import cpu_name, cpu_threads

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--engines", nargs="+", default=["auto"])
    parser.add_argument("--peers", type=Path, nargs="+", default=[], help="ONNX files with float inputs of fixed size")
    parser.add_argument("--earlier", type=Path, nargs="+", default=[], help="another checkout, and models that it runs")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu suits one thread on a shared machine")
    given = parser.parse_args()
    with ExitStack() as stack:
        rivals, ours = [Contender(stack, BASELINE, "deeplab")], []
        rivals += [Contender(stack, path.stem, "peer", path) for path in given.peers]
        for model in given.models:
            ours += [Contender(stack, model.name, "cil", model, name, given.image) for name in given.engines]
        for model in given.earlier[1:]:
            name = f"{model.name} in {given.earlier[0].name}"
            rivals.append(Contender(stack, name, "cil", model, "cpu", given.image, checkout=given.earlier[0]))
        for _ in range(given.rounds):
            for contender in (*rivals, *ours):
                contender.take_turn(given.clock)
    print(f"{cpu_name()}, threads: {cpu_threads()}, {given.rounds} rounds by the {given.clock} clock")
    print_tables(rivals, ours)


def print_tables(rivals: list[Contender], ours: list[Contender]) -> None:
    print(f"\n| A frame | Median ms | Times as fast as {BASELINE} (quartiles) |\n|---|---|---|")
    for each in (*rivals, *ours):
        print(f"| {each.name} | {1000 * np.median(each.seconds):,.0f} | {ratio(rivals[0], each, digits=1)} |")
    print(f"\n| cil's time over that of | {' | '.join(each.name for each in ours)} |\n|---{'|---' * len(ours)}|")
    for rival in rivals[1:]:
        print(f"| {rival.name} | {' | '.join(ratio(each, rival, digits=2) for each in ours)} |")


def ratio(first: Contender, second: Contender, *, digits: int) -> str:
    low, median, high = np.percentile(np.divide(first.seconds, second.seconds), (25, 50, 75))
    return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--contend"]:
        contend(*sys.argv[2:])
    else:
        main()
