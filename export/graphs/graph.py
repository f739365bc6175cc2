"""A small builder for ONNX graphs. Written node by node, they need no torch and come out the same each time.

A backbone graph maps `image` UINT8 [N, H, W, 3] to `features`.
A head graph maps `features`, and `image` if it asks for it, to `labels` INT32.
A classifier's are [N], with `score` [N].
A segmenter's are [N, H, W], with `confidence` [N, H, W], and `boxes` [N, rows, columns, 6] if it has learned boxes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, load_from_string, numpy_helper

from cil.runtime.arrays import Array

OPSET = 18
IR_VERSION = 8
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
Shape = Sequence[int | str]


class Graph:
    def __init__(self, name: str) -> None:
        self.name = name  # prefixes inner tensors, so that backbone and head compose without clashes
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        self._inputs.append(_describe(name, dtype, shape))
        return name

    def output(self, name: str, source: str, dtype: DTypeLike, shape: Shape) -> None:
        self._nodes.append(helper.make_node("Identity", [source], [name], name=f"{self.name}/{name}"))
        self._outputs.append(_describe(name, dtype, shape))

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32, name: str | None = None) -> str:
        name = f"{self.name}/{name or f'c{len(self._constants)}'}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def ints(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def op(self, kind: str, *inputs: str | float | Array, **attributes: Any) -> str:
        """Add a node and return its output. Numbers and arrays become float32 constants."""
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        output = f"{self.name}/{kind}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], name=output, **attributes))
        return output

    def slice(self, x: str, axis: int, start: int, stop: int) -> str:
        return self.op("Slice", x, self.ints(start), self.ints(stop), self.ints(axis))

    def planes(self, image: str) -> str:
        """UINT8 [N, H, W, 3] to FLOAT [N, 3, H, W]. TensorRT cannot transpose UINT8, so the cast comes first."""
        return self.op("Transpose", self.op("Cast", image, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])

    def normalised(self, image: str, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD) -> str:
        shift, scale = (255 * np.reshape(values, (1, 3, 1, 1)) for values in (mean, std))
        return self.op("Mul", self.op("Sub", self.planes(image), shift), 1 / scale)

    def gelu(self, x: str) -> str:
        return self.op("Mul", self.op("Mul", x, self.op("Add", self.op("Erf", self.op("Div", x, 2**0.5)), 1.0)), 0.5)

    def resize(self, planes: str, scale_hw: tuple[float, float]) -> str:
        """Bilinear, corners not aligned."""
        return self.op("Resize", planes, "", np.array([1, 1, *scale_hw]), mode="linear")

    def best_value(self, scores: str, values: ArrayLike, axis: int = 1) -> str:
        """The mask value of the highest score."""
        return self.op("Gather", self.constant(values, np.int32), self.op("ArgMax", scores, axis=axis, keepdims=0))

    def serialize(self, metadata: Mapping[str, str] | None = None) -> bytes:
        graph = helper.make_graph(self._nodes, self.name, self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="cil")
        helper.set_model_props(model, dict(metadata or {}))
        return bytes(model.SerializeToString(deterministic=True))


def stored_weights(graph: bytes) -> dict[str, Array]:
    """The constants named `weights/...`. A later step takes its weights from the graphs, and so needs no download."""
    constants = ((item.name.partition("/weights/")[2], item) for item in load_from_string(graph).graph.initializer)
    return {name: numpy_helper.to_array(item) for name, item in constants if name}


def _describe(name: str, dtype: DTypeLike, shape: Shape) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), list(shape))
