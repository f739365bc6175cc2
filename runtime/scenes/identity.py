"""Which shape is which, after a user has renamed, moved or flipped some. Their file need hold no id."""

import hashlib
from collections.abc import Callable, Sequence
from itertools import count
from typing import TypeVar

from msgspec.structs import replace

from cil.runtime.model.manifest import ClassRecord
from cil.runtime.scenes.geometry import Box, box_around, dot, overlap
from cil.runtime.scenes.layout import MAX_SHAPES, Layout, Size
from cil.runtime.scenes.shapes import Line, Named, Shape

SAME_PLACE_IOU = 0.5  # of a shape that is renamed and moved at once

AnyShape = TypeVar("AnyShape", bound=Shape)
AnyNamed = TypeVar("AnyNamed", bound=Named)


def identify(
    layout: Layout, known: Layout | None = None, classes: Sequence[ClassRecord] = (), frame_wh: Size | None = None
) -> Layout:
    """`layout` with what `known`, an earlier result, had learned: ids, flips, class ids and the first frame size."""
    known = known or Layout()
    rules = {rule.name: rule for rule in known.rules}
    zones = _identified(layout.zones, known.zones, known.removed_zones, classes)
    lines = _identified(layout.lines, known.lines, known.removed_lines, classes)
    layout = replace(
        layout,
        zones=zones,
        lines=lines,
        removed_zones=_left_out(zones, (*known.zones, *known.removed_zones)),
        removed_lines=_left_out(lines, (*known.lines, *known.removed_lines)),
        rules=tuple(_with_class_ids(rule, rules.get(rule.name), classes) for rule in layout.rules),
    )
    # Once every point is new, the user has drawn them for the present frame.
    if not layout.drawn_wh and _drawings(layout) & _drawings(known):
        layout = replace(layout, first_frame=known.first_frame)
    return layout.used_at(*frame_wh) if frame_wh else layout


def _drawings(layout: Layout) -> set[frozenset[tuple[float, float]]]:
    return {frozenset(item.points) for item in (*layout.shapes, layout.scale) if item}


def _left_out(shapes: Sequence[AnyShape], known: Sequence[AnyShape]) -> tuple[AnyShape, ...]:
    present = {"", *(shape.id for shape in shapes)}
    return tuple(shape for shape in known if shape.id not in present)[:MAX_SHAPES]


def _identified(
    shapes: Sequence[AnyShape], known: Sequence[AnyShape], removed: Sequence[AnyShape], classes: Sequence[ClassRecord]
) -> tuple[AnyShape, ...]:
    earlier = _pair(shapes, [shape for shape in known if shape.id])
    taken, identified = {shape.id for shape in (*known, *removed)}, []
    for shape in shapes:
        before = earlier.get(shape.name) or next((old for old in removed if _is_put_back(shape, old)), None)
        shape = replace(shape, id=before.id if before else _new_id(shape, taken))
        taken.add(shape.id)
        if isinstance(shape, Line) and isinstance(before, Line):
            turned = dot(_direction(shape), _direction(before)) < 0
            shape = replace(shape, flipped=before.flipped != turned)
        identified.append(_with_class_ids(shape, before, classes))
    return tuple(identified)


def _pair(shapes: Sequence[AnyShape], known: Sequence[AnyShape]) -> dict[str, AnyShape]:
    """The earlier shape, by the present one's name. The surest signs choose first."""
    names = {old.name for old in known}
    by_name, drawn = {shape.name: shape for shape in shapes}, [set(old.points) for old in known]

    def moved(old: Shape) -> bool:
        """Its name now stands at a new place, so whatever lies on its points is another shape."""
        return old.name in by_name and set(by_name[old.name].points) not in drawn

    signs: list[Callable[[Shape, Shape], bool]] = [
        lambda new, old: new.id == old.id,
        lambda new, old: new.name == old.name and set(new.points) == set(old.points),
        lambda new, old: (
            set(new.points) == set(old.points) and new.classes == old.classes and not (moved(old) and new.name in names)
        ),
        lambda new, old: new.name == old.name,
        _in_same_place,
    ]
    pairs: dict[str, AnyShape] = {}
    free = list(known)
    for is_same in signs:
        for shape in shapes:
            if shape.name not in pairs and (match := next((old for old in free if is_same(shape, old)), None)):
                pairs[shape.name] = match
                free.remove(match)
    return pairs


def _is_put_back(new: Shape, old: Shape) -> bool:
    """The name alone is no sign, because the page offers "Line 1" again for the next line."""
    return new.name == old.name and _in_same_place(new, old)


def _in_same_place(new: Shape, old: Shape) -> bool:
    return overlap(_surroundings(new), _surroundings(old)) > SAME_PLACE_IOU


def _surroundings(shape: Shape) -> Box:
    """Its box, widened so that an upright line has an area too."""
    x, y, width, height = box_around(shape.corners)
    rim = max(width, height) / 4 if isinstance(shape, Line) else 0
    return x - rim, y - rim, width + 2 * rim, height + 2 * rim


def _direction(line: Shape) -> complex:
    return line.corners[1] - line.corners[0]


def _new_id(shape: Shape, taken: set[str]) -> str:
    """From its name, so that it finds its totals even if the stored layout is lost."""
    if shape.id and shape.id not in taken:
        return shape.id
    ids = (hashlib.sha256(f"{shape.title}{attempt}".encode()).hexdigest()[:16] for attempt in count())
    return next(candidate for candidate in ids if candidate not in taken)


def _with_class_ids(item: AnyNamed, before: Named | None, classes: Sequence[ClassRecord]) -> AnyNamed:
    meant = dict(zip(before.classes, before.class_ids, strict=False)) if before else {}
    meant |= dict(zip(item.classes, item.class_ids, strict=False))
    item = replace(item, class_ids=tuple(meant.get(name, "") for name in item.classes))
    found = zip(item.records(classes), item.class_ids, strict=True)
    return replace(item, class_ids=tuple(record.id if record else class_id for record, class_id in found))
