"""The share of pixels on which a model's FP16 graph agrees with its FP32 graph.

    python benchmarks/fp16_agreement.py MODEL IMAGES [--engine emulated|cuda|trt] [--count N]

A CPU computes FP16 nodes in FP32 and skips the rounding between them, which would flatter the graph. So `emulated`
rounds every FP16 tensor, overflow included. Sums inside a product stay in FP32, as on tensor cores. That measures the
graph, and not any GPU's kernels: `cuda` and `trt` do. Exits 1 below 99.5%.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cil.runtime.engines.backend import Part, Stage
from cil.runtime.engines.choice import GPU_BACKENDS
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.engines.engine import Engine
from cil.runtime.engines.half import FULL, HALF, half_precision, tensor_types
from cil.runtime.inputs import find_images
from cil.runtime.model.folder import ModelFolder
from cil.runtime.vision.images import read_image

LIMIT = 0.995


def with_rounding(graph: bytes) -> bytes:
    """An FP32 graph in which each tensor that was FP16 passes through FP16."""
    model = onnx.load_from_string(graph)
    types, nodes = tensor_types(model), []
    for constant in model.graph.initializer:
        if constant.data_type == HALF:
            constant.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(constant).astype(np.float32), constant.name)
            )
    for node in model.graph.node:
        nodes.append(node)
        if types[name := node.output[0]] == HALF:
            if node.op_type == "Cast":
                node.attribute[0].i = FULL
            node.output[0] = f"{name}/exact"
            nodes.append(helper.make_node("Cast", [f"{name}/exact"], [f"{name}/rounded"], to=HALF))
            nodes.append(helper.make_node("Cast", [f"{name}/rounded"], [name], to=FULL))
    old = model.graph
    old.CopyFrom(helper.make_graph(nodes, old.name, old.input, old.output, old.initializer))
    return bytes(model.SerializeToString())


class EmulatedHalf(CpuBackend):
    def load(self, graph: bytes, part: Part) -> Stage:
        return super().load(with_rounding(half_precision(graph)) if part == "backbone" else graph, part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--engine", choices=("emulated", *GPU_BACKENDS), default="emulated")
    parser.add_argument("--count", type=int)
    arguments = parser.parse_args()
    snapshot = ModelFolder(arguments.model).load()
    full = Engine(CpuBackend(), snapshot)
    half = Engine(
        EmulatedHalf() if arguments.engine == "emulated" else GPU_BACKENDS[arguments.engine]("fp16"), snapshot
    )
    frames = map(read_image, find_images(arguments.images)[: arguments.count])
    shares = np.array([(half.run(frame).labels == full.run(frame).labels).mean() for frame in frames])
    print(f"FP16 ({arguments.engine}) agrees with FP32 on {shares.mean():.3%} of the pixels of {len(shares)} images.")
    print(f"The worst image: {shares.min():.3%}")
    sys.exit(bool(shares.mean() < LIMIT))


if __name__ == "__main__":
    main()
