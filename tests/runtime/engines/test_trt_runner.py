"""Polygraphy's real runner, over host memory and an engine that is ONNX Runtime underneath.

It tests how cil feeds, chains and frees the runners, and says nothing about TensorRT or any GPU.
"""

import ctypes
import gc
import sys
from importlib.util import find_spec
from unittest.mock import Mock, NonCallableMock

import numpy as np
import onnx
import onnxruntime
import pytest
from runtime.server.harness import flag, flag_labels
from support import BLUE, GREEN, RED, toy_step

from cil.export.sample import sample_step
from cil.runtime.engines.backend import EngineRefused
from cil.runtime.engines.cache import clear_learned_engines
from cil.runtime.engines.engine import Engine
from cil.runtime.engines.partial import partial_graph
from cil.runtime.engines.reuse import Reuse
from cil.runtime.engines.trt import TrtBackend, import_tensorrt

pytestmark = pytest.mark.skipif(not find_spec("tensorrt_rtx"), reason="needs tensorrt-rtx")
TYPES = {"tensor(uint8)": "uint8", "tensor(int32)": "int32", "tensor(float)": "float32"}


class Memory:
    """In place of the CUDA runtime."""

    def __init__(self):
        self.blocks, self.copies, self.transfers = {}, [], []  # a transfer is to or from the host

    def malloc(self, nbytes):
        block = ctypes.create_string_buffer(max(1, nbytes))
        self.blocks[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def free(self, ptr):
        self.blocks.pop(ptr, None)

    def memcpy(self, dst, src, nbytes, kind, stream_ptr=None):
        self.copies.append(nbytes)
        self.transfers += [] if dst in self.blocks and src in self.blocks else [nbytes]
        ctypes.memmove(dst, src, nbytes)

    def create_stream(self):
        return 1

    def stream_synchronize(self, ptr): ...
    def destroy_stream(self, ptr): ...


class Context:
    active_optimization_profile = 0

    def __init__(self, session):
        self._session, self._shapes, self._addresses = session, {}, {}
        self.get_tensor_shape, self.get_tensor_address = self._shapes.get, self._addresses.get

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        return True

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def set_output_allocator(self, name, allocator):
        self._allocator = allocator
        return True

    def execute_async_v3(self, stream):
        feed = {item.name: np.empty(self._shapes[item.name], TYPES[item.type]) for item in self._session.get_inputs()}
        for name, array in feed.items():
            ctypes.memmove(array.ctypes.data, self._addresses[name], array.nbytes)
        for item, array in zip(self._session.get_outputs(), self._session.run(None, feed), strict=True):
            address = self._allocator.reallocate_output(item.name, 0, array.nbytes, 0)
            ctypes.memmove(address, array.ctypes.data, array.nbytes)
            self._allocator.notify_shape(item.name, array.shape)
        return True


def deserialise(graph):
    trt, session = import_tensorrt(), onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    tensors = {item.name: item for item in (*session.get_inputs(), *session.get_outputs())}
    modes = dict.fromkeys(tensors, trt.TensorIOMode.OUTPUT)
    modes |= {item.name: trt.TensorIOMode.INPUT for item in session.get_inputs()}
    return NonCallableMock(
        trt.ICudaEngine,
        num_io_tensors=len(tensors),
        create_execution_context=lambda: Context(session),
        get_tensor_name=list(tensors).__getitem__,
        get_tensor_mode=modes.get,
        get_tensor_dtype=lambda name: getattr(trt, TYPES[tensors[name].type]),
        get_tensor_shape=lambda name: [side if isinstance(side, int) else -1 for side in tensors[name].shape],
        get_tensor_format=lambda *_: trt.TensorFormat.LINEAR,
        get_aliased_input_tensor=lambda _: None,
        is_shape_inference_io=lambda _: False,
    )


@pytest.fixture
def memory(monkeypatch):
    import_tensorrt()
    monkeypatch.setattr("polygraphy.cuda.cuda.G_CUDA", device := Memory())
    monkeypatch.setattr("polygraphy.backend.trt.engine_from_bytes", deserialise)
    monkeypatch.setattr(TrtBackend, "plan", lambda self, graph, part, rebuild=False: graph)
    yield device
    gc.collect()  # while the runners can still free their buffers


@pytest.fixture
def step(tmp_path):
    return toy_step(tmp_path / "model", {"red": RED, "green": GREEN, "blue": BLUE})


def test_a_frame_goes_up_and_only_labels_come_back(memory, step, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", object())  # any use of it raises
    engine = Engine(TrtBackend("fp32"), step)
    for width, height in ((256, 100), (64, 48), (1280, 720)):
        memory.copies.clear()
        assert (engine.run(flag(width, height)).labels == flag_labels()).all()
        assert memory.copies == [width * height * 3, 64 * 48 * 4]


def test_an_answer_outlasts_the_next_run(memory, tmp_path):
    engine = Engine(TrtBackend("fp32"), toy_step(tmp_path / "m", {"red": RED, "blue": BLUE}, task="classification"))
    answers = [engine.run(np.full((9, 9, 3), colour, np.uint8)) for colour in (RED, BLUE)]
    assert [int(answer.labels) for answer in answers] == [1, 2] and answers[0].score > 1 / 3


def test_swapping_heads_leaks_no_device_memory(memory, step):
    engine, counts = None, set()
    for _ in range(3):
        engine = Engine(TrtBackend("fp32"), step, engine)
        engine.run(flag())
        counts.add(len(memory.blocks))
    del engine
    assert len(counts) == 1 and not memory.blocks


def test_an_engine_that_loads_and_cannot_start_is_not_built_again(memory, step, monkeypatch):
    monkeypatch.setattr(memory, "create_stream", Mock(side_effect=OSError("libcudart.so: no such file")))
    monkeypatch.setattr(TrtBackend, "plan", plan := Mock(side_effect=lambda graph, part: graph))
    with pytest.raises(EngineRefused, match="cannot start the backbone engine: libcudart"):
        Engine(TrtBackend("fp32"), step)
    assert plan.call_count == 1


def test_the_largest_size_that_cil_allows_builds():
    graph = sample_step((1024, 1024), width=768, depth=1).read("backbone")
    assert TrtBackend("fp32").plan(graph, "backbone")


def test_a_cached_engine_that_does_not_load_is_built_again(memory, step, monkeypatch):
    def load(plan):
        if plan == b"stale":
            raise RuntimeError("Could not deserialize engine")
        return deserialise(plan)

    monkeypatch.setattr("polygraphy.backend.trt.engine_from_bytes", load)
    monkeypatch.setattr(TrtBackend, "plan", lambda self, graph, part, rebuild=False: graph if rebuild else b"stale")
    assert (Engine(TrtBackend("fp32"), step).run(flag()).labels == flag_labels()).all()


def test_each_cameras_state_stays_on_the_device_and_goes_with_the_camera(memory):
    engine, scenes = Engine(TrtBackend("fp32"), sample_step((112, 112), width=64, depth=2)), [flag(112, 112)]
    scenes.append(np.ascontiguousarray(scenes[0][:, ::-1]))
    cameras = [Reuse(), Reuse()]
    for number in range(3):
        for reuse, scene in zip(cameras, scenes, strict=True):
            scene[number * 14 + 3, 3] = 255
            memory.transfers.clear()
            labels, transfers = reuse.runner(engine, None, 0)(scene).labels, list(memory.transfers)
            assert (labels == engine.run(scene).labels).mean() > 0.99
    state = 65 * 64 * 4
    assert reuse.computed == 1 / 16 and state not in transfers
    blocks = len(memory.blocks)
    del cameras[0]
    assert blocks - len(memory.blocks) == 5  # two blocks' keys and values, and one tap


def test_the_resize_engine_grows_with_the_frames_that_arrive(memory, step, monkeypatch):
    engine, limits = Engine(TrtBackend("fp32"), step), []
    monkeypatch.setattr(TrtBackend, "plan", lambda self, graph, part: limits.append(graph) or graph)
    for size in ((1280, 720), (1920, 1080), (640, 480), (1920, 1080)):
        assert (engine.run(flag(*size)).labels == flag_labels()).all()
    assert [onnx.load_from_string(graph).metadata_props[0].value for graph in limits] == ["[1080, 1920]"]


def test_the_partial_graph_builds_and_forgetting_clears_only_heads(tmp_path, monkeypatch):
    monkeypatch.setenv("CIL_CACHE", str(tmp_path))
    backend, snapshot = TrtBackend("fp16"), sample_step((56, 42), width=64, depth=1)
    plans = [
        backend.plan(partial_graph(snapshot.read("backbone")), "partial"),
        backend.plan(snapshot.read("head"), "head"),
    ]
    clear_learned_engines()
    cache = b"".join(path.read_bytes() for path in (tmp_path / "engines").iterdir())
    assert [plan in cache for plan in plans] == [True, False]
