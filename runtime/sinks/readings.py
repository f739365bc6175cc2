"""A tally as a flat list of numbers, which is how MQTT and Prometheus want it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from cil.runtime.scenes.tally import Tally

Measure = Literal["count", "entries", "seconds", "covered", "forward", "backward"]


class Reading(NamedTuple):
    scope: Literal["camera", "zone", "line"]
    place: str  # the zone's or the line's name; empty for the whole camera
    measure: Measure
    class_name: str
    value: float


def readings(tally: Tally) -> Iterator[Reading]:
    for name, count in tally.counts.items():
        yield Reading("camera", "", "count", name, count)
    for zone in tally.zones:
        yield from (Reading("zone", zone.name, "count", *item) for item in zone.counts.items())
        yield from (Reading("zone", zone.name, "entries", *item) for item in zone.entries.items())
        yield from (Reading("zone", zone.name, "seconds", *item) for item in zone.seconds.items())
        yield from (Reading("zone", zone.name, "covered", *item) for item in zone.covered.items())
    for line in tally.lines:
        yield from (Reading("line", line.name, "forward", *item) for item in line.forward.items())
        yield from (Reading("line", line.name, "backward", *item) for item in line.backward.items())
