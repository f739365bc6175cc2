"""One camera's MQTT topics, and the messages by which Home Assistant discovers them."""

import hashlib
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote

from cil.runtime.cameras.broker import Broker
from cil.runtime.cameras.result import FrameResult
from cil.runtime.sinks.readings import Measure, Reading, readings
from cil.runtime.version import __version__

ONLINE, OFFLINE = "online", "offline"  # what Home Assistant expects
_TOTAL = {"state_class": "total_increasing"}  # it takes a fall for a restart, and adds on
_SENSORS: dict[Measure, dict[str, Any]] = {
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
    payload: str
    drifts: bool = False  # it changes with nearly every frame


@lru_cache(maxsize=4096)
def level(name: str) -> str:
    """A name as one level of a topic. What MQTT would read as a wildcard or a separator is percent-encoded."""
    return "".join(letter if letter.isprintable() and letter not in "/+#%" else quote(letter, "") for letter in name)


def server_status_topic(broker: Broker) -> str:
    return f"{broker.topic}/status"


class CameraTopics:
    def __init__(self, broker: Broker, camera: str) -> None:
        self._broker, self._camera = broker, camera
        self._root = f"{broker.topic}/{level(camera)}"
        self._device_id = f"cil_{_digest(self._root)}"
        self._discovery_root = broker.discovery_topic and f"{broker.discovery_topic}/sensor/{self._device_id}"
        self._announcements: dict[str, Retained] = {}  # by state topic
        self.status, self.changes = f"{self._root}/status", f"{self._root}/changes"

    @property
    def filters(self) -> list[str]:
        """They match all that `retained` can give."""
        states = [f"{self._root}/{branch}" for branch in ("class", "count/+", "zones/+/+/+", "lines/+/+/+")]
        return [*states, f"{self._discovery_root}/+/config"] if self._discovery_root else states

    def retained(self, result: FrameResult) -> Iterator[Retained]:
        for state, title, sensor in self._states(result):
            if self._discovery_root:
                if state.topic not in self._announcements:
                    self._announcements[state.topic] = self._announcement(state.topic, title, sensor)
                yield self._announcements[state.topic]
            yield state

    def _states(self, result: FrameResult) -> Iterator[tuple[Retained, str, dict[str, Any]]]:
        if result.tally:
            for reading in readings(result.tally):
                state = Retained(self._topic(reading), str(reading.value), reading.measure in ("seconds", "covered"))
                yield (
                    state,
                    f"{reading.place} {reading.class_name} {reading.measure}".strip(),
                    _SENSORS[reading.measure],
                )
        elif prediction := result.prediction:
            yield Retained(f"{self._root}/class", prediction.names[int(prediction.labels)]), "class", {}

    def _topic(self, reading: Reading) -> str:
        place = f"{reading.scope}s/{level(reading.place)}/" if reading.place else ""
        return f"{self._root}/{place}{reading.measure}/{level(reading.class_name)}"

    def _announcement(self, topic: str, title: str, sensor: dict[str, Any]) -> Retained:
        sensor_id = _digest(topic)  # ids allow only ASCII letters, digits, _ and -
        config = sensor | {
            "name": title,
            "unique_id": f"cil_{sensor_id}",
            "state_topic": topic,
            "availability": [{"topic": server_status_topic(self._broker)}, {"topic": self.status}],
            "availability_mode": "all",
            "device": {"identifiers": [self._device_id], "name": self._camera, "model": "cil"},
            "origin": {"name": "cil", "sw_version": __version__},
        }
        return Retained(f"{self._discovery_root}/{sensor_id}/config", json.dumps(config))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
