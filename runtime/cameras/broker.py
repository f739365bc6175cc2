"""How to reach an MQTT broker: the `mqtt` part of the cameras file."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from cil.runtime.cameras.yaml_entries import YamlEntry

PLAIN_PORT, TLS_PORT = 1883, 8883
_LOGIN_KEYS = ("username", "password", "tls", "ca_file", "client_id")
_KEYS = ("host", "port", *_LOGIN_KEYS, "topic", "discovery", "discovery_topic")


@dataclass(frozen=True)
class Broker:
    host: str
    port: int = PLAIN_PORT
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    topic: str = "cil"  # below which everything is published
    discovery_topic: str | None = "homeassistant"
    client_id: str | None = None  # by default, it follows from the topic


def read_broker(entry: YamlEntry) -> Broker:
    settings = entry.settings(_KEYS, required=["host"])
    host = settings["host"].expanded().strip()
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*", host, re.ASCII):
        raise settings["host"].mistake("host must be a name or an address alone. The port has a line of its own.")
    if "password" in settings and "username" not in settings:
        raise settings["password"].mistake("A password needs a line `username: ...` beside it.")
    tls = _read_tls(settings)
    default_port = TLS_PORT if tls else PLAIN_PORT
    discovers = settings["discovery"].flag() if "discovery" in settings else True
    return Broker(
        host,
        port=int(settings["port"].number(1, 65535, whole=True)) if "port" in settings else default_port,
        username=settings["username"].expanded() if "username" in settings else None,
        password=settings["password"].expanded() if "password" in settings else None,
        tls=tls,
        topic=_read_topic(settings.get("topic"), "cil"),
        discovery_topic=_read_topic(settings.get("discovery_topic"), "homeassistant") if discovers else None,
        client_id=settings["client_id"].expanded() if "client_id" in settings else None,
    )


def _read_tls(settings: dict[str, YamlEntry]) -> ssl.SSLContext | None:
    authority = settings.get("ca_file")
    if not (settings["tls"].flag() if "tls" in settings else authority):
        return None
    if authority is None:
        return ssl.create_default_context()
    path = authority.path.parent / Path(authority.expanded()).expanduser()
    try:
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        cause = "it holds no certificate in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        raise authority.mistake(f"{path} cannot be used: {cause}. Name the broker's CA certificate.") from error


def _read_topic(entry: YamlEntry | None, default: str) -> str:
    topic = entry.expanded().strip("/ ") if entry else default
    if entry and not (re.fullmatch(r"[^$+#][^+#]{0,199}", topic) and topic.isprintable()):
        raise entry.mistake(f"{entry.key} must be a topic without + or #, such as {default}.")
    return topic
