"""The options that `predict`, `eval` and `serve` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cil.runtime.errors import CilError

if TYPE_CHECKING:
    from cil.runtime.answers.region import Region
    from cil.runtime.scenes.layout import Layout

RoiOption = Annotated[
    str | None, typer.Option("--roi", metavar="X,Y,W,H", help="Work on this rectangle of the frame only, in pixels.")
]
TileOption = Annotated[
    str | None, typer.Option("--tile", metavar="N|WxH", help="Work in overlapping tiles, which keeps small objects.")
]
ZonesOption = Annotated[
    Path | None, typer.Option("--zones", metavar="FILE", help="A camera's zones, lines, rules and scale, in YAML.")
]
CameraOption = Annotated[
    str | None, typer.Option("--camera", metavar="NAME", help="With --zones: which camera of a cameras file.")
]


def read_view(
    zones: Path | None, camera: str | None, roi: str | None, tile: str | None
) -> tuple["Region", "Layout | None"]:
    """The camera's own roi and tile hold, unless the flags are given."""
    from cil.runtime.answers.region import Region

    region = Region.parse(roi, tile)
    if zones is None:
        if camera:
            raise CilError("--camera chooses a camera of the file that --zones names. Give --zones FILE too.")
        return region, None
    from cil.runtime.cameras.config import read_camera_view

    view = read_camera_view(zones.expanduser(), camera)
    return Region(region.roi_xywh or view.region.roi_xywh, region.tile_wh or view.region.tile_wh), view.layout
