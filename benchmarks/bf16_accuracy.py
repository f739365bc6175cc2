"""A model's mIoU with its backbone in bf16, beside that in fp32.

    python benchmarks/bf16_accuracy.py MODEL LABELLED [--every N]

On a CPU with bf16 it runs the openvino engine. Elsewhere OpenVINO's own emulation takes half a minute an image, so
ONNX Runtime rounds the tensors between the kernels to bf16. Exits 1 if bf16 is over half a point behind.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from cil.learner.data.readers import read_dataset
from cil.learner.data.scoring import score_dataset
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.engines.backend import Part, Stage
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.engines.engine import Engine
from cil.runtime.engines.openvino import OpenVinoBackend
from cil.runtime.engines.processor import has_bf16
from cil.runtime.model.folder import ModelFolder
from cil.runtime.progress import progress_bars

MOST_BEHIND = 0.5
_READ_BF16 = {"Conv": 2, "MatMul": 2, "Softmax": 1}  # how many of the first inputs


def with_bf16_rounding(graph: bytes) -> bytes:
    """Products, softmax and the residual stream get their inputs in bf16. Sums inside a kernel stay in fp32."""
    model = onnx.load_from_string(graph)
    read = {name for node in model.graph.node for name in node.input[: _READ_BF16.get(node.op_type, 0)]}
    read |= {node.input[0] for node in model.graph.node if node.op_type == "LayerNormalization"}
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        if (name := node.output[0]) in read:
            node.output[0] = f"{name}/exact"
            nodes.append(helper.make_node("Cast", [f"{name}/exact"], [f"{name}/bf16"], to=TensorProto.BFLOAT16))
            nodes.append(helper.make_node("Cast", [f"{name}/bf16"], [name], to=TensorProto.FLOAT))
    old = model.graph
    old.CopyFrom(helper.make_graph(nodes, old.name, old.input, old.output, old.initializer))
    return bytes(model.SerializeToString())


class EmulatedBf16(CpuBackend):
    def __init__(self) -> None:
        super().__init__()
        self.name = "emulated bf16"

    def load(self, graph: bytes, part: Part) -> Stage:
        return super().load(with_bf16_rounding(graph) if part == "backbone" else graph, part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("--every", type=int, default=1, help="score one image in so many")
    given = parser.parse_args()
    snapshot, quiet = ModelFolder(given.model).load(), progress_bars(show=False)
    data = read_dataset(given.labelled, scoring=True, progress=quiet)
    data = replace(data, samples=data.samples[:: given.every])

    def miou(backend: CpuBackend) -> float:
        step = LoadedStep(Engine(backend, snapshot), Region.parse(None, None))
        found = score_dataset(data, step.names, lambda image: step.predict(image).labels, quiet).overall or 0
        print(f"{backend.name}: {found:.2f} on {len(data.samples)} images", flush=True)
        return found

    sys.exit(miou(CpuBackend()) - miou(OpenVinoBackend(bf16=True) if has_bf16() else EmulatedBf16()) > MOST_BEHIND)


if __name__ == "__main__":
    main()
