"""Pillow's antialiased bilinear resize as a graph. TensorRT rejects ONNX's own, so it is spelled out.

Each target pixel gathers the few source pixels under its filter. Products with whole weight matrices would be simpler,
and at 3840×2160 would cost two thirds as much as the backbone.
"""

import json

import numpy as np
import onnx.parser

from cil.runtime.arrays import Array

# TensorRT lets nothing but a cast read a UINT8 input, so even the shape is taken after it.
_GRAPH = """
<ir_version: 8, opset_import: ["": 18]>
resize (uint8[H, W, 3] frame) => (uint8[1, {height}, {width}, 3] image)
<int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64[1] second = {{1}}, float nothing = {{0}},
 float half = {{0.5}}, float whole = {{1}}, int64[3] flat = {{0, 0, -1}}, int64[3] by_pixel = {{0, -1, 3}},
 int64[4] batch_shape = {{1, {height}, {width}, 3}}>
{{
    pixels = Cast<to = 1>(frame)
    shape = Shape(pixels)
    columns_lines = Transpose<perm = [1, 0, 2]>(pixels)
    {columns}
    narrow = Reshape(columns_resized, by_pixel)
    rows_lines = Transpose<perm = [1, 0, 2]>(narrow)
    {rows}
    batch = Reshape(rows_resized, batch_shape)
    image = Cast<to = 2>(batch)
}}
"""
# `lines` [source, other axis, 3] to `resized` [target, 1, other axis · 3]. The filter is a triangle around each target
# pixel, widened when the image shrinks. Taps that fall outside the frame get no weight.
_RESIZE_FIRST_AXIS = """
    {n}_count = Gather(shape, {axis})
    {n}_length = Cast<to = 1>({n}_count)
    {n}_last = Sub({n}_length, whole)
    {n}_scale = Div({n}_length, {n}_target_length)
    {n}_support = Max({n}_scale, whole)
    {n}_targets = Mul({n}_centres, {n}_scale)

    {n}_diameter = Mul({n}_count, two)
    {n}_whole_taps = Div({n}_diameter, {n}_target_count)
    {n}_tap_count = Add({n}_whole_taps, two)
    {n}_tap_numbers = Range(zero, {n}_tap_count, one)
    {n}_tap_offsets = Cast<to = 1>({n}_tap_numbers)
    {n}_left_edges = Sub({n}_targets, {n}_support)
    {n}_left_raised = Add({n}_left_edges, half)
    {n}_first_taps = Floor({n}_left_raised)
    {n}_taps = Add({n}_first_taps, {n}_tap_offsets)
    {n}_taps_from_zero = Max({n}_taps, nothing)
    {n}_clamped = Min({n}_taps_from_zero, {n}_last)

    {n}_sources = Add({n}_taps, half)
    {n}_offsets = Sub({n}_sources, {n}_targets)
    {n}_distances = Abs({n}_offsets)
    {n}_slopes = Sub({n}_support, {n}_distances)
    {n}_triangles = Max({n}_slopes, nothing)
    {n}_inside = Equal({n}_taps, {n}_clamped)
    {n}_kept = Where({n}_inside, {n}_triangles, nothing)
    {n}_sums = ReduceSum({n}_kept, second)
    {n}_weights = Div({n}_kept, {n}_sums)

    {n}_indices = Cast<to = 6>({n}_clamped)
    {n}_gathered = Gather({n}_lines, {n}_indices)
    {n}_windows = Reshape({n}_gathered, flat)
    {n}_filters = Unsqueeze({n}_weights, second)
    {n}_filtered = MatMul({n}_filters, {n}_windows)
    {n}_raised = Add({n}_filtered, half)
    {n}_resized = Floor({n}_raised)
"""


def resize_graph(size_wh: tuple[int, int], largest_hw: tuple[int, int] = (2160, 3840)) -> bytes:
    """`frame` UINT8 [H, W, 3] to `image` UINT8 [1, height, width, 3]. Like Pillow, it rounds twice."""
    width, height = size_wh
    rows, columns = _RESIZE_FIRST_AXIS.format(n="rows", axis="zero"), _RESIZE_FIRST_AXIS.format(n="columns", axis="one")
    model = onnx.parser.parse_model(_GRAPH.format(width=width, height=height, rows=rows, columns=columns))
    for axis, length in (("rows", height), ("columns", width)):
        constants: dict[str, Array] = {
            "target_count": np.array(length, np.int64),
            "target_length": np.array(length, np.float32),
            "centres": np.arange(length, dtype=np.float32)[:, None] + 0.5,
        }
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(value, f"{axis}_{name}") for name, value in constants.items()
        )
    onnx.helper.set_model_props(model, {"largest_frame": json.dumps(largest_hw)})  # for a builder that must know
    return bytes(model.SerializeToString(deterministic=True))
