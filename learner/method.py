"""The one interface behind which every method sits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from rich.progress import Progress

from cil.learner.data.dataset import Dataset
from cil.learner.resident import Resident
from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.errors import CilError, needs_extra
from cil.runtime.model.folder import Snapshot
from cil.runtime.model.manifest import Manifest, Role, Settings

if TYPE_CHECKING:
    from cil.learner.device import Device

METHODS = {
    "mixture": "cil.learner.mixture.method",
    "star": "cil.learner.star.method",
    "praka": "cil.learner.praka.method",
}


@dataclass(frozen=True)
class Request:
    """What the first step asked for. None leaves the choice to the method."""

    backbone: str | None = None
    size_wh: tuple[int, int] | None = None
    preset: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)  # --set NAME=VALUE
    tile_wh: tuple[int, int] | None = None


@dataclass(frozen=True)
class Step:
    data: Dataset
    values: tuple[int, ...]  # the model's mask value for each label of `data`; values[0] is 0
    manifest: Manifest  # already holds this step's new classes
    previous: Snapshot | None
    device: "Device"
    progress: Progress
    seed: int = 0
    epochs: int | None = None
    options: Mapping[str, str] = field(default_factory=dict)  # --set NAME=VALUE
    weights: Path | None = None  # a local folder of pretrained weights
    checkpoint: Path | None = None  # where to keep progress; it is removed after the commit
    tensor_budget: int | None = None  # most bytes in the returned tensors
    resident: Resident = field(default_factory=Resident)
    good: bool = False  # the images are good parts, and have no labels
    view: bool = False  # the images only show views that the model is to judge, and have no labels


@dataclass(frozen=True)
class Edit:
    """A step that has no images."""

    manifest: Manifest  # with the classes as they will be
    previous: Snapshot
    device: "Device"
    progress: Progress
    seed: int
    tensor_budget: int | None
    resident: Resident


@dataclass(frozen=True)
class Outcome:
    tensors: dict[str, Array]  # the whole new store, as runtime/model/schema.py lists it
    objects: dict[Role, bytes]  # those that changed
    reference: Callable[[Pixels], Labels]  # the learner's own fp32 answer for a batch at the model's size
    replay_scores: dict[int, tuple[float, float]] = field(default_factory=dict)  # old value: percent before, after
    notes: tuple[str, ...] = ()
    fit: dict[int, float] = field(default_factory=dict)  # today's value: percent, on the step's own images
    boxed: frozenset[int] = frozenset()  # the values for which the head gives boxes
    # Where the backbone is an earlier step's, which checked its graph: the features that `reference` starts from.
    features: Callable[[Pixels], Array] | None = None
    device: "Device | None" = None  # where an option chose another precision than the step's


class Method(Protocol):
    """A module with these two functions."""

    def configure(self, request: Request, data: Dataset) -> Settings:
        """The settings of a new model, or a CilError if the method cannot do what was asked."""

    def learn(self, step: Step) -> Outcome:
        """One step. It writes nothing but its checkpoint."""


def load_method(name: str) -> Method:
    if name not in METHODS:
        raise CilError(f"There is no method {name!r}. Give --method one of: {', '.join(METHODS)}.")
    with needs_extra("learn", "Learning"):
        return cast(Method, import_module(METHODS[name]))
