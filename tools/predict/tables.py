"""The files about a whole run of `cil predict`."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.files import WholeFiles
from cil.runtime.scenes.measuring import millimetres
from cil.runtime.scenes.rules import Judgement
from cil.tools.predict.outputs import Wanted

VERDICT_COLUMNS = ("path", "frame", "verdict", "reason", "unfamiliarity")
OBJECT_COLUMNS = ("path", "frame", "id", "class", "score", "x", "y", "width", "height", "area")
MM_COLUMNS = ("length_mm", "width_mm", "area_mm2")
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


class Tables:
    """They grow in `files`, and so appear only when the run has ended. `frame` is None for an image."""

    def __init__(self, files: WholeFiles, out: Path, names: Sequence[str], wanted: Wanted, *, segments: bool) -> None:
        self._files, self._out = files, out
        self._mm_columns = MM_COLUMNS if wanted.layout and wanted.layout.scale else ()
        if segments:
            files.append(out / "classes.txt", "".join(f"{name}\n" for name in names).encode())
        else:
            self._append("predictions.csv", [("path", "class", "score")])
        self._append("verdicts.csv", [VERDICT_COLUMNS])
        if wanted.objects:
            self._append("objects.csv", [(*OBJECT_COLUMNS, *self._mm_columns)])

    def add_answer(self, path: str, frame: int | None, prediction: Prediction, judgement: Judgement) -> None:
        listed, reason = _inert(path, "./"), _inert(judgement.reason or "", "'")
        if not prediction.segments:
            name = _inert(prediction.names[int(prediction.labels)], "'")
            where = listed if frame is None else f"{listed}#{frame}"
            self._append("predictions.csv", [(where, name, f"{prediction.score:.4f}")])
        unfamiliarity = None if prediction.unfamiliarity is None else f"{prediction.unfamiliarity:.4f}"
        self._append("verdicts.csv", [(listed, frame or 0, judgement.verdict, reason, unfamiliarity)])

    def add_objects(
        self, path: str, frame: int | None, objects: Sequence[FoundObject], mm_per_pixel: float | None
    ) -> None:
        def row(found: FoundObject) -> tuple[object, ...]:
            sizes = map(millimetres(found, mm_per_pixel).get, self._mm_columns)
            return found.id, _inert(found.name, "'"), f"{found.score:.4f}", *found.box, found.area, *sizes

        self._append("objects.csv", [(_inert(path, "./"), frame or 0, *row(found)) for found in objects])

    def add_totals(self, totals: list[dict[str, Any]]) -> None:
        self._files.append(self._out / "totals.json", f"{json.dumps(totals, indent=2)}\n".encode())

    def _append(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        self._files.append(self._out / table, text.getvalue().encode(errors="backslashreplace"))


def _inert(cell: str, prefix: str) -> str:
    """A spreadsheet would run the cell as a formula."""
    return prefix + cell if cell.startswith(_FORMULA_SIGNS) else cell
