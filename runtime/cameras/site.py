"""From the flags of `cil serve` to its cameras."""

import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path

from platformdirs import user_data_path

from cil.runtime.answers.region import Region
from cil.runtime.cameras.config import CameraConfig, CameraView, Site, read_camera_view, read_site
from cil.runtime.cameras.yaml_entries import parse, read_text
from cil.runtime.engines.reuse import REFRESH_SECONDS
from cil.runtime.errors import CilError
from cil.runtime.scenes.layout import Layout
from cil.runtime.video.sources import parse_source

DEFAULT_NAME = "camera"
ZONES_FILE = "zones.yaml"  # beside the records, unless the user names another


def plan_site(
    model: Path,
    source: str | None = None,
    cameras: Path | None = None,
    zones: Path | None = None,
    region: Region | None = None,
    look_every: float | None = None,
    *,
    reuse: bool = True,
    records: Path | None = None,
    modbus: int | None = None,
) -> Site:
    look_every = REFRESH_SECONDS if look_every is None else look_every
    if cameras and (source is not None or zones):
        raise CilError("--cameras holds the sources and the zones. Leave out --source (or CIL_SOURCE) and --zones.")
    _check_outside(model, cameras or zones)
    if cameras:
        site = replace(read_site(cameras, look_every), records=records or _own_folder(model, _spelled(cameras)))
    elif source is not None:
        site = _one_camera(model, source, zones, region or Region(), look_every, records)
    elif zones or records or modbus is not None:
        flag = "--zones" if zones else "--records" if records else "--modbus"
        raise CilError(f"{flag} needs a camera. Name one with --source.")
    else:
        return Site()
    _check_outside(model, site.records)
    if not reuse:
        site = replace(site, cameras=tuple(replace(camera, look_every=0) for camera in site.cameras))
    return site if modbus is None else replace(site, modbus_port=modbus)


def _one_camera(
    model: Path, source: str, zones: Path | None, region: Region, look_every: float, records: Path | None
) -> Site:
    frames = parse_source(source)
    if frames.rate:  # a recording's faults are known now, and waiting would not mend them
        region.box(frames.first_frame())
    if zones and not zones.parent.is_dir():
        raise CilError(f"There is no folder {zones.parent}. Give --zones a file in a folder that exists.")
    without_login = re.sub(r"://[^/]*@", "://", source.strip())  # a new password is not a new camera
    records = records or _own_folder(model, _spelled(frames.name) if frames.rate else without_login)
    zones = zones or records / ZONES_FILE
    view = CameraView(region, _read_zones(zones))
    return Site((CameraConfig(DEFAULT_NAME, frames, view, look_every),), path=zones, records=records)


def _own_folder(model: Path, watched: str) -> Path:
    """Each pair of a model and what it watches has its own, so that a trial never adds to a line's totals."""
    digest = hashlib.sha256(os.fsencode(f"{_spelled(model)}\n{watched}")).hexdigest()[:12]
    root = Path(os.environ.get("CIL_DATA") or user_data_path("cil")).expanduser()
    return root / "records" / f"{Path(_spelled(model)).name[:40]}-{digest}"


def _spelled(path: Path | str) -> str:
    """Links stay, so that one which is pointed at a newer model keeps its totals."""
    return os.path.abspath(path)  # noqa: PTH100


def _check_outside(model: Path, path: Path | None) -> None:
    if path and path.resolve().is_relative_to(model.resolve()):
        raise CilError(f"{path} is in the model folder, which is copied to other devices. Keep it somewhere else.")


def _read_zones(path: Path) -> Layout:
    """The page makes a missing file when zones are first drawn."""
    if not os.path.exists(path):  # noqa: PTH110 (pathlib's raises for a folder that may not be read)
        return Layout()
    if "cameras" in parse(read_text(path), path).named():
        raise CilError(f"{path} lists cameras. Give it as --cameras, without --source.")
    return read_camera_view(path).layout
