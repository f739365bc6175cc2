"""What one camera counts and judges: its zones, lines, rules and scale."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.model.manifest import ClassRecord
from cil.runtime.scenes.geometry import corners_of, depth, edges, meetings
from cil.runtime.scenes.shapes import MAX_COORDINATE, Line, Named, Point, Shape, Zone

__all__ = ["Layout", "Line", "Rule", "Scale", "Size", "Zone"]

MAX_SHAPES = 64  # zones, and as many lines and rules
MAX_LIMIT = 10**9
SAME_PROPORTIONS = 0.01  # two frame sizes show one view if their aspect ratios differ by less, as rounding makes them
LENGTH_LIMITS, AREA_LIMITS = ("longer_than", "shorter_than"), ("larger_than", "smaller_than")

Count = Annotated[int, Meta(ge=0, le=MAX_LIMIT)]
Limit = Annotated[float, Meta(gt=0, le=MAX_LIMIT)]
Side = Annotated[int, Meta(ge=1, le=MAX_COORDINATE)]
Size = tuple[int, int]  # width, height


class Rule(Named, frozen=True, kw_only=True):
    """What fails a part. Classes, zone and sizes choose objects, and any one of them fails unless a count is set."""

    zone: str | None = None  # its name
    unfamiliarity: Limit | None = None  # the rule is about unfamiliar places, in a picture that scores above this
    longer_than: Limit | None = None
    shorter_than: Limit | None = None
    larger_than: Limit | None = None  # in area
    smaller_than: Limit | None = None
    unit: Literal["px", "mm"] = "px"
    more_than: Count | None = None
    fewer_than: Count | None = None
    allow: bool = False  # the rule fails nothing, so its classes may be on a good part

    def __post_init__(self) -> None:
        if self.unfamiliarity is not None and (self.classes or self.counts or self.allow):
            raise ValueError("A rule on unfamiliarity takes only a zone and sizes. Give classes a rule of their own")
        if self.allow and (self.zone or self.has_sizes or self.counts):
            raise ValueError("A rule that allows classes takes nothing else")
        if self.more_than is not None and (self.fewer_than or 0) > self.more_than:
            raise ValueError("No count would pass. Make fewer_than at most more_than")
        if self.fewer_than == 0:
            raise ValueError("No count is fewer than 0. Write fewer_than: 1 to fail a part that has none")

    @property
    def counts(self) -> bool:
        return self.more_than is not None or self.fewer_than is not None

    @property
    def has_sizes(self) -> bool:
        return any(getattr(self, key) is not None for key in (*LENGTH_LIMITS, *AREA_LIMITS))


class Scale(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A known length in the picture."""

    points: tuple[Point, Point]
    mm: Limit

    def __post_init__(self) -> None:
        if math.dist(*self.points) < 2:
            raise ValueError("A known length needs two points that are some pixels apart")


