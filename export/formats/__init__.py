"""`cil export`: a committed step in another runtime's format."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cil.export.destination import refuse_file, refuse_inside
from cil.export.formats.triton import write_repository
from cil.export.formats.trt import write_engines
from cil.export.formats.whole import whole_graph
from cil.runtime.engines.backend import Precision
from cil.runtime.engines.choice import read_precision
from cil.runtime.engines.engine import with_newest_step
from cil.runtime.errors import CilError
from cil.runtime.files import write_atomically
from cil.runtime.model.folder import ModelFolder, Snapshot


def write_onnx(snapshot: Snapshot, out: Path, precision: Precision) -> None:
    if out.is_dir():
        raise CilError(f"{out} is a folder, and --format onnx writes one file. Name it, such as: {out / 'model.onnx'}")
    data = whole_graph(snapshot, precision).SerializeToString(deterministic=True)
    write_atomically(out, data)


class Format(NamedTuple):
    write: Callable[[Snapshot, Path, Precision], bool | None]  # whether engines were verified, if it builds any
    ending: str  # of the default output, which lies beside the model folder
    precision: Precision
    is_folder: bool


FORMATS = {
    "onnx": Format(write_onnx, ".onnx", "fp32", is_folder=False),
    "trt": Format(write_engines, "-trt", "fp16", is_folder=True),
    "triton": Format(write_repository, "-triton", "fp32", is_folder=True),
}


class Exported(NamedTuple):
    path: Path
    precision: Precision
    model_hash: str
    verified: bool | None


def export_step(
    model: Path, format: str, out: Path | None, precision: str | None, *, single_tile: bool = False
) -> Exported:
    if format not in FORMATS:
        raise CilError(f"There is no format {format!r}. Choose one of: {', '.join(FORMATS)}.")
    chosen, folder = FORMATS[format], ModelFolder(model)
    wanted = read_precision(precision or chosen.precision, "--precision")
    path = Path(out).expanduser() if out else Path(f"{folder.path.resolve()}{chosen.ending}")
    refuse_inside(path, folder.path, "the model folder")
    if chosen.is_folder:
        refuse_file(path)

    def write(snapshot: Snapshot) -> Exported:
        if (tile := snapshot.manifest.settings.tile) and not single_tile:
            raise CilError(
                f"This model sees frames in tiles of {tile[0]}x{tile[1]} pixels, and an export takes one tile at a "
                "time, so a whole frame would get a wrong answer. Serve it with `cil serve`, or give --single-tile "
                "and cut the frames as docs/export.md describes."
            )
        return Exported(path, wanted, snapshot.hash, chosen.write(snapshot, path, wanted))

    return with_newest_step(folder, write)


def export_model(
    model: Path, format: str, out: Path | None = None, precision: str | None = None, *, single_tile: bool = False
) -> Path:
    return export_step(model, format, out, precision, single_tile=single_tile).path
