"""ResNets as graphs, from weights under timm's names. BatchNorm is folded into the convolutions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np

from cil.export.graphs.graph import Graph
from cil.runtime.arrays import Array

NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Layers:
    graph: Graph
    weights: Mapping[str, Array]

    def convolve(self, x: str, convolution: str, norm: str, *, stride: int = 1, dilation: int = 1) -> str:
        kernel, weights = self.weights[f"{convolution}.weight"], self.weights
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + NORM_EPSILON)
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        geometry = {
            "strides": [stride] * 2,
            "dilations": [dilation] * 2,
            "pads": [dilation * (kernel.shape[2] // 2)] * 4,
        }
        return self.graph.op("Conv", x, kernel * gain[:, None, None, None], bias, **geometry)

    def resnet(self, x: str, *, dilate_last_stage: bool) -> str:
        """A 7×7 stem halves the image twice, and a 3×3 stem not at all."""
        large = self.weights["backbone.conv1.weight"].shape[2] == 7
        x = self.graph.op("Relu", self.convolve(x, "backbone.conv1", "backbone.bn1", stride=2 if large else 1))
        if large:
            x = self.graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in (1, 2, 3, 4):
            dilation = 2 if dilate_last_stage and stage == 4 else 1
            names = (f"backbone.layer{stage}.{index}" for index in count())
            first, *others = takewhile(lambda name: f"{name}.conv1.weight" in self.weights, names)
            x = self._block(x, first, 1 if stage == 1 or dilation > 1 else 2, 1, dilation)
            for name in others:
                x = self._block(x, name, 1, dilation, dilation)
        return x

    def _block(self, x: str, name: str, stride: int, first_dilation: int, dilation: int) -> str:
        bottleneck = f"{name}.conv3.weight" in self.weights
        plan = [(1, 1), (stride, first_dilation), (1, 1)] if bottleneck else [(stride, first_dilation), (1, dilation)]
        y = x
        for index, (step, spacing) in enumerate(plan, start=1):
            y = self.convolve(y, f"{name}.conv{index}", f"{name}.bn{index}", stride=step, dilation=spacing)
            y = self.graph.op("Relu", y) if index < len(plan) else y
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride=stride)
        return self.graph.op("Relu", self.graph.op("Add", x, y))


def resnet_graph(
    weights: Mapping[str, Array], size_wh: tuple[int, int], mean: Sequence[float], std: Sequence[float]
) -> bytes:
    """`features` is the mean of the last stage, [N, D]."""
    graph = Graph("backbone")
    image = graph.input("image", np.uint8, ["N", size_wh[1], size_wh[0], 3])
    x = Layers(graph, weights).resnet(graph.normalised(image, mean, std), dilate_last_stage=False)
    width = len(weights["backbone.layer4.0.downsample.0.weight"])
    graph.output("features", graph.op("Flatten", graph.op("GlobalAveragePool", x)), np.float32, ["N", width])
    return graph.serialize()


def linear_head_graph(weight: Array, bias: Array, values: Sequence[int], temperature: float) -> bytes:
    """Row i of `weight` scores values[i]. `score` is the best class's probability at `temperature`."""
    graph = Graph("head")
    logits = graph.op("Gemm", graph.input("features", np.float32, ["N", weight.shape[1]]), weight.T, bias)
    probabilities = graph.op("Softmax", graph.op("Div", logits, temperature), axis=1)
    graph.output("labels", graph.best_value(logits, values), np.int32, ["N"])
    graph.output("score", graph.op("ReduceMax", probabilities, graph.ints(1), keepdims=0), np.float32, ["N"])
    return graph.serialize()
