"""What a learner keeps loaded from one step to the next."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")
PREPARED = "prepared"  # the features of frames that a coming step may learn
AHEAD = "ahead"  # that whole step, uncommitted


class Resident:
    """One value a name, so that memory does not grow with the steps."""

    def __init__(self) -> None:
        self._values: dict[str, tuple[Hashable, Any]] = {}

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
