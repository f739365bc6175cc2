"""The options that `predict`, `eval` and `serve` share."""

from typing import Annotated

import typer

RoiOption = Annotated[
    str | None, typer.Option("--roi", metavar="X,Y,W,H", help="Work on this rectangle of the frame only, in pixels.")
]
TileOption = Annotated[
    str | None, typer.Option("--tile", metavar="N|WxH", help="Work in overlapping tiles, which keeps small objects.")
]
