"""A network's weights: pretrained, stored, and put to work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor, nn

from cil.learner.pretrained import SOURCES, load_pretrained, local_folder
from cil.learner.training.session import Session
from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.folder import Snapshot


def load_imagenet(resnet: nn.Module, backbone: str, session: Session) -> None:
    found = load_pretrained(backbone, session.step.weights)
    wanted = {name: tensor for name, tensor in resnet.state_dict().items() if tensor.is_floating_point()}
    if wrong := [name for name, tensor in wanted.items() if name not in found or found[name].shape != tensor.shape]:
        raise CilError(
            f"The weights given are not those of {backbone}: {wrong[0]} differs. Use {SOURCES[backbone].url}"
        )
    resnet.load_state_dict({name: torch.tensor(found[name]) for name in wanted}, strict=False)
    if SOURCES[backbone].checksum is None and local_folder(session.step.weights):
        session.notes.append(f"Of the local weights of {backbone}, only the names and shapes were checked.")


def load_committed(network: nn.Module, model: Snapshot) -> None:
    network.load_state_dict(safetensors.torch.load(model.read("weights")))


def weight_arrays(network: nn.Module) -> dict[str, Array]:
    return {name: tensor.cpu().contiguous().numpy() for name, tensor in network.state_dict().items()}


def weight_bytes(arrays: dict[str, Array]) -> bytes:
    return bytes(safetensors.numpy.save(arrays))


def place(network: nn.Module, where: torch.device) -> None:
    network.to(where, memory_format=torch.channels_last)  # type: ignore[call-overload]


def normalise(images: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """UINT8 [N, H, W, 3] to FLOAT [N, 3, H, W], channels last in memory."""
    shift, scale = _in_grey_levels(tuple(mean), images.device), _in_grey_levels(tuple(std), images.device)
    return ((images - shift) / scale).permute(0, 3, 1, 2)


@cache
def _in_grey_levels(shares: tuple[float, ...], where: torch.device) -> Tensor:
    """Made once, because a copy from the host waits for all the work that is queued on a GPU."""
    return 255 * torch.tensor(shares, device=where)


def reference(
    rows: Callable[[Tensor], Tensor], values: Sequence[int], where: torch.device
) -> Callable[[Pixels], Labels]:
    """The learner's own answer. `rows` maps images to indices into `values`."""
    table = np.array(values, np.int32)

    def answer(images: Pixels) -> Labels:
        with torch.no_grad(), _true_fp32():
            return np.take(table, rows(torch.tensor(images, device=where)).cpu().numpy())

    return answer


@contextmanager
def _true_fp32() -> Iterator[None]:
    """CUDA convolutions round to TF32 by default, and the export is checked against fp32."""
    before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before
