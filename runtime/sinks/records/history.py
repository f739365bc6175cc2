"""Reading the records: sums by period, outages and single verdicts, as JSON or CSV."""

import csv
import io
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import numpy as np

from cil.runtime.arrays import Array
from cil.runtime.cameras.account import (
    BLIND_SECONDS,
    LIVE_SECONDS,
    SLOT_SECONDS,
    VERDICTS,
    Answer,
    Key,
    Standing,
    verdict_key,
)
from cil.runtime.model.manifest import ClassRecord
from cil.runtime.scenes.shapes import Doubt, Zone
from cil.runtime.sinks.records.database import reading
from cil.runtime.sinks.records.periods import Period, iso

MAX_OUTAGES_SHOWN = 200
_ZONE_MEASURES, _LINE_MEASURES = ("entries", "seconds"), ("forward", "backward")

Document = dict[str, Any]


def history(
    path: Path, camera: str, standing: Standing, classes: Sequence[ClassRecord], periods: Sequence[Period]
) -> Document:
    """Under today's names. Shapes and classes that are gone appear if they counted anything in these periods."""
    sums: dict[Key, Array] = {}
    outages, began, seen = [], 0.0, 0.0
    with reading(path) as db:
        if db and periods:
            sums, outages = _sums(db, camera, periods), _outages(db, camera, periods)
            began, seen = _span(db, camera)
    nothing = np.zeros(len(periods))
    starts, ends = np.array([period[:2] for period in periods]).reshape(-1, 2).T
    blind = sums.pop(BLIND_SECONDS, nothing)
    down = (ends.clip(max=seen) - starts.clip(min=began) - sums.pop(LIVE_SECONDS, nothing) - blind).clip(min=0)
    doubts = sum((sums.pop(key) for key in list(sums) if key[2] in get_args(Doubt)), nothing)
    columns = _columns(standing, classes, sums)
    values = [_rounded(sums.get(key, nothing), key[2] == "seconds") for key in columns]
    rows = zip(periods, zip(*values, strict=True), _rounded(down), _rounded(blind), _rounded(doubts), strict=True)
    return {
        "columns": list(columns.values()),
        "periods": [
            {
                "start": iso(start),
                "end": iso(end),
                "label": label,
                "values": row,
                "down": lost,
                "cannot_judge": unclear,
                "doubts": doubted,
            }
            for (start, end, label), row, lost, unclear, doubted in rows
        ],
        "outages": outages,
    }


def history_csv(document: Document) -> bytes:
    titles = [" ".join(filter(None, column.values())) for column in document["columns"]]
    rows = (
        [row["label"], row["start"], row["end"], *row["values"], row["down"], row["cannot_judge"], row["doubts"]]
        for row in document["periods"]
    )
    return _csv(["period", "start", "end", *titles, "seconds down", "seconds cannot judge", "doubts"], rows)


def verdicts(path: Path, camera: str, limit: int) -> list[Document]:
    """Newest first."""
    fields = Answer.__struct_fields__
    query = f"SELECT {', '.join(fields)} FROM verdicts WHERE camera = ? ORDER BY rowid DESC LIMIT ?"
    with reading(path) as db:
        rows = [dict(zip(fields, row, strict=True)) for row in db.execute(query, (camera, limit))] if db else []
    return [row | {"model_hash": row["model_hash"].hex() or None} for row in rows]


def verdicts_csv(rows: Sequence[Document]) -> bytes:
    return _csv(Answer.__struct_fields__, ((row | {"time": iso(row["time"])}).values() for row in rows))


def _sums(db: sqlite3.Connection, camera: str, periods: Sequence[Period]) -> dict[Key, Array]:
    """Each is [periods]."""
    keys = {
        row[0]: row[1:] for row in db.execute("SELECT id, shape, class, measure FROM series WHERE camera = ?", [camera])
    }
    query = (  # the plus keeps SQLite to the order of the slots
        "SELECT series, sum(amount) FROM amounts WHERE slot >= ? AND slot < ? "
        f"AND +series IN ({', '.join(map(str, keys))}) GROUP BY series"
    )
    sums: dict[int, Array] = defaultdict(lambda: np.zeros(len(periods)))
    for place, (start, end, _) in enumerate(periods):
        for series, amount in db.execute(query, (int(start // SLOT_SECONDS), int(end // SLOT_SECONDS))):
            sums[series][place] = amount
    return {keys[series]: sums[series] for series in sorted(sums)}


def _span(db: sqlite3.Connection, camera: str) -> tuple[float, float]:
    """The time of which the file can tell. Before it, the camera was not down but unknown."""
    began, seen = db.execute("SELECT began, seen FROM cameras WHERE name = ?", [camera]).fetchone() or (0, 0)
    (oldest,) = db.execute("SELECT min(slot) FROM amounts").fetchone()
    return max(began, (oldest or 0) * SLOT_SECONDS), seen


def _outages(db: sqlite3.Connection, camera: str, periods: Sequence[Period]) -> list[Document]:
    rows = db.execute(
        'SELECT state, start, "end", reason FROM outages WHERE camera = ? AND "end" > ? AND start < ? '
        'AND "end" > start ORDER BY start DESC LIMIT ?',
        (camera, periods[0].start, periods[-1].end, MAX_OUTAGES_SHOWN),
    )
    return [{"state": state, "start": iso(start), "end": iso(end), "reason": why} for state, start, end, why in rows]


def _columns(standing: Standing, classes: Sequence[ClassRecord], counted: Iterable[Key]) -> dict[Key, Document]:
    shapes = {shape.id: shape for shape in standing.layout.shapes} if standing.layout else {}
    keys = [verdict_key(verdict) for verdict in VERDICTS]
    for shape in shapes.values():
        measures: Any = _ZONE_MEASURES if isinstance(shape, Zone) else _LINE_MEASURES
        records = [record for record in shape.watched(classes) if record.countable]
        keys += [(shape.id, record.id, shape.shown(measure)) for record in records for measure in measures]

    def describe(shape_id: str, class_id: str, measure: Any) -> Document:
        return {
            "kind": "zone" if measure in _ZONE_MEASURES else "line" if shape_id else "verdict",
            "place": standing.names.get(shape_id, shape_id) or None,
            "class": standing.names.get(class_id, class_id) or None,
            "measure": shapes[shape_id].shown(measure) if shape_id in shapes else measure,
        }

    return {key: describe(*key) for key in (*keys, *counted)}


def _rounded(amounts: Array, fractions: bool = False) -> list[float]:
    return (amounts.round(1) if fractions else amounts.round().astype(int)).tolist()


def _csv(titles: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    """With the mark by which Excel knows UTF-8, and no cell that it would run as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell for cell in row]
        for row in chain([titles], rows)
    )
    return text.getvalue().encode("utf-8-sig")
