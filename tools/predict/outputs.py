"""The files of the output folder. Each appears whole or not at all."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.files import WholeFiles, write_together
from cil.runtime.overlay import draw_overlay, encode_jpeg, encode_mask
from cil.runtime.predictor import Prediction
from cil.tools.predict.plan import Plan

_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Pictures:
    """The files that each image or frame gets. Threads may share this."""

    out: Path
    masks: bool
    overlays: bool

    def mask_path(self, stem: str) -> Path:
        return self.out / f"{stem}.png"

    def overlay_path(self, stem: str, suffix: str) -> Path:
        return self.out / "overlays" / f"{stem}{suffix}"

    def refuse_overwriting(self, plan: Plan) -> None:
        targets = [self.mask_path(image.stem) for image in plan.images if self.masks]
        targets += [self.overlay_path(image.stem, ".jpg") for image in plan.images if self.overlays]
        targets += [self.overlay_path(video.stem, ".mp4") for video in plan.videos if self.overlays]
        if existing := {_identity(path) for path in targets if path.exists()}:
            for item in (*plan.images, *plan.videos):
                if item.file.exists() and _identity(item.file) in existing:
                    raise CilError(f"An output would overwrite the input {item.file}. Give --out another folder.")

    def write(self, stem: str, prediction: Prediction, *, over: Pixels | None = None) -> None:
        """`over` is the image to draw an overlay on. A video's frames go into an overlay video instead."""
        contents = {}
        if self.masks:
            contents[self.mask_path(stem)] = encode_mask(prediction)
        if self.overlays and over is not None:
            contents[self.overlay_path(stem, ".jpg")] = encode_jpeg(draw_overlay(over, prediction))
        write_together(contents, sync=False)  # waiting for the disk would take longer than a GPU takes for a frame


class Tables:
    """The files about the whole run. They grow in `files`, and so appear only when the run has ended."""

    def __init__(self, files: WholeFiles, out: Path, names: Sequence[str], *, segments: bool) -> None:
        self._files, self._segments = files, segments
        self._predictions = out / "predictions.csv"
        if segments:
            files.append(out / "classes.txt", "".join(f"{name}\n" for name in names).encode())
        else:
            self._append(self._predictions, [("path", "class", "score")])

    def add(self, path: str, frame: int | None, prediction: Prediction) -> None:
        listed = _inert(path, "./")
        if not self._segments:
            name = _inert(prediction.names[int(prediction.labels)], "'")
            where = listed if frame is None else f"{listed}#{frame}"
            self._append(self._predictions, [(where, name, f"{prediction.score:.4f}")])

    def _append(self, table: Path, rows: Iterable[Sequence[object]]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        self._files.append(table, text.getvalue().encode(errors="backslashreplace"))


def _inert(cell: str, prefix: str) -> str:
    """A spreadsheet would run the cell as a formula."""
    return prefix + cell if cell.startswith(_FORMULA_SIGNS) else cell


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
