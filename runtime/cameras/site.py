"""From the flags of `cil serve` to its cameras."""

from pathlib import Path

from cil.runtime.answers.region import Region
from cil.runtime.cameras.config import CameraConfig, CameraView, Site, read_camera_view, read_site
from cil.runtime.cameras.yaml_entries import parse, read_text
from cil.runtime.errors import CilError
from cil.runtime.scenes.layout import Layout
from cil.runtime.video.sources import parse_source

DEFAULT_NAME = "camera"


def plan_site(
    model: Path, source: str | None, cameras: Path | None, zones: Path | None, region: Region, look_every: float
) -> Site:
    if cameras and (source is not None or zones):
        raise CilError("--cameras holds the sources and the zones. Leave out --source (or CIL_SOURCE) and --zones.")
    if (path := cameras or zones) and path.resolve().is_relative_to(model.resolve()):
        raise CilError(f"{path} is in the model folder, which is copied to other devices. Keep it somewhere else.")
    if cameras:
        return read_site(cameras, look_every)
    if source is None:
        if zones:
            raise CilError("--zones needs a camera. Name one with --source.")
        return Site()
    frames = parse_source(source)
    if frames.rate:  # a recording's faults are known now, and waiting would not mend them
        region.box(frames.first_frame())
    view = CameraView(region, _read_zones(zones) if zones else Layout())
    return Site((CameraConfig(DEFAULT_NAME, frames, view, look_every),), path=zones)


def _read_zones(path: Path) -> Layout:
    """The page makes a missing file when zones are first drawn."""
    if not path.parent.is_dir():
        raise CilError(f"There is no folder {path.parent}. Give --zones a file in a folder that exists.")
    if path.exists() and "cameras" in parse(read_text(path), path).named():
        raise CilError(f"{path} lists cameras. Give it as --cameras, without --source.")
    return read_camera_view(path).layout if path.exists() else Layout()
