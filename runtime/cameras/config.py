"""The cameras file, and the zones file, which is one camera's zones and lines alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cil.runtime.answers.region import Region
from cil.runtime.arrays import Pixels
from cil.runtime.cameras import LOOK_EVERY_SECONDS
from cil.runtime.cameras.broker import Broker, read_broker
from cil.runtime.cameras.layout_keys import LAYOUT_KEYS, check_name, read_layout
from cil.runtime.cameras.yaml_entries import YamlEntry, parse, read_text
from cil.runtime.errors import CilError
from cil.runtime.scenes.layout import Layout
from cil.runtime.video.sources import Source, parse_source

MAX_CAMERAS = 32
MAX_LOOK_EVERY_SECONDS = 86_400
_FILE_KEYS = ("cameras", "mqtt")
_CAMERA_KEYS = ("source", "roi", "tile", "look_every", *LAYOUT_KEYS)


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
    look_every: float = LOOK_EVERY_SECONDS


@dataclass(frozen=True)
class Site:
    cameras: tuple[CameraConfig, ...] = ()
    broker: Broker | None = None
    path: Path | None = None  # of the file in which drawn zones are saved


def read_site(path: Path, look_every: float = LOOK_EVERY_SECONDS) -> Site:
    """`look_every` is for the cameras that set none."""
    settings = parse(read_text(path), path).settings(_FILE_KEYS, required=["cameras"])
    cameras = tuple(_read_camera(entry, look_every) for entry in _camera_entries(settings["cameras"]).values())
    return Site(cameras, read_broker(settings["mqtt"]) if "mqtt" in settings else None, path)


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
    with settings["source"].blamed():
        source = parse_source(settings["source"].expanded(), folder=entry.path.parent, may_be_unplugged=True)
    if source.rate and "roi" in settings:  # a recording's size is known now, unless it is away
        with settings["roi"].blamed():
            if (frame := _first_frame(source)) is not None:
                view.region.box(frame)
    if "look_every" in settings:
        look_every = settings["look_every"].number(0, MAX_LOOK_EVERY_SECONDS)
    return CameraConfig(entry.key, source, view, look_every)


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
