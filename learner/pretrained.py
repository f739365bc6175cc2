"""Pretrained weights: downloaded once and pinned, or taken from a local folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy

from cil.runtime.arrays import Array
from cil.runtime.errors import CilError, cannot_take_writes
from cil.runtime.model.folder import sha256

FILE_NAME = "model.safetensors"


@dataclass(frozen=True)
class PublishedWeights:
    repository: str
    revision: str
    checksum: str | None  # None: the file is taken only from a local folder, and the caller checks its shapes
    compact_checksum: str | None = None  # of the smaller copy that benchmarks/compact_weights.py writes
    release: str | None = None  # without a checksum, the download: a torch file whose name holds its own

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{FILE_NAME}"


SOURCES = {
    "dinov2-small": PublishedWeights(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        "fad4fda36d74af48c294da826bdc5f0b2d6edd729eabcc85817919720fdd40a6",
    ),
    "dinov2-base": PublishedWeights(
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    "resnet18": PublishedWeights(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "resnet50": PublishedWeights(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "resnet101": PublishedWeights(
        "timm/resnet101.tv_in1k", "main", None, release="https://download.pytorch.org/models/resnet101-63fe2227.pth"
    ),
    "sam2.1-hiera-tiny": PublishedWeights(
        "facebook/sam2.1-hiera-tiny",
        "de431c4043854a71d8101e17995dfe596bf101a5",
        "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    ),
}


def load_pretrained(backbone: str, folder: Path | None = None) -> dict[str, Array]:
    """From `folder`, or else the folder in CIL_WEIGHTS, or else a download that is cached."""
    source, local = SOURCES[backbone], local_folder(folder)
    if local is None and source.release:
        return _download_release(backbone, source.release)
    path = _local_file(local, backbone) if local else _download(backbone)
    data = path.read_bytes()
    if source.checksum and sha256(data) not in (source.checksum, source.compact_checksum):
        # One folder may hold several networks, so the file may well be another's.
        remedy = f"Fetch {source.url} into a folder named {backbone} there" if local else "Delete it, and try again"
        raise CilError(f"{path} is not the pinned {backbone}: its checksum differs. {remedy}.")
    try:
        weights: dict[str, Array] = safetensors.numpy.load(data)
    except (safetensors.SafetensorError, KeyError) as error:
        raise CilError(f"{path} cannot be read as safetensors ({error}). Replace it with {source.url}") from error
    return weights


def local_folder(folder: Path | None) -> Path | None:
    named = folder or os.environ.get("CIL_WEIGHTS")
    return Path(named).expanduser() if named else None


def _local_file(folder: Path, backbone: str) -> Path:
    for path in (folder / backbone / FILE_NAME, folder / FILE_NAME, folder):
        if path.is_file():
            return path
    raise CilError(f"{folder} holds no {FILE_NAME} for {backbone}. Fetch {SOURCES[backbone].url} into that folder.")


def _download(backbone: str) -> Path:
    from huggingface_hub import hf_hub_download

    source = SOURCES[backbone]
    with _downloading(backbone):
        return Path(hf_hub_download(source.repository, FILE_NAME, revision=source.revision))


def _download_release(backbone: str, url: str) -> dict[str, Array]:
    from torch.hub import load_state_dict_from_url

    with _downloading(backbone):
        tensors = load_state_dict_from_url(url, map_location="cpu", progress=False, check_hash=True, weights_only=True)
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


@contextmanager
def _downloading(backbone: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # network errors have no common base across the libraries' versions
        if cannot_take_writes(error):
            raise
        raise CilError(
            f"The weights of {backbone} are not on this machine and could not be downloaded ({type(error).__name__}). "
            f"Fetch {SOURCES[backbone].url} elsewhere, copy it to a folder, and name that folder with --weights or "
            "CIL_WEIGHTS."
        ) from error
