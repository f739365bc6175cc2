"""Zones and lines, and the classes that they and rules name."""

import cmath
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Literal

from msgspec import Meta, Struct

from cil.runtime.model.manifest import ClassRecord
from cil.runtime.model.names import name_key
from cil.runtime.scenes.geometry import Box, cross, edges_cross

MAX_POINTS = 256
MAX_COORDINATE = 100_000

NAME_PATTERN = r"\A(?!\s)[^\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]{1,100}(?<!\s)\Z"
Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Coordinate = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Point = tuple[Coordinate, Coordinate]  # x, y in pixels
Anchor = Literal["bottom", "centre"]
Measure = Literal["entries", "seconds", "forward", "backward"]
Doubt = Literal["doubt: outage", "doubt: resized", "doubt: untracked", "doubt: lost"]  # stored as measures are


class Named(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A shape or a rule."""

    name: Name
    classes: tuple[str, ...] = ()  # as the user wrote them; none means all
    class_ids: tuple[str, ...] = ()  # of `classes`, once they have been seen in a model; "" for one that has not

    @property
    def title(self) -> str:
        return f"The {type(self).__name__.lower()} {self.name!r}"

    def records(self, classes: Sequence[ClassRecord]) -> list[ClassRecord | None]:
        """What each of its names stands for: the class that it meant before, else the one that has or had the name."""
        by_id = {record.id: record for record in classes}
        by_name = {name_key(name): record for record in classes for name in record.former_names}
        by_name |= {name_key(record.name): record for record in classes}
        ids = self.class_ids or ("",) * len(self.classes)
        return [by_id.get(id_) or by_name.get(name_key(name)) for name, id_ in zip(self.classes, ids, strict=True)]

    def watched(self, classes: Sequence[ClassRecord]) -> list[ClassRecord]:
        named = self.records(classes)
        return [record for record in classes if not self.classes or record in named]

    def missing(self, classes: Sequence[ClassRecord]) -> list[str]:
        return [name for name, record in zip(self.classes, self.records(classes), strict=True) if record is None]


class Shape(Named, frozen=True, kw_only=True):
    points: Annotated[tuple[Point, ...], Meta(max_length=MAX_POINTS)]
    anchor: Anchor = "bottom"
    id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{0,16}\Z")] = ""  # its totals go by this; `identify` gives it

    @property
    def corners(self) -> Sequence[complex]:
        return [complex(x, y) for x, y in self.points]

    def anchor_of(self, box: Box) -> complex:
        """The point of an object that is tested. The middle of the box's last row is where it stands."""
        x, y, width, height = box
        return complex(x + width / 2, y + (height - 0.5 if self.anchor == "bottom" else height / 2))

    def shown(self, measure: Measure) -> Measure:
        """From a measure as it is stored to the same as it is shown, and back."""
        return measure

    def _check_units(self) -> None:
        if all(0 <= number <= 1 for point in self.points for number in point):
            raise ValueError("Points are in pixels, and not in shares of the frame")


class Zone(Shape, frozen=True, kw_only=True):
    trigger: bool = False  # an object that enters asks for a verdict

    def __post_init__(self) -> None:
        first, *others = [complex(x, y) for x, y in self.points] or [0j]
        reach = max((corner - first for corner in others), key=abs, default=0j)
        if not any(cross(reach, corner - first) for corner in others):
            raise ValueError("A zone needs three or more points that are not on one line")
        self._check_units()

    @property
    def corners(self) -> Sequence[complex]:
        return _outline(self.points)[0]

    @property
    def is_tangled(self) -> bool:
        return _outline(self.points)[1]


class Line(Shape, frozen=True, kw_only=True):
    flipped: bool = False  # since it got its id. Its totals are stored in the first direction.

    def __post_init__(self) -> None:
        if len(self.points) != 2 or self.points[0] == self.points[1]:
            raise ValueError("A line needs exactly two different points")
        self._check_units()

    def shown(self, measure: Measure) -> Measure:
        if not self.flipped:
            return measure
        return "backward" if measure == "forward" else "forward"


@lru_cache(maxsize=4096)
def _outline(points: tuple[Point, ...]) -> tuple[tuple[complex, ...], bool]:
    """The corners, and whether edges cross. Four that cross were listed row by row, and mean their quadrilateral."""
    corners = tuple(complex(x, y) for x, y in points)
    tangled = edges_cross(corners)
    if tangled and len(corners) == 4:
        middle = sum(corners) / 4
        return tuple(sorted(corners, key=lambda corner: cmath.phase(corner - middle))), False
    return corners, tangled
