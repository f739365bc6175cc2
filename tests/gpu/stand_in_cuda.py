"""A CUDA device for machines without one. It refuses what CUDA refuses, and computes on the CPU.

A tensor is "on the device" when its storage is marked so. One torch mode answers what Python code asks about devices,
and another checks each kernel's inputs and marks its outputs. Real kernels, CUDA's autocast lists, memory and NCCL are
beyond it, so it says nothing of a GPU's numbers or speed.
"""

import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
import torch._dynamo  # optimisers import it late, and it must meet the real torch.Generator
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
ORIN, TURING = (8, 7), (7, 5)

PRODUCTS = {
    *("addmm", "addmv", "baddbmm", "bmm", "dot", "linear", "matmul", "mm", "mv"),
    *("conv2d", "convolution", "convolution_backward"),
    *("scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu"),
}
# Recent torch wheels for Jetson cannot load these from JetPack's cuSOLVER.
SOLVERS = ("cholesky", "eig", "inv", "lstsq", "lu_", "qr", "slogdet", "solve", "svd", "linalg_det")
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
TAKE_CPU_SCALARS = {"fill", "masked_fill", "where", "index_put", "_index_put_impl"}
NEED_THE_VALUES = {"_local_scalar_dense", "_unique2", "bincount", "equal", "masked_select", "nonzero", "unique_dim"}
ADD_IN_ANY_ORDER = {"cumsum", "multinomial", "upsample_bilinear2d_backward"}


class Log:
    """By line of cil."""

    def __init__(self):
        self.kernels = 0
        self.waits = Counter()  # where the host would wait for the device
        self.unrepeatable = Counter()  # kernels whose floats differ from run to run on CUDA


@contextmanager
def stand_in_cuda(capability=ORIN):
    real_autocast, real_fork_rng, log = torch.autocast, torch.random.fork_rng, Log()
    replacements = {
        "torch.Generator": _Generator,
        "torch.autocast": lambda device_type, **options: real_autocast("cpu", **options),
        "torch.random.fork_rng": lambda *_, **__: real_fork_rng([]),
        "torch.accelerator.is_available": lambda: False,  # or torch's own helpers would look for the driver
        "torch.cuda.is_available": lambda: True,
        "torch.cuda.device_count": lambda: 1,
        "torch.cuda.get_device_capability": lambda *_: capability,
        "torch.cuda.get_device_name": lambda *_: "stand-in",
        "torch.cuda.is_current_stream_capturing": lambda: False,
    }
    with ExitStack() as stack:
        for target, replacement in replacements.items():
            stack.enter_context(patch(target, replacement))
        with _Placement(log), _Kernels(log):
            yield log


def _resides(tensor):
    return getattr(tensor.untyped_storage(), "resides_on_stand_in", False)


def _tensors(tree):
    """It runs several times for each kernel, and torch's own walk of a tree is slow."""
    if isinstance(tree, list | tuple):
        return [tensor for branch in tree for tensor in _tensors(branch)]
    return [tree] if isinstance(tree, torch.Tensor) else []


def _settle(tree, *, on_device=True):
    for tensor in _tensors(tree):
        tensor.untyped_storage().resides_on_stand_in = on_device
    return tree


def _names_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def _on_cpu(value):
    return CPU if _names_cuda(value) else value


def _calling_line():
    for frame, line in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").startswith("cil."):
            return f"{'/'.join(frame.f_code.co_filename.split('/')[-2:])}:{line}"
    return "outside cil"


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.named_device = CUDA if _names_cuda(device) else CPU
        return generator

    def __init__(self, device="cpu"): ...

    @property
    def device(self):
        return self.named_device


