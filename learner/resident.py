"""What a learner keeps loaded from one step to the next."""

import hashlib
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from cil.runtime.arrays import Array, Pixels

if TYPE_CHECKING:
    from torch import Tensor

Value = TypeVar("Value")
PREPARED = "prepared"  # the features of frames that a coming step may learn
AHEAD = "ahead"  # that whole step, uncommitted


def picture_key(picture: Pixels) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(picture).data).digest()


class Resident:
    """One value a name, so that memory does not grow with the steps."""

    def __init__(self) -> None:
        self._values: dict[str, tuple[Hashable, Any]] = {}
        self._wanted: Collection[bytes] = ()
        self._collected: dict[bytes, Array] = {}

    def get(self, name: str, version: Hashable, load: Callable[[], Value]) -> Value:
        if name not in self._values or self._values[name][0] != version:
            self._values.pop(name, None)  # freed before its successor is loaded
            self._values[name] = version, load()
        return self._values[name][1]

    def take(self, name: str, version: Hashable) -> Any:
        """The value if it is of that version, or else None. Either way it is no longer kept."""
        kept_version, value = self._values.pop(name, (None, None))
        return value if kept_version == version else None

    def drop(self, name: str) -> None:
        self._values.pop(name, None)

    @contextmanager
    def collecting(self, keys: Collection[bytes]) -> Iterator[dict[bytes, Array]]:
        """The features of those pictures, as the backbone shows them meanwhile. The guard then needs no second pass."""
        self._wanted = keys
        try:
            yield self._collected
        finally:
            self._wanted, self._collected = (), {}

    def show(self, picture: Pixels, features: "Tensor") -> None:
        """`picture` is at the model's size."""
        if self._wanted and (key := picture_key(picture)) in self._wanted:
            self._collected[key] = features.half().cpu().numpy()
