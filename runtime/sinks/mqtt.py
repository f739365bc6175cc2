"""The sink that publishes counts, changes and verdicts to an MQTT broker, and takes its triggers.

A camera only appends to a queue here. All else happens on this sink's thread and on paho's, so a broker that is slow
or gone holds up no frame.
"""

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from cil.runtime.cameras.account import Answer
from cil.runtime.cameras.broker import Broker
from cil.runtime.cameras.camera import Camera
from cil.runtime.cameras.result import FrameResult
from cil.runtime.errors import needs_extra
from cil.runtime.sinks.topics import OFFLINE, ONLINE, CameraTopics, client_id, server_status_topic

ROUND_SECONDS = 0.1
DRIFT_SECONDS = 1.0  # between two values of a number that changes with every frame
KEEPALIVE_SECONDS = 15
LAST_BACKOFF_SECONDS = 8
MAX_WAITING_CHANGES = 1000  # while the broker is away; the oldest go first
FAREWELL_SECONDS = 1.0

log = logging.getLogger(__name__)


class _Channel:
    """One camera, and what the broker is known to retain for it."""

    def __init__(self, broker: Broker, camera: Camera) -> None:
        self.camera, self.topics = camera, CameraTopics(broker, camera.name)
        self.retained: dict[str, str] = {}
        self.leftovers: deque[str] = deque()  # topics that the broker held when we came


class MqttSink:
    def __init__(self, broker: Broker, cameras: Sequence[Camera]) -> None:
        with needs_extra("mqtt", "Publishing to MQTT"):
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion
        self.problem: str | None = None
        self._broker, self._name = broker, f"the MQTT broker {broker.host}:{broker.port}"
        self._channels = [_Channel(broker, camera) for camera in cameras]
        self._changes: deque[tuple[str, bytes]] = deque(maxlen=MAX_WAITING_CHANGES)
        self._new_connection = threading.Event()
        self._refused = False
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id(broker))
        client.username_pw_set(broker.username, broker.password)
        if broker.tls:
            client.tls_set_context(broker.tls)
        client.will_set(server_status_topic(broker), OFFLINE, qos=1, retain=True)
        client.reconnect_delay_set(1, LAST_BACKOFF_SECONDS)
        client.max_queued_messages_set(MAX_WAITING_CHANGES)
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_connect_fail
        client.on_disconnect = self._on_disconnect
        for channel in self._channels:
            channel.camera.results.subscribe(partial(self._queue_changes, channel.topics.changes))
            channel.camera.triggers.answers.subscribe(partial(self._send_verdict, channel.topics.verdict))
            client.message_callback_add(channel.topics.trigger, partial(_trigger, channel.camera))
            for topic_filter in channel.topics.filters:
                client.message_callback_add(topic_filter, partial(_note_leftover, channel))

    @property
    def connected(self) -> bool:
        return self._client.is_connected()

    def run(self, stop: threading.Event) -> None:
        self._client.connect_async(self._broker.host, self._broker.port, KEEPALIVE_SECONDS)
        self._client.loop_start()
        drift_due = 0.0
        while not stop.wait(ROUND_SECONDS):
            if with_drifts := time.monotonic() >= drift_due:
                drift_due = time.monotonic() + DRIFT_SECONDS
            self._publish_round(with_drifts)
        self._publish_round(with_drifts=True)
        # Leaving properly cancels the will, so its message is sent here.
        self._retain(server_status_topic(self._broker), OFFLINE)
        self._client.disconnect()
        deadline = time.monotonic() + FAREWELL_SECONDS
        while self._client.socket() and time.monotonic() < deadline:
            time.sleep(0.01)

    def _publish_round(self, with_drifts: bool) -> None:
        if not self.connected:
            return
        if self._new_connection.is_set():
            self._new_connection.clear()
            self._start_afresh()
        waiting = len(self._changes)  # counted first, so that no change comes before the counts that it led to
        for channel in self._channels:
            self._publish_state(channel, with_drifts)
        for _ in range(waiting):
            self._client.publish(*self._changes.popleft(), qos=1)

    def _start_afresh(self) -> None:
        """A broker that has restarted may retain nothing, or old values."""
        for channel in self._channels:
            channel.retained = {}
            self._client.subscribe([(channel.topics.trigger, 1), *((each, 0) for each in channel.topics.filters)])
        self._retain(server_status_topic(self._broker), ONLINE)

    def _publish_state(self, channel: _Channel, with_drifts: bool) -> None:
        camera, topics = channel.camera, channel.topics
        wanted = {message.topic: message for message in (*topics.retained(camera), *topics.condition(camera))}
        gone = {channel.leftovers.popleft() for _ in range(len(channel.leftovers))} | channel.retained.keys()
        for topic in gone - wanted.keys():  # of a class or zone that is no more
            self._retain(topic, "")
            channel.retained.pop(topic, None)
        for topic, payload, drifts in wanted.values():
            known = channel.retained.get(topic)
            if payload != known and (with_drifts or not (drifts and known and payload)):
                self._retain(topic, payload)
                channel.retained[topic] = payload

    def _retain(self, topic: str, payload: str) -> None:
        """At QoS 0, since each connection sends all anew. At QoS 1, paho would resend old values on top of those."""
        self._client.publish(topic, payload, retain=True)

    def _queue_changes(self, topic: str, result: FrameResult) -> None:
        for change in result.changes:
            moment = {"camera": result.camera, "time": round(result.frame.time, 3)}
            self._changes.append((topic, msgspec.json.encode(moment | msgspec.to_builtins(change))))

    def _send_verdict(self, topic: str, answer: Answer) -> None:
        """Never retained, since a pass is true of one part only."""
        self._client.publish(topic, msgspec.json.encode(answer), qos=1)

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        self._refused = reason.is_failure
        if self._refused:
            self._note(f"Refused by {self._name}: {reason}. Check the username and the password.")
            return
        log.info("Publishing to %s.", self._name)
        self.problem = None
        self._new_connection.set()

    def _on_connect_fail(self, _client: Any, _data: Any) -> None:
        cause = sys.exc_info()[1]  # paho calls this while it handles the error, and does not pass it
        self._note(f"Cannot reach {self._name}: {getattr(cause, 'strerror', None) or cause}. Trying again.")

    def _on_disconnect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure and not self._refused:
            self._note(
                f"The connection to {self._name} has ended. "
                "If that goes on, check port and tls, and that no other server has this topic. Trying again."
            )

    def _note(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem


def _note_leftover(channel: _Channel, _client: Any, _data: Any, message: Any) -> None:
    if message.retain:  # the others are echoes of our own
        channel.leftovers.append(message.topic)


def _trigger(camera: Camera, _client: Any, _data: Any, message: Any) -> None:
    if not message.retain:  # a retained one is old, and would come again with each connection
        camera.triggers.fire("mqtt")
