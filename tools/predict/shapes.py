"""Zones and lines, drawn over a frame with what they have counted so far, and its verdict."""

from PIL import Image, ImageDraw

from cil.runtime.answers.overlay import Tags, stroke_width
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.tally import Tally
from cil.runtime.vision.lettering import legible

_BARB = complex(-0.3, 0.25)  # from an arrow's tip, in units of its shaft
_VERDICT_COLOURS = {"pass": (60, 200, 120), "fail": (200, 30, 40), "cannot judge": (255, 190, 50)}


def draw_layout(image: Image.Image, tags: Tags, layout: Layout, tally: Tally | None) -> None:
    zones, lines = ([layout.corners(shape, *image.size) for shape in kind] for kind in (layout.zones, layout.lines))
    for corners in zones:
        _stroke(image, [*corners, corners[0]])
    for corners in lines:
        _stroke(image, corners)
        _stroke(image, _forward_arrow(corners[0], corners[1], 2 * tags.height))
    for number, (zone, corners) in enumerate(zip(layout.zones, zones, strict=True)):
        lowest = max(corners, key=lambda corner: (corner.imag, -corner.real))  # the legend is at the top
        inside = tally and tally.zones[number]
        counts = f"{sum(inside.counts.values())} inside, {sum(inside.entries.values())} entered" if inside else ""
        tags.put([legible(zone.name, f"zone {number + 1}"), counts], round(lowest.real), round(lowest.imag))
    for number, (line, corners) in enumerate(zip(layout.lines, lines, strict=True)):
        middle, crossed = sum(corners) / 2, tally and tally.lines[number]
        counts = (
            f"{sum(crossed.forward.values())} forward, {sum(crossed.backward.values())} backward" if crossed else ""
        )
        tags.put(
            [legible(line.name, f"line {number + 1}"), counts], round(middle.real), round(middle.imag) + tags.height
        )


def draw_verdict(image: Image.Image, tags: Tags, verdict: str) -> None:
    tags.put([verdict.upper()], image.width, 0, colour=_VERDICT_COLOURS[verdict])


def _forward_arrow(start: complex, end: complex, length: float) -> list[complex]:
    middle, shaft = (start + end) / 2, -1j * length * (end - start) / abs(end - start)
    tip = middle + shaft
    return [middle, tip, tip + shaft * _BARB, tip, tip + shaft * _BARB.conjugate()]


def _stroke(image: Image.Image, corners: list[complex]) -> None:
    """White on black, which shows on any scene."""
    points, draw, width = [(z.real, z.imag) for z in corners], ImageDraw.Draw(image), stroke_width(image)
    draw.line(points, fill="black", width=width + 3, joint="curve")
    draw.line(points, fill="white", width=width + 1, joint="curve")