class Layout(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    zones: Annotated[tuple[Zone, ...], Meta(max_length=MAX_SHAPES)] = ()
    lines: Annotated[tuple[Line, ...], Meta(max_length=MAX_SHAPES)] = ()
    rules: Annotated[tuple[Rule, ...], Meta(max_length=MAX_SHAPES)] = ()
    scale: Scale | None = None
    frame: tuple[Side, Side] | None = None  # the size that the user says all these pixels are of
    first_frame: tuple[Side, Side] | None = None  # failing that, the size at which they were first used
    removed_zones: tuple[Zone, ...] = ()  # that `identify` remembers, in case they are put back
    removed_lines: tuple[Line, ...] = ()
    min_score: float = 0.0
    min_area: float = 0.0  # pixels

    def __post_init__(self) -> None:
        for kind, items in (("zones", self.zones), ("lines", self.lines), ("rules", self.rules)):
            for name, uses in Counter(item.name for item in items).items():
                if uses > 1:
                    raise ValueError(f"Two {kind} are named {name!r}")

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return (*self.zones, *self.lines)

    @property
    def drawn_wh(self) -> Size | None:
        return self.frame or self.first_frame

    def zone(self, name: str | None) -> Zone | None:
        return next((zone for zone in self.zones if zone.name == name), None)

    def stretch(self, width: int, height: int) -> tuple[float, float]:
        """A frame's pixels for each of the layout's, across and down."""
        drawn_width, drawn_height = self.drawn_wh or (width, height)
        return width / drawn_width, height / drawn_height

    def keeps_proportions(self, width: int, height: int) -> bool:
        return math.isclose(*self.stretch(width, height), rel_tol=SAME_PROPORTIONS)

    def corners(self, shape: Shape, width: int, height: int) -> list[complex]:
        """In a frame of this size."""
        across, down = self.stretch(width, height)
        return [complex(corner.real * across, corner.imag * down) for corner in shape.corners]

    def sees(self, shape: Shape, frame_wh: Size, roi_xywh: Sequence[int] | None = None) -> bool:
        return _reaches(self.corners(shape, *frame_wh), roi_xywh or (0, 0, *frame_wh))

    def mm_per_pixel(self, width: int, height: int) -> float | None:
        """None without a scale, or for a frame of other proportions, which may be cropped or squeezed."""
        if self.scale is None or not self.keeps_proportions(width, height):
            return None
        return self.scale.mm / math.dist(*self.scale.points) / self.stretch(width, height)[0]

    def admitted(self, objects: Sequence[FoundObject], width: int, height: int) -> list[FoundObject]:
        min_area = self.min_area * math.prod(self.stretch(width, height))
        return [found for found in objects if found.score >= self.min_score and found.area >= min_area]

    def used_at(self, width: int, height: int) -> "Layout":
        """Remembers the first size that holds every point. Points beyond the frame were drawn for another."""
        points = [point for item in (*self.shapes, self.scale) if item for point in item.points]
        if self.drawn_wh or not points or any(x > width or y > height for x, y in points):
            return self
        return replace(self, first_frame=(width, height))

    def problems(
        self, classes: Sequence[ClassRecord] | None, frame_wh: Size | None, roi_xywh: Sequence[int] | None = None
    ) -> list[str]:
        """Notes, and not errors, because a class may be learned later. What is not known yet is None."""
        problems = [
            f"{zone.title} has edges that cross, so parts of it count as outside. List its points in order around it."
            for zone in self.zones
            if zone.is_tangled
        ]
        if classes is not None:
            problems += [
                f"{shape.title} counts {name!r}, and the model has no such class."
                for shape in self.shapes
                for name in shape.missing(classes)
            ]
        return [*problems, *(self._frame_problems(*frame_wh, roi_xywh) if frame_wh else ())]

    def _frame_problems(self, width: int, height: int, roi_xywh: Sequence[int] | None) -> Iterator[str]:
        if self.drawn_wh and (self.shapes or self.scale) and not self.keeps_proportions(width, height):
            remedy = "Check that they still fit" + ", and mark the known length again" * bool(self.scale)
            yield (
                f"The shapes were drawn on {self.drawn_wh[0]}x{self.drawn_wh[1]} pixels, "
                f"and are stretched to a frame of {width}x{height}. {remedy}."
            )
        for shape in self.shapes:
            if not self.sees(shape, (width, height)):
                yield f"{shape.title} lies outside the frame of {width}x{height} pixels, so it counts nothing."
            elif not self.sees(shape, (width, height), roi_xywh):
                yield f"{shape.title} lies outside the roi, where the model does not look, so it counts nothing."


def _reaches(corners: Sequence[complex], box: Sequence[int]) -> bool:
    x, y, width, height = box
    inner = corners_of((x + 0.25, y + 0.25, width - 0.5, height - 0.5))  # to touch the border is not enough
    if depth(corners[0], inner) > 0 or depth(inner[0], corners) > 0:
        return True
    return any(meetings(start, end, inner) for start, end in edges(corners))
