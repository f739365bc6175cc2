"""Learning on a GPU: its accuracy against the CPU's, and the time of a step once the learner is loaded.

    python benchmarks/gpu_learning.py [--device cuda] [--images 100] [--size WxH]

The images are generated. Both devices learn the same two steps, and the CPU engine scores both models on new scenes.
Exits 1 if the GPU's model is over a point of mIoU behind. The aim for a step of 100 images is 2 seconds.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
import torch

from cil import Frame, Learner, Mark
from cil.tools.evaluate import evaluate_model
from cil.tools.scenes import draw_scene, write_segmentation

COMPARED_IMAGES, TAUGHT_FRAMES = 12, 3
FRAME_WH = (640, 480)
MOST_BEHIND = 1.0


def seconds_to_learn(learner: Learner, data: Path | Sequence[Frame], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        times.append(learner.learn(data).seconds)
        learner.undo()
    return median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--size")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work, mious = Path(temporary), {}
        folders = [
            write_segmentation(work / "first", ["ball", "crate"], COMPARED_IMAGES),
            write_segmentation(work / "second", ["cone"], COMPARED_IMAGES, unlabelled=["ball"]),
        ]
        test = write_segmentation(work / "test", ["ball", "crate", "cone"], COMPARED_IMAGES, seed=1)
        for device in dict.fromkeys(["cpu", given.device]):
            learner = Learner(model := work / device, device=device)
            reports = [learner.learn(folder, size=given.size) for folder in folders]
            mious[device] = evaluate_model(model, test, "cpu").scores.overall or 0
            print(f"{reports[-1].device}: {mious[device]:.1f} mIoU", flush=True)

        folder = write_segmentation(work / "timed", ["nut"], given.images, unlabelled=["ball"], size_wh=FRAME_WH)
        print(f"A step of {given.images} images: {seconds_to_learn(learner, folder, given.repeats):.2f} s", flush=True)
        scenes = (draw_scene(["tile", "ball"], FRAME_WH, np.random.default_rng(seed)) for seed in range(TAUGHT_FRAMES))
        frames = [Frame(image, [Mark("tile", mask == 1)]) for image, mask in scenes]
        print(f"A teaching step of {TAUGHT_FRAMES} frames: {seconds_to_learn(learner, frames, given.repeats):.2f} s")
    if given.device.startswith("cuda"):
        print(f"The most that torch held on the GPU: {torch.cuda.max_memory_reserved(given.device) / 2**20:,.0f} MiB")
    sys.exit(mious[given.device] < mious["cpu"] - MOST_BEHIND)


if __name__ == "__main__":
    main()
