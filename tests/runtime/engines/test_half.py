import numpy as np
import onnx
import pytest

from cil.export.graphs.graph import Graph
from cil.export.sample import sample_step
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.engines.half import FULL, HALF, half_precision, tensor_types


@pytest.fixture
def rounded(monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "benchmarks")
    from fp16_agreement import with_rounding

    return lambda graph, x: CpuBackend().load(with_rounding(half_precision(graph)), "backbone")({"x": x})["features"]


def product(weight):
    graph = Graph("backbone")
    y = graph.op("MatMul", graph.input("x", np.float32, [1, 1]), np.array([[weight]]))
    graph.output("features", y, np.float32, [1, 1])
    return graph.serialize()


def test_products_are_fp16_and_what_overflows_is_fp32():
    model = onnx.load_from_string(half_precision(sample_step((28, 28), width=64, depth=2).read("backbone")))
    onnx.checker.check_model(model, full_check=True)
    types, makers = tensor_types(model), {node.output[0]: node for node in model.graph.node}

    def inputs(kind):
        return [node.input[0] for node in model.graph.node if node.op_type == kind]

    assert {types[name] for name in inputs("LayerNormalization") + inputs("Softmax")} == {FULL}
    assert {makers[name].op_type for name in inputs("Softmax")} == {"MatMul"}  # no FP16 scores cast up afterwards
    assert [types[name] for name in inputs("MatMul")].count(FULL) == 2  # the scores of each block, and no other
    assert {types[name] for name in inputs("Conv")} == {HALF} and types["features"] == FULL


def test_the_benchmarks_emulation_rounds_and_overflows(rounded):
    assert rounded(product(3), np.float32([[1.0001]])) == 3
    assert rounded(product(300), np.float32([[300]])) == np.inf


def test_a_weight_too_large_for_fp16_keeps_its_product_in_fp32(rounded):
    assert rounded(product(1e5), np.float32([[2]])) == 2e5