class _Placement(TorchFunctionMode):
    """What Python code sees: a tensor's device, moves between devices, and tensors made on one."""

    making_on_device = False  # torch's composite functions make temporaries beside their inputs

    def __init__(self, log):
        super().__init__()
        self._log = log

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        first_resides = bool(args) and isinstance(args[0], torch.Tensor) and _resides(args[0])
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name in ("to", "cpu", "cuda"):
            return self._move(name, *args, **kwargs)
        if name == "pin_memory":
            if first_resides:
                raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
            return args[0]
        if first_resides and name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(function.__self__, "__name__", "")) in answers:
                return answers[attribute]
        if first_resides and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return self._call(function, name, args, kwargs, first_resides)

    def _call(self, function, name, args, kwargs, first_resides):
        device = kwargs.get("device")
        on_device = first_resides if device is None else _names_cuda(device)
        if (generator := kwargs.get("generator")) is not None and _names_cuda(generator.device) != on_device:
            raise RuntimeError(f"Expected the generator on the tensor's device, but found it on {generator.device}")
        from_python_values = name in ("tensor", "as_tensor", "new_tensor")
        if on_device and (from_python_values or name == "tolist"):
            self._log.waits[_calling_line()] += 1
        outer, _Placement.making_on_device = _Placement.making_on_device, on_device
        try:
            result = function(*args, **{key: _on_cpu(value) for key, value in kwargs.items()})
        finally:
            _Placement.making_on_device = outer
        if name == "as_tensor" and on_device:
            result = result.clone()  # or its source would be marked too
        if device is not None or from_python_values or name == "__deepcopy__":
            _settle(result, on_device=on_device)
        return result

    def _move(self, name, tensor, *args, **kwargs):
        to_device = {"cpu": False, "cuda": True, "to": _resides(tensor)}[name]
        result = tensor
        if name == "to":
            for target in (*args, kwargs.get("device")):
                if isinstance(target, torch.Tensor | str | torch.device):
                    to_device = _resides(target) if isinstance(target, torch.Tensor) else _names_cuda(target)
            result = tensor.to(*map(_on_cpu, args), **{key: _on_cpu(value) for key, value in kwargs.items()})
        if to_device == _resides(tensor):
            return result
        if not (kwargs.get("non_blocking") or any(arg is True for arg in args)):
            self._log.waits[_calling_line()] += 1
        return _settle(result.clone(), on_device=to_device)


class _Kernels(TorchDispatchMode):
    """What reaches a kernel, in the backward pass too."""

    def __init__(self, log):
        super().__init__()
        self._log = log

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, kernel.overloadpacket.__name__
        inputs = _tensors((*args, *kwargs.values()))
        if not any(map(_resides, inputs)):
            result = kernel(*args, **kwargs)
            return _settle(result) if _Placement.making_on_device and not inputs else result
        if name == "copy_":  # the one kernel that joins two devices
            return kernel(*args, **kwargs)
        indices = _tensors(args[1]) if name in INDEXING else []
        _refuse_mixed_devices(kernel, name, inputs, indices)
        if name.lstrip("_").startswith(("linalg", "cholesky")) and any(part in name for part in SOLVERS):
            raise RuntimeError(f"{name}: undefined symbol in libtorch_cuda_linalg.so, as on a Jetson")
        self._record(name, args, indices)
        return _settle(_product(kernel, args, kwargs, inputs) if name in PRODUCTS else kernel(*args, **kwargs))

    def _record(self, name, args, indices):
        self._log.kernels += 1
        if name in NEED_THE_VALUES or any(index.dtype == torch.bool or not _resides(index) for index in indices):
            self._log.waits[_calling_line()] += 1
        if _depends_on_order(name.removesuffix("_"), args):
            self._log.unrepeatable[f"{name} at {_calling_line()}"] += 1


def _depends_on_order(name, args):
    if name == "cumsum" and torch.equal(args[0], args[0].round()):  # whole numbers add up exactly
        return False
    if name not in ("index_add", "scatter_add"):
        return name in ADD_IN_ANY_ORDER and args[0].is_floating_point()
    target, dim, index, source = args[:4]
    along = dim if name == "scatter_add" else 0
    places_repeat = (index.sort(along).values.diff(dim=along) == 0).any()
    return target.is_floating_point() and places_repeat and source.min() != source.max()


def _refuse_mixed_devices(kernel, name, inputs, indices):
    takes_scalars = (
        torch.Tag.pointwise in kernel.tags or name.removesuffix("_") in TAKE_CPU_SCALARS or "foreach" in name
    )
    for tensor in inputs:
        is_written = tensor is inputs[0] and name.endswith("_")
        is_scalar = takes_scalars and tensor.ndim == 0 and not is_written
        if not (_resides(tensor) or is_scalar or any(tensor is index for index in indices)):
            raise RuntimeError(f"Expected all tensors to be on the same device in {name}, but found cuda:0 and cpu")


def _product(kernel, args, kwargs, inputs):
    """Summed in fp32 and then rounded, as on tensor cores. A CPU's own 16-bit products are far slower."""
    dtype = inputs[0].dtype
    if not dtype.is_floating_point:
        raise RuntimeError(f"{kernel} is not implemented on CUDA for {dtype}")
    if dtype.itemsize > 2 or any(tensor.dtype != dtype for tensor in inputs):
        return kernel(*args, **kwargs)
    args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.float, (args, kwargs))
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(dtype), kernel(*args, **kwargs))
