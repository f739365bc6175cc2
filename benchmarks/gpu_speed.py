"""Frames a second for torch eager and every engine, with DeepLabv3-R101 in torch beside them.

    python benchmarks/gpu_speed.py [--device cuda] [--size 336] [--deeplab-size 512] [--seconds 5]

Each takes one UINT8 frame in host memory, at its own input size, and ends with labels in host memory. The weights are
random, which changes no timing. The backbone is DINOv2-S. The engines run cil's head of 20 classes on it, and torch
a linear one. Torch runs in the narrowest float that the device has, as the learner does.
Exits 1 unless the fastest engine reaches 5 times DeepLabv3-R101's rate.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.vit import patch_grid
from cil.export.sample import CLASSES, DEPTH, WIDTH, random_weights, sample_step
from cil.learner.backbones.vit import Vit
from cil.learner.device import Device, choose_device
from cil.runtime.engines.backend import EngineRefused
from cil.runtime.engines.check import probe_image
from cil.runtime.engines.choice import GPU_BACKENDS, open_engine
from cil.tools.doctor.engines import milliseconds_a_run

GOAL = 5


def in_torch(scores: Callable[[Tensor], Tensor], side: int, device: Device) -> Callable[[], object]:
    frame = torch.tensor(probe_image((side, side)))[None]
    return torch.inference_mode()(lambda: scores(frame.to(device.where)).argmax(1).int().cpu())


def eager_dinov2(side: int, device: Device) -> Callable[[Tensor], Tensor]:
    backbone = Vit(random_weights((side, side), WIDTH, DEPTH), {DEPTH: WIDTH}, device, dense=True)
    head, grid = torch.randn(WIDTH, CLASSES + 1, device=device.where), patch_grid((side, side))
    return lambda frame: F.interpolate((backbone(frame) @ head).mT.unflatten(2, grid), (side, side), mode="bilinear")


def eager_deeplab(device: Device) -> Callable[[Tensor], Tensor]:
    models = import_module("torchvision.models.segmentation")
    network = models.deeplabv3_resnet101(weights_backbone=None, num_classes=CLASSES + 1).eval()
    network.to(device.where, device.dtype, memory_format=torch.channels_last)
    return lambda frame: network(frame.permute(0, 3, 1, 2).to(device.dtype) / 255)["out"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", type=int, default=336)
    parser.add_argument("--deeplab-size", type=int, default=512)
    parser.add_argument("--seconds", type=float, default=5)
    arguments = parser.parse_args()
    device, side, their_side = choose_device(arguments.device), arguments.size, arguments.deeplab_size
    torch.backends.cudnn.benchmark = True

    def measure(name: str, run: Callable[[], object]) -> float:
        rate = 1000 / milliseconds_a_run(run, arguments.seconds)
        print(f"{name}: {rate:.2f} frames a second", flush=True)
        return rate

    theirs = measure(
        f"DeepLabv3-R101 at {their_side}, torch, {device}", in_torch(eager_deeplab(device), their_side, device)
    )
    measure(f"DINOv2-S at {side}, torch, {device}", in_torch(eager_dinov2(side, device), side, device))
    step, frame, ours = sample_step((side, side)), probe_image((side, side)), 0.0
    for name in GPU_BACKENDS if device.where.type == "cuda" else ["cpu"]:
        try:
            engine = open_engine(step, name)
            ours = max(ours, measure(f"DINOv2-S at {side}, engine {engine.name}", partial(engine.run, frame)))
        except EngineRefused as error:
            print(error)
    if not ours:
        print("No GPU engine runs here, so there is no ratio.")
        return
    print(f"The fastest engine has {ours / theirs:.1f} times DeepLabv3-R101's rate.")
    sys.exit(ours < GOAL * theirs)


if __name__ == "__main__":
    main()
