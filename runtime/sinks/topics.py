"""One camera's MQTT topics, and the messages by which Home Assistant discovers them."""

import hashlib
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote

from cil.runtime.cameras.broker import Broker
from cil.runtime.cameras.camera import Camera
from cil.runtime.sinks.readings import Reading, readings
from cil.runtime.version import __version__

ONLINE, OFFLINE = "online", "offline"  # what Home Assistant expects
_TOTAL = {"state_class": "total_increasing"}  # it takes a fall for a restart, and adds on
_SENSORS: dict[str, dict[str, Any]] = {
    "count": {"state_class": "measurement"},
    "entries": _TOTAL,
    "forward": _TOTAL,
    "backward": _TOTAL,
    "seconds": _TOTAL | {"device_class": "duration", "unit_of_measurement": "s"},
    "covered": {
        "state_class": "measurement",
        "unit_of_measurement": "%",
        "value_template": "{{ (100 * value | float) | round(1) }}",
    },
}


class Retained(NamedTuple):
    topic: str
    payload: str  # an empty one clears the topic
    drifts: bool = False  # it changes with nearly every frame


@lru_cache(maxsize=4096)
def level(name: str) -> str:
    """A name as one level of a topic. What MQTT would read as a wildcard or a separator is percent-encoded."""
    return "".join(letter if letter.isprintable() and letter not in "/+#%" else quote(letter, "") for letter in name)


def server_status_topic(broker: Broker) -> str:
    return f"{broker.topic}/status"


def client_id(broker: Broker) -> str:
    """The same for each connection, so the broker ends the old one first, and its will cannot come last."""
    return broker.client_id or f"cil{_digest(broker.topic)}"  # MQTT promises only 23 letters and digits


class CameraTopics:
    def __init__(self, broker: Broker, camera: str) -> None:
        self._broker, self._camera = broker, camera
        self._root = f"{broker.topic}/{level(camera)}"
        self._device_id = f"cil_{_digest(self._root)}"
        self._discovery_root = broker.discovery_topic and f"{broker.discovery_topic}/sensor/{self._device_id}"
        self.status, self.changes = f"{self._root}/status", f"{self._root}/changes"
        self.trigger, self.verdict = f"{self._root}/trigger", f"{self._root}/verdict"
        self._announcement = lru_cache(maxsize=4096)(self._announce)

    @property
    def filters(self) -> list[str]:
        """They match all that `retained` can give."""
        states = [f"{self._root}/{branch}" for branch in ("class", "count/+", "zones/+/+/+", "lines/+/+/+")]
        return [*states, f"{self._discovery_root}/+/config"] if self._discovery_root else states

    def retained(self, camera: Camera) -> Iterator[Retained]:
        """A number of the present is empty while the camera is not live. Totals stay."""
        for reading in readings(camera):
            shape, measure, record, value = reading
            topic, title = self._topic(reading), f"{shape.name if shape else ''} {record.name} {measure}".strip()
            # By ids, so that a sensor and its history follow a renamed class and a renamed or flipped shape.
            meaning = f"{shape.id}/{shape.shown(measure)}/{record.id}" if shape else f"{measure}/{record.id}"
            yield from self._announcement(meaning, topic, title, measure)
            yield Retained(topic, "" if value is None else str(value), measure in ("seconds", "covered"))
        if camera.step and camera.step.manifest.settings.task == "classification":
            seen = camera.newest.prediction if camera.newest and camera.state == "live" else None
            answer = (
                seen.names[int(seen.labels)] if seen and not seen.segments and seen.verdict != "cannot judge" else ""
            )
            yield from self._announcement("class", f"{self._root}/class", "class", "class")
            yield Retained(f"{self._root}/class", answer)

    def condition(self, camera: Camera) -> list[Retained]:
        state, reason = camera.condition
        return [
            Retained(f"{self._root}/reason", reason or ""),
            Retained(f"{self._root}/state", state),
            Retained(self.status, ONLINE if state == "live" else OFFLINE),
        ]

    def _topic(self, reading: Reading) -> str:
        place = f"{reading.scope}s/{level(reading.shape.name)}/" if reading.shape else ""
        return f"{self._root}/{place}{reading.measure}/{level(reading.record.name)}"

    def _announce(self, meaning: str, topic: str, title: str, measure: str) -> tuple[Retained, ...]:
        if not self._discovery_root:
            return ()
        sensor_id = _digest(f"{self._root}/{meaning}")  # ids allow only ASCII letters, digits, _ and -
        config = _SENSORS.get(measure, {}) | {
            "name": title,
            "unique_id": f"cil_{sensor_id}",
            "state_topic": topic,
            "availability": [{"topic": server_status_topic(self._broker)}, {"topic": self.status}],
            "availability_mode": "all",
            "device": {"identifiers": [self._device_id], "name": self._camera, "model": "cil"},
            "origin": {"name": "cil", "sw_version": __version__},
        }
        return (Retained(f"{self._discovery_root}/{sensor_id}/config", json.dumps(config)),)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
