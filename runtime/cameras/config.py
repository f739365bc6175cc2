"""The cameras file, and the zones file, which is one camera's zones and lines alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cil.runtime.answers.region import Region
from cil.runtime.cameras import LOOK_EVERY_SECONDS
from cil.runtime.cameras.broker import Broker, read_broker
from cil.runtime.cameras.yaml_entries import YamlEntry, parse, read_text
from cil.runtime.errors import CilError
from cil.runtime.scenes.layout import MAX_COORDINATE, NAME_PATTERN, Layout, Line, Zone
from cil.runtime.video.sources import Source, parse_source
from cil.runtime.vision.images import MAX_PIXELS

MAX_CAMERAS = 32
MAX_LOOK_EVERY_SECONDS = 86_400
_FILE_KEYS = ("cameras", "mqtt")
_LAYOUT_KEYS = ("zones", "lines", "min_score", "min_area")
_CAMERA_KEYS = ("source", "roi", "tile", "look_every", *_LAYOUT_KEYS)

ShapeKind = TypeVar("ShapeKind", Zone, Line)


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
        root.settings(_LAYOUT_KEYS)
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
    return CameraView(_read_region(settings), _read_layout(entry, settings))


def _camera_entries(cameras: YamlEntry) -> dict[str, YamlEntry]:
    entries = cameras.named()
    if not 0 < len(entries) <= MAX_CAMERAS:
        raise cameras.mistake(f"cameras must hold from 1 to {MAX_CAMERAS} cameras.")
    for entry in entries.values():
        _check_name(entry)
    return entries


def _check_name(entry: YamlEntry) -> None:
    if not re.match(NAME_PATTERN, entry.key):
        raise entry.mistake("A name must be one line of 1 to 100 characters.")


def _read_camera(entry: YamlEntry, look_every: float) -> CameraConfig:
    settings, view = entry.settings(_CAMERA_KEYS, required=["source"]), view_of(entry)
    with settings["source"].blamed():
        source = parse_source(settings["source"].expanded(), folder=entry.path.parent, may_be_unplugged=True)
    if source.rate and "roi" in settings:  # a recording's size is known now
        with settings["roi"].blamed():
            view.region.box(source.first_frame())
    if "look_every" in settings:
        look_every = settings["look_every"].number(0, MAX_LOOK_EVERY_SECONDS)
    return CameraConfig(entry.key, source, view, look_every)


def _read_region(settings: Mapping[str, YamlEntry]) -> Region:
    words: dict[str, str | None] = {"roi": None, "tile": None}
    region = Region()
    for key in words:
        if entry := settings.get(key):
            words[key] = ",".join(item.text() for item in entry.items())
            with entry.blamed():
                region = Region.parse(words["roi"], words["tile"])
    return region


def _read_layout(entry: YamlEntry, settings: Mapping[str, YamlEntry]) -> Layout:
    fields: dict[str, Any] = {}
    if "zones" in settings:
        fields["zones"] = [_read_shape(shape, Zone) for shape in settings["zones"].named().values()]
    if "lines" in settings:
        fields["lines"] = [_read_shape(shape, Line) for shape in settings["lines"].named().values()]
    for key, most in (("min_score", 1), ("min_area", MAX_PIXELS)):
        if key in settings:
            fields[key] = settings[key].number(0, most)
    with entry.blamed():
        return msgspec.convert(fields, Layout)


def _read_shape(entry: YamlEntry, kind: type[ShapeKind]) -> ShapeKind:
    _check_name(entry)
    if entry.key == "anchor" and entry.is_word:
        raise entry.mistake("anchor belongs inside a shape. Write the shape with `points:`, and put it beside them.")
    settings = {"points": entry} if entry.is_list else entry.settings(("points", "classes", "anchor"), ["points"])
    fields: dict[str, Any] = {"name": entry.key, "points": [_read_point(item) for item in settings["points"].items()]}
    if "classes" in settings:
        fields["classes"] = [item.text() for item in settings["classes"].items()]
    if "anchor" in settings:
        fields["anchor"] = settings["anchor"].choice(("bottom", "centre", "center")).replace("center", "centre")
    with settings["points"].blamed():
        return msgspec.convert(fields, kind)


def _read_point(entry: YamlEntry) -> list[float]:
    if len(entry.items()) != 2:
        raise entry.mistake("Points are pairs of x and y in pixels, such as [[0, 120], [640, 120]].")
    return [number.number(-MAX_COORDINATE, MAX_COORDINATE) for number in entry.items()]
