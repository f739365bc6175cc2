"""The zones and lines of one camera, and which objects it counts."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.model.names import name_key

MAX_SHAPES = 64  # zones, and as many lines
MAX_POINTS = 256
MAX_COORDINATE = 100_000
MARGIN_SHARE = 0.15  # of an object's size: how far its box may jitter without having moved

NAME_PATTERN = r"\A(?!\s)[^\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]{1,100}(?<!\s)\Z"
Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Coordinate = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Anchor = Literal["bottom", "centre"]


class Shape(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Name
    points: Annotated[tuple[tuple[Coordinate, Coordinate], ...], Meta(max_length=MAX_POINTS)]  # x, y in pixels
    classes: tuple[str, ...] = ()  # none means all
    anchor: Anchor = "bottom"

    @property
    def corners(self) -> list[complex]:
        return [complex(x, y) for x, y in self.points]

    def watches(self, class_name: str) -> bool:
        return not self.classes or name_key(class_name) in map(name_key, self.classes)

    def anchor_of(self, found: FoundObject) -> complex:
        """The point of the object that is tested. The middle of the box's last row is where it stands."""
        x, y, width, height = found.box
        return complex(x + width / 2, y + (height - 0.5 if self.anchor == "bottom" else height / 2))

    @property
    def title(self) -> str:
        return f"The {type(self).__name__.lower()} {self.name!r}"

    def lies_outside(self, width: int, height: int) -> bool:
        columns, rows = zip(*self.points, strict=True)
        return min(columns) >= width or min(rows) >= height or max(columns) <= 0 or max(rows) <= 0

    def _check_units(self) -> None:
        if all(0 <= number <= 1 for point in self.points for number in point):
            raise ValueError("Points are in pixels, and not in shares of the frame")


class Zone(Shape, frozen=True, kw_only=True):
    def __post_init__(self) -> None:
        first, *others = self.corners or [0j]
        reach = max((corner - first for corner in others), key=abs, default=0j)
        if not any((reach.conjugate() * (corner - first)).imag for corner in others):
            raise ValueError("A zone needs three or more points that are not on one line")
        self._check_units()


class Line(Shape, frozen=True, kw_only=True):
    def __post_init__(self) -> None:
        if len(self.points) != 2 or self.points[0] == self.points[1]:
            raise ValueError("A line needs exactly two different points")
        self._check_units()


class Layout(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    zones: Annotated[tuple[Zone, ...], Meta(max_length=MAX_SHAPES)] = ()
    lines: Annotated[tuple[Line, ...], Meta(max_length=MAX_SHAPES)] = ()
    min_score: float = 0.0
    min_area: float = 0.0  # pixels

    def __post_init__(self) -> None:
        for kind, shapes in (("zones", self.zones), ("lines", self.lines)):
            for name, uses in Counter(shape.name for shape in shapes).items():
                if uses > 1:
                    raise ValueError(f"Two {kind} are named {name!r}")

    def admits(self, found: FoundObject) -> bool:
        return found.score >= self.min_score and found.area >= self.min_area

    def unknown_classes(self, names: Iterable[str]) -> list[str]:
        """Notes, and not errors, because the class may be learned later."""
        known = set(map(name_key, names))
        return [
            f"{shape.title} counts {name!r}, and the model has no such class."
            for shape in (*self.zones, *self.lines)
            for name in shape.classes
            if name_key(name) not in known
        ]

    def unseen_shapes(self, width: int, height: int) -> list[str]:
        """Notes on shapes that were drawn for a frame of another size."""
        return [
            f"{shape.title} lies outside the frame of {width}x{height} pixels, so it counts nothing."
            for shape in (*self.zones, *self.lines)
            if shape.lies_outside(width, height)
        ]


def margin_of(found: FoundObject) -> float:
    return MARGIN_SHARE * math.sqrt(found.box[2] * found.box[3])
