"""What is counted in one frame. The structs' fields are the keys of events. Counts go by class name."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct, field

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.totals import Totals

Direction = Literal["forward", "backward"]


class Change(Struct, frozen=True, omit_defaults=True):
    kind: Literal["enter", "exit", "cross"]
    place: str  # the zone or line
    id: int
    class_name: str = field(name="class")
    direction: Direction | None = None  # of a crossing
    seconds: float | None = None  # that it was inside, on an exit


class Visitor(Struct, frozen=True):
    id: int
    class_name: str = field(name="class")
    seconds: float  # inside, so far


class ZoneTally(Struct, frozen=True):
    name: str
    counts: dict[str, int]  # inside now
    entries: dict[str, int]  # since the last reset
    seconds: dict[str, float]  # spent inside since the last reset, by all visitors together
    covered: dict[str, float]  # the share of the zone's pixels, also for classes that are not countable
    inside: list[Visitor]


class LineTally(Struct, frozen=True):
    name: str
    forward: dict[str, int]  # since the last reset
    backward: dict[str, int]


@dataclass(frozen=True, eq=False)
class Tally:
    objects: tuple[FoundObject, ...]  # with their tracks' ids
    counts: dict[str, int]  # in the whole picture
    zones: list[ZoneTally]
    lines: list[LineTally]
    changes: list[Change]  # that this frame settled
    increments: Totals  # what this frame added
    layout: Layout  # whose zones and lines these are, in the same order
