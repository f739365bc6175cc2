from collections import Counter
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest

from cil.export.graphs.vit import vit_graph
from cil.export.sample import random_weights
from cil.runtime.engines.attention import fuse_attention
from cil.runtime.engines.backend import EngineRefused
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.engines.int8 import quantise
from cil.runtime.engines.resize import resize_graph

SIZE, WIDTH, DEPTH = (70, 42), 128, 3


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("dense", [False, True])
def test_every_block_is_fused_and_the_features_stay(dense, int8, monkeypatch):
    graph = vit_graph(random_weights(SIZE, WIDTH, DEPTH), SIZE, {1: 64, DEPTH: WIDTH}, dense=dense)
    plain = quantise(graph) if int8 else graph
    images = {"image": np.random.default_rng(0).integers(0, 256, (2, *SIZE[::-1], 3), np.uint8)}
    (expected,) = onnxruntime.InferenceSession(plain).run(None, images)
    monkeypatch.setattr(onnxruntime, "InferenceSession", sessions := Mock(wraps=onnxruntime.InferenceSession))
    found = CpuBackend(int8=int8).load(graph, "backbone")(images)["features"]
    kinds = Counter(node.op_type for node in onnx.load_from_string(sessions.call_args.args[0]).graph.node)
    assert (kinds["MultiHeadAttention"], kinds["Softmax"]) == (DEPTH, 0)
    np.testing.assert_allclose(found, expected, atol=0.05 if int8 else 1e-4)  # a rounding to 8 bits can flip


def test_a_graph_without_attention_is_left_alone():
    graph = resize_graph(SIZE)
    assert fuse_attention(graph) is graph


@pytest.mark.parametrize("int8", [False, True])
def test_a_backbone_that_is_no_graph_gets_a_message(int8):
    with pytest.raises(EngineRefused, match="cannot load the model's backbone graph"):
        CpuBackend(int8=int8).load(b"not a graph", "backbone")


def test_the_fused_graph_is_kept_for_the_next_start(tmp_path, monkeypatch):
    monkeypatch.setenv("CIL_CACHE", str(tmp_path))
    graph = vit_graph(random_weights(SIZE, 64, 1), SIZE, {1: 64}, dense=True)
    image = {"image": np.full((1, *SIZE[::-1], 3), 200, np.uint8)}
    first = CpuBackend().load(graph, "backbone")(image)["features"]
    monkeypatch.setattr("cil.runtime.engines.attention.fuse_attention", None)
    assert np.array_equal(CpuBackend().load(graph, "backbone")(image)["features"], first)
