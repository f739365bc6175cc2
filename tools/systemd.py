"""The systemd unit that `cil serve --systemd` prints."""

import getpass
import os
import re
import sys
from pathlib import Path
from typing import Any

import typer

from cil.runtime.cameras.config import Site
from cil.runtime.cameras.yaml_entries import read_text
from cil.runtime.model.folder import ModelFolder
from cil.runtime.server.access import read_token
from cil.runtime.sinks.modbus import ModbusSink
from cil.runtime.sinks.mqtt import MqttSink
from cil.tools.console import print_note

SECRETS_FILE = "/etc/cil.env"
_PASSED_ON = (
    *("CIL_CACHE", "CIL_WEIGHTS", "CIL_PRECISION", "CIL_GPU_REUSE", "CIL_FONT"),
    *("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "LD_PRELOAD", "SSL_CERT_FILE", "TZ"),
)
_PATHS = ("model", "cameras", "zones", "records", "weights")


def print_unit(context: typer.Context, site: Site) -> None:
    """Anyone may read a unit, so it holds no password. It names the records, so the totals go on."""
    settings: dict[str, Any] = context.params | {"records": site.records, "systemd": False, "as_json": False}
    if not settings["teach"]:
        ModelFolder(settings["model"]).load()
    # Making a sink connects nothing. Without its extra, the unit would restart for ever.
    if site.broker:
        MqttSink(site.broker, [])
    if site.modbus_port is not None:
        ModbusSink([], site.modbus_port)
    secrets = _take_secrets(settings)
    low_port = any(0 < (port or 0) < 1024 for port in (settings["port"], site.modbus_port))
    command = [sys.executable, "-m", "cil", "serve", *_flags(context, settings)]
    lines = [
        "[Unit]",
        "Description=cil serve",
        "Wants=network-online.target",
        "After=network-online.target nvargus-daemon.service",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        f"User={getpass.getuser()}",
        *(f"Environment={_quoted(f'{name}={os.environ[name]}')}" for name in _PASSED_ON if name in os.environ),
        *[f"EnvironmentFile={SECRETS_FILE}"] * bool(secrets),
        *["AmbientCapabilities=CAP_NET_BIND_SERVICE"] * low_port,
        f"WorkingDirectory={str(Path.cwd()).replace('%', '%%')}",
        f"ExecStart={' '.join(_quoted(word).replace('$', '$$') for word in command)}",
        "Restart=always",
        "RestartSec=2",
        "",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    sys.stdout.write("\n".join([*lines, ""]))
    if secrets:
        needed = ", ".join(f"{name}=..." for name in secrets)
        print_note(
            f"Make {SECRETS_FILE} with `sudo install -m 600 /dev/null {SECRETS_FILE}`, and write in it: {needed}"
        )
    print_note("Save the unit as /etc/systemd/system/cil.service, and run: sudo systemctl enable --now cil")


def _take_secrets(settings: dict[str, Any]) -> list[str]:
    """The variables that must bring what is taken out of `settings`, and what the cameras file asks for."""
    names = ["CIL_TOKEN"] if read_token(settings.pop("token"), settings["host"]) else []
    if re.match(r"\s*(gst:|(?!csi:)\w+://)", settings["source"] or "", re.IGNORECASE):
        names.append("CIL_SOURCE")
        del settings["source"]
    if settings["cameras"]:
        names += [
            name for name in re.findall(r"\$\{(\w+)\}", read_text(Path(settings["cameras"]))) if name in os.environ
        ]
    return list(dict.fromkeys(names))


def _flags(context: typer.Context, settings: dict[str, Any]) -> list[str]:
    words = []
    for option in context.command.params:
        value = settings.get(option.name or "")
        if value is None or (value == option.default and option.name != "model"):
            continue
        if isinstance(value, bool):
            words.append(option.opts[0] if value else option.secondary_opts[0])
        else:
            words += [option.opts[0], str(Path(value).absolute() if option.name in _PATHS else value)]
    return words


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return escaped if re.fullmatch(r"[\w./:=,+@-]+", escaped, re.ASCII) else f'"{escaped}"'
