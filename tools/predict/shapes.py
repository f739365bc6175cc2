"""Zones and lines, drawn over a frame with what they have counted so far."""

from PIL import Image, ImageDraw

from cil.runtime.answers.overlay import Tags, stroke_width
from cil.runtime.scenes.layout import Layout, Line
from cil.runtime.scenes.tally import Tally
from cil.runtime.vision.lettering import legible

_BARB = complex(-0.3, 0.25)  # from an arrow's tip, in units of its shaft


def draw_shapes(image: Image.Image, layout: Layout, tally: Tally) -> None:
    tags = Tags(image)
    for zone in layout.zones:
        _stroke(image, [*zone.corners, zone.corners[0]])
    for line in layout.lines:
        _stroke(image, line.corners)
        _stroke(image, _forward_arrow(line, 2 * tags.height))
    for number, (zone, inside) in enumerate(zip(layout.zones, tally.zones, strict=True), start=1):
        x, y = max(zone.points, key=lambda point: (point[1], -point[0]))  # the legend is at the top
        counts = f"{sum(inside.counts.values())} inside, {sum(inside.entries.values())} entered"
        tags.put([legible(zone.name, f"zone {number}"), counts], round(x), round(y))
    for number, (line, crossed) in enumerate(zip(layout.lines, tally.lines, strict=True), start=1):
        middle = sum(line.corners) / 2
        counts = f"{sum(crossed.forward.values())} forward, {sum(crossed.backward.values())} backward"
        tags.put([legible(line.name, f"line {number}"), counts], round(middle.real), round(middle.imag) + tags.height)


def _forward_arrow(line: Line, length: float) -> list[complex]:
    start, end = line.corners
    middle, shaft = (start + end) / 2, -1j * length * (end - start) / abs(end - start)
    tip = middle + shaft
    return [middle, tip, tip + shaft * _BARB, tip, tip + shaft * _BARB.conjugate()]


def _stroke(image: Image.Image, corners: list[complex]) -> None:
    """White on black, which shows on any scene."""
    points, draw, width = [(z.real, z.imag) for z in corners], ImageDraw.Draw(image), stroke_width(image)
    draw.line(points, fill="black", width=width + 3, joint="curve")
    draw.line(points, fill="white", width=width + 1, joint="curve")
