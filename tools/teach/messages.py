"""What passes between the server and its worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple


@dataclass(frozen=True)
class Setup:
    """The worker's first message. `preset` and `size` are the flags of `cil learn`."""

    model: Path
    device: str = "auto"
    weights: Path | None = None
    preset: str | None = None
    size: str | None = None
    tile: str | None = None  # the server's, which a first step takes over


class Call(NamedTuple):
    number: int
    method: str
    arguments: tuple[Any, ...]


class Cancel(NamedTuple):
    number: int  # of a call, which is dropped if it waits, and stops at its next progress if it runs


class Reply(NamedTuple):
    """A call gets any number of answers of the kind "progress", and then one other."""

    number: int
    kind: Literal["progress", "done", "refused", "cancelled"]
    content: Any


class Cancelled(Exception):
    pass
