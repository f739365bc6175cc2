"""The files of the output folder. Each appears whole or not at all."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.overlay import encode_confidence, encode_jpeg, encode_mask
from cil.runtime.answers.prediction import Prediction
from cil.runtime.errors import CilError
from cil.runtime.files import WholeFiles, write_together
from cil.runtime.scenes.layout import Layout
from cil.tools.predict.plan import InputPlan

OBJECT_COLUMNS = ("path", "frame", "id", "class", "score", "x", "y", "width", "height", "area")
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Wanted:
    """What is asked for besides the masks or classes."""

    overlay: bool = False
    objects: bool = False
    confidence: bool = False
    layout: Layout | None = None  # zones and lines to count

    @property
    def needs_tracks(self) -> bool:
        return self.objects or self.layout is not None

    def check_task(self, *, segments: bool) -> None:
        flags = {"--objects": self.objects, "--confidence": self.confidence, "--zones": self.layout is not None}
        for flag, given in flags.items():
            if given and not segments:
                raise CilError(
                    f"{flag} needs a segmentation model, and this one classifies whole images. Leave it out."
                )


@dataclass(frozen=True)
class Pictures:
    """The files that each image or frame gets. Threads may share this."""

    out: Path
    masks: bool
    confidence: bool
    overlays: bool

    def mask_path(self, stem: str) -> Path:
        return self.out / f"{stem}.png"

    def overlay_path(self, stem: str, suffix: str) -> Path:
        return self.out / "overlays" / f"{stem}{suffix}"

    def confidence_path(self, stem: str) -> Path:
        return self.out / "confidence" / f"{stem}.png"

    def refuse_overwriting(self, plan: InputPlan) -> None:
        stems = [*(image.stem for image in plan.images), *(video.frame_stem(0) for video in plan.videos)]
        targets = [self.mask_path(stem) for stem in stems if self.masks]
        targets += [self.confidence_path(stem) for stem in stems if self.confidence]
        targets += [self.overlay_path(image.stem, ".jpg") for image in plan.images if self.overlays]
        targets += [self.overlay_path(video.stem, ".mp4") for video in plan.videos if self.overlays]
        for path, uses in Counter(targets).items():
            if uses > 1:
                raise CilError(f"Two outputs would be {path}. Rename the input's folder named confidence.")
        if existing := {_identity(path) for path in targets if path.exists()}:
            for item in (*plan.images, *plan.videos):
                if item.file.exists() and _identity(item.file) in existing:
                    raise CilError(f"An output would overwrite the input {item.file}. Give --out another folder.")

    def write_masks(self, stem: str, prediction: Prediction) -> None:
        contents = {self.mask_path(stem): encode_mask(prediction)} if self.masks else {}
        if self.confidence:
            if prediction.confidence is None:
                raise CilError(
                    "This model's head gives no confidence. Leave out --confidence, "
                    "or learn another step, which writes a head that does."
                )
            contents[self.confidence_path(stem)] = encode_confidence(prediction.confidence)
        _write(contents)

    def write_overlay(self, stem: str, overlay: Image.Image) -> None:
        _write({self.overlay_path(stem, ".jpg"): encode_jpeg(overlay)})


class Tables:
    """The files about the whole run. They grow in `files`, and so appear only when the run has ended."""

    def __init__(self, files: WholeFiles, out: Path, names: Sequence[str], *, segments: bool, objects: bool) -> None:
        self._files, self._out = files, out
        self._segments, self._lists_objects = segments, objects
        if segments:
            files.append(out / "classes.txt", "".join(f"{name}\n" for name in names).encode())
        else:
            self._append("predictions.csv", [("path", "class", "score")])
        if objects:
            self._append("objects.csv", [OBJECT_COLUMNS])

    def add(self, path: str, frame: int | None, prediction: Prediction, tracked: Sequence[FoundObject] | None) -> None:
        """`frame` is None for an image. `tracked` are the prediction's objects with their ids, if they have any."""
        listed = _inert(path, "./")
        if not self._segments:
            name = _inert(prediction.names[int(prediction.labels)], "'")
            where = listed if frame is None else f"{listed}#{frame}"
            self._append("predictions.csv", [(where, name, f"{prediction.score:.4f}")])
        if self._lists_objects:
            rows = [
                (listed, frame or 0, found.id, _inert(found.name, "'"), f"{found.score:.4f}", *found.box, found.area)
                for found in (prediction.objects if tracked is None else tracked)
            ]
            self._append("objects.csv", rows)

    def add_totals(self, totals: list[dict[str, Any]]) -> None:
        self._files.append(self._out / "totals.json", f"{json.dumps(totals, indent=2)}\n".encode())

    def _append(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        self._files.append(self._out / table, text.getvalue().encode(errors="backslashreplace"))


def _write(contents: dict[Path, bytes]) -> None:
    write_together(contents, sync=False)  # waiting for the disk would take longer than a GPU takes for a frame


def _inert(cell: str, prefix: str) -> str:
    """A spreadsheet would run the cell as a formula."""
    return prefix + cell if cell.startswith(_FORMULA_SIGNS) else cell


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
