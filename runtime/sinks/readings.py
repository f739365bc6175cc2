"""A camera's numbers as a flat list, which is how MQTT and Prometheus want them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from cil.runtime.cameras.camera import Camera
from cil.runtime.model.manifest import ClassRecord
from cil.runtime.scenes.shapes import Shape, Zone


class Reading(NamedTuple):
    shape: Shape | None  # None for the whole camera
    measure: Any  # count, entries, seconds, covered, forward or backward
    record: ClassRecord
    value: float | None  # None for a number of the present, while the camera is not live

    @property
    def scope(self) -> str:
        return "camera" if self.shape is None else "zone" if isinstance(self.shape, Zone) else "line"


def readings(camera: Camera) -> Iterator[Reading]:
    with camera.account.lock:
        layout, classes, totals = camera.layout, camera.tallying.classes, camera.tallying.totals()
        tally = camera.tallying.tally if camera.state == "live" else None
    countable = [record for record in classes if record.countable]
    present = {zone.name: zone for zone in tally.zones} if tally else {}

    def of(shape: Shape | None, measure: str, values: Mapping[str, float]) -> Iterator[Reading]:
        for record in shape.watched(classes) if shape else classes:
            if measure == "covered" or record in countable:
                yield Reading(shape, measure, record, values.get(record.name))

    if camera.step and camera.step.manifest.settings.task == "segmentation":
        yield from of(None, "count", tally.counts if tally else {})
        for zone in layout.zones:
            now = present.get(zone.name)
            yield from of(zone, "count", now.counts if now else {})
            yield from of(zone, "covered", now.covered if now else {})
        for shape, sums in zip(layout.shapes, (*totals["zones"], *totals["lines"]), strict=True):
            for measure in [key for key in sums if key != "name"]:
                yield from of(shape, measure, sums[measure])
