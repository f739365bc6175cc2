"""The cameras file, and the zones file, which is one camera's zones and lines alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import time
from pathlib import Path

from cil.runtime.answers.region import Region
from cil.runtime.arrays import Pixels
from cil.runtime.cameras.broker import Broker, read_broker
from cil.runtime.cameras.layout_keys import LAYOUT_KEYS, check_name, read_layout
from cil.runtime.cameras.triggers import TIMEOUT_SECONDS
from cil.runtime.cameras.yaml_entries import YamlEntry, parse, read_text
from cil.runtime.engines.reuse import REFRESH_SECONDS
from cil.runtime.errors import CilError
from cil.runtime.scenes.layout import Layout
from cil.runtime.video.settings import CAPTURE_KEYS, CaptureSettings
from cil.runtime.video.sources import Source, parse_source

MAX_CAMERAS = 32
CAMERA_AGE_SECONDS = 0.25  # an allowance for exposure, read-out, and a driver's or an encoder's queue
HTTP_AGE_SECONDS = 0.01  # for decoding alone
USUAL_SHIFTS = {"early": time(6), "late": time(14), "night": time(22)}
_SECONDS = {"look_every": (0, 86_400), "trigger_delay": (0, 60), "trigger_timeout": (0.01, 600)}  # least and most
_FILE_KEYS = ("cameras", "mqtt", "modbus", "shifts")
_CAMERA_KEYS = ("source", "roi", "tile", *CAPTURE_KEYS, *_SECONDS, *LAYOUT_KEYS)


@dataclass(frozen=True)
class CameraView:
    """What is looked at and counted, whatever the frames come from."""

    region: Region
    layout: Layout


@dataclass(frozen=True)
class CameraConfig:
    name: str
    source: Source
    view: CameraView
    look_every: float = REFRESH_SECONDS  # the longest that a patch is reused; with 0, none is
    trigger_delay: float | None = None
    trigger_timeout: float = TIMEOUT_SECONDS

    @property
    def frame_age(self) -> float:
        """How old a frame is taken to be when it arrives. A trigger passes over the frames of that time."""
        if self.trigger_delay is not None:
            return self.trigger_delay
        if self.source.rate:
            return 0.0
        return HTTP_AGE_SECONDS if self.source.name.startswith(("http", "the http")) else CAMERA_AGE_SECONDS


@dataclass(frozen=True)
class Site:
    cameras: tuple[CameraConfig, ...] = ()
    broker: Broker | None = None
    path: Path | None = None  # of the file in which drawn zones are saved
    records: Path | None = None  # the folder of its totals and verdicts
    modbus_port: int | None = None
    shifts: Mapping[str, time] = field(default_factory=USUAL_SHIFTS.copy)  # when each begins


def read_site(path: Path, look_every: float = REFRESH_SECONDS) -> Site:
    """`look_every` is for the cameras that set none."""
    settings = parse(read_text(path), path).settings(_FILE_KEYS, required=["cameras"])
    cameras = tuple(_read_camera(entry, look_every) for entry in _camera_entries(settings["cameras"]).values())
    return Site(
        cameras,
        read_broker(settings["mqtt"]) if "mqtt" in settings else None,
        path,
        modbus_port=_read_modbus_port(settings["modbus"]) if "modbus" in settings else None,
        shifts=_read_shifts(settings["shifts"]) if "shifts" in settings else USUAL_SHIFTS,
    )


def read_camera_view(path: Path, camera: str | None = None) -> CameraView:
    """From a zones file, or from one camera of a cameras file. No source is opened."""
    return view_of(find_view(parse(read_text(path), path), camera))


def find_view(root: YamlEntry, camera: str | None) -> YamlEntry:
    if "cameras" not in root.named():
        root.settings(LAYOUT_KEYS)
        return root
    cameras = _camera_entries(root.settings(_FILE_KEYS, required=["cameras"])["cameras"])
    if camera is None and len(cameras) == 1:
        (camera,) = cameras
    if camera not in cameras:
        cause = "has several cameras" if camera is None else f"has no camera {camera!r}"
        raise CilError(f"{root.path} {cause}. Choose one of: {', '.join(cameras)}.")
    return cameras[camera]


def view_of(entry: YamlEntry) -> CameraView:
    settings = entry.settings(_CAMERA_KEYS)
    return CameraView(_read_region(settings), read_layout(entry, settings))


def _camera_entries(cameras: YamlEntry) -> dict[str, YamlEntry]:
    entries = cameras.named()
    if not 0 < len(entries) <= MAX_CAMERAS:
        raise cameras.mistake(f"cameras must hold from 1 to {MAX_CAMERAS} cameras.")
    for entry in entries.values():
        check_name(entry)
    return entries


def _read_camera(entry: YamlEntry, look_every: float) -> CameraConfig:
    settings, view = entry.settings(_CAMERA_KEYS, required=["source"]), view_of(entry)
    folder, words, capture = entry.path.parent, {}, CaptureSettings()
    for key in [key for key in CAPTURE_KEYS if key in settings]:
        words[key] = ",".join(item.expanded() for item in settings[key].items())
        with settings[key].blamed():
            capture = CaptureSettings.parse(words, folder)
    with settings["source"].blamed():
        source = parse_source(settings["source"].expanded(), folder=folder, may_be_unplugged=True, settings=capture)
    if source.rate and "roi" in settings:  # a recording's size is known now, unless it is away
        with settings["roi"].blamed():
            if (frame := _first_frame(source)) is not None:
                view.region.box(frame)
    seconds = {key: settings[key].number(*limits) for key, limits in _SECONDS.items() if key in settings}
    return CameraConfig(entry.key, source, view, **{"look_every": look_every} | seconds)


def _read_modbus_port(entry: YamlEntry) -> int:
    port = entry if entry.is_word else entry.settings(["port"], required=["port"])["port"]
    return int(port.number(0, 65535, whole=True))


def _read_shifts(entry: YamlEntry) -> dict[str, time]:
    shifts: dict[str, time] = {}
    for name, shift in entry.named().items():
        check_name(shift)
        if not (clock := re.fullmatch(r"([01]?[0-9]|2[0-3])[:.](00|15|30|45)", shift.text().strip())):
            raise shift.mistake(f"{name} needs the time at which it begins, on a quarter of an hour, such as 06:30.")
        if (start := time(int(clock[1]), int(clock[2]))) in shifts.values():
            raise shift.mistake(f"Another shift begins at {start:%H:%M} too. Keep one of them.")
        shifts[name] = start
    return shifts or USUAL_SHIFTS


def _first_frame(source: Source) -> Pixels | None:
    try:
        return source.first_frame()
    except CilError:
        return None


def _read_region(settings: Mapping[str, YamlEntry]) -> Region:
    words: dict[str, str | None] = {"roi": None, "tile": None}
    region = Region()
    for key in words:
        if entry := settings.get(key):
            words[key] = ",".join(item.text() for item in entry.items())
            with entry.blamed():
                region = Region.parse(words["roi"], words["tile"])
    return region
