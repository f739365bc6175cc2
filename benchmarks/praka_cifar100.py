"""PRAKA on all of CIFAR-100, 50 classes and then 5 steps, against the published result. It needs a GPU.

    python benchmarks/praka_cifar100.py DATA

DATA is cifar-100-binary, or sheets: train/ and test/ with one JPEG a class, tiled with its 32-pixel images.
Exits 1 if the average or the last accuracy is more than 2 points below the published one.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from cil.learner.device import choose_device
from cil.runtime.arrays import Array
from cil.runtime.progress import progress_bars
from cil.runtime.vision.images import read_image
from cil.tools.bench.contenders import StepFlags, line_up
from cil.tools.bench.datasets import open_splits
from cil.tools.bench.protocol import ClassSchedule, Protocol
from cil.tools.bench.published import PUBLISHED
from cil.tools.bench.run import Runner
from cil.tools.bench.splits import Splits, pixel_splits

TILE = 32
TOLERANCE = 2


def open_cifar100(path: Path) -> Splits:
    names = sorted(sheet.stem for sheet in path.glob("train/*.jpg"))
    if not names:
        return open_splits(path)

    def split(folder: str) -> tuple[Array, Array]:
        sheets = (read_image(path / folder / f"{name}.jpg") for name in names)
        tiles = [s.reshape(len(s) // TILE, TILE, -1, TILE, 3).swapaxes(1, 2).reshape(-1, TILE, TILE, 3) for s in sheets]
        return np.concatenate(tiles), np.repeat(range(len(names)), [len(images) for images in tiles])

    return replace(pixel_splits(str(path), names, split("train"), split("test")), preset="cifar100")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    device = choose_device(arguments.device)
    splits, protocol = open_cifar100(arguments.data), Protocol(50, 10)
    contenders = line_up(
        ["praka"], StepFlags("praka", options={"precision": "fp32"}), splits, protocol, baselines=False
    )
    with progress_bars() as progress:
        (run,) = Runner(ClassSchedule(splits, protocol, None), arguments.seed, device, progress).run_all(contenders)
    published = PUBLISHED["praka", "cifar100", protocol]
    found = {"average": run.average or 0, "all": run.stages[-1].all or 0}
    print(
        f"{run.seconds / 60:.0f} minutes on {device.where}, in fp32. By step:",
        *(f"{stage.all:.2f}" for stage in run.stages),
    )
    for name, score in found.items():
        print(f"{name}: {score:.2f}, published {published[name]:.2f}")
    sys.exit(any(score < published[name] - TOLERANCE for name, score in found.items()))


if __name__ == "__main__":
    main()
