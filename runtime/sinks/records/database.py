"""The SQLite file."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from cil.runtime.cameras.account import Key, News, Standing
from cil.runtime.errors import CilError
from cil.runtime.files import make_folder, sync_folder
from cil.runtime.scenes.layout import Layout

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"cil1", "big")
MAX_REASON_BYTES = 200
_SCHEMA = f"""
PRAGMA page_size = 1024;  -- a commit writes whole pages
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE cameras (name TEXT PRIMARY KEY, number INTEGER, since REAL, seen REAL, began REAL, residents TEXT);
CREATE TABLE layouts (camera TEXT PRIMARY KEY, layout TEXT, names TEXT);
CREATE TABLE series (
    id INTEGER PRIMARY KEY, camera TEXT, shape TEXT, class TEXT, measure TEXT, total NUMERIC DEFAULT 0,
    UNIQUE (camera, shape, class, measure)
);
CREATE TABLE amounts (slot INTEGER, series INTEGER, amount NUMERIC, PRIMARY KEY (slot, series)) WITHOUT ROWID;
CREATE TABLE verdicts (
    camera TEXT, number INTEGER, time REAL, verdict TEXT, reason TEXT, fault TEXT, cause TEXT, model_hash BLOB
);
CREATE TABLE outages (camera TEXT, start REAL, "end" REAL, state TEXT, reason TEXT, UNIQUE (camera, start));
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Bounds(NamedTuple):
    """Rows, of all cameras together. The oldest go first, whatever the clock says."""

    amounts: int = 2_000_000
    verdicts: int = 200_000
    outages: int = 20_000


class Unusable(CilError):
    """A file that must be left as it is."""


class Database:
    """For one writer, on one thread at a time."""

    def __init__(self, path: Path, bounds: Bounds) -> None:
        self.path, self._bounds = path, bounds
        self._connection: sqlite3.Connection | None = None
        self._saved: dict[str, Standing] = {}
        self._pruned_at: int | None = None  # a slot
        self._was_absent = False  # when it was read, and this writer has made none since

    def read(self) -> dict[str, Standing]:
        """By camera."""
        with reading(self.path) as db:
            self._was_absent = db is None
            return _standings(db) if db else {}

    def write(self, changes: Mapping[str, tuple[Standing, News]], *, sync: bool) -> None:
        """All or nothing. With `sync` it waits for the disk; without, it outlasts only the process."""
        try:
            db = self._open()
            db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            with db:
                for camera, (standing, news) in changes.items():
                    self._write_standing(db, camera, standing)
                    _write_news(db, camera, news)
                    self._prune(db, news)
        except Exception:
            self.close()
            raise
        self._saved |= {camera: standing for camera, (standing, _) in changes.items()}

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self._saved = None, {}

    def _open(self) -> sqlite3.Connection:
        if self._connection and self.path.exists():
            return self._connection
        self.close()
        make_folder(self.path.parent)
        self._connection = db = sqlite3.connect(self.path, timeout=1, check_same_thread=False)
        if not _has_tables(db):
            self._was_absent = False
            db.executescript(_SCHEMA)
            sync_folder(self.path.parent)
        elif self._was_absent:  # as on a disk that was mounted late
            raise Unusable("it appeared after the start, and its totals would be overwritten. Restart the server")
        db.execute("PRAGMA journal_size_limit = 2097152")
        self._saved = _standings(db)
        return db

    def _write_standing(self, db: sqlite3.Connection, camera: str, standing: Standing) -> None:
        saved = self._saved.get(camera) or Standing()
        db.execute(
            "INSERT INTO cameras VALUES (:camera, :number, :since, :seen, :since, :residents) ON CONFLICT (name) "
            "DO UPDATE SET number = :number, since = :since, seen = :seen, residents = :residents",
            vars(standing) | {"camera": camera, "residents": _json(standing.residents)},
        )
        if (standing.layout, standing.names) != (saved.layout, saved.names):
            db.execute("REPLACE INTO layouts VALUES (?, ?, ?)", (camera, _json(standing.layout), _json(standing.names)))
        for key in standing.totals.keys() | saved.totals.keys():
            if (total := standing.totals.get(key, 0)) != saved.totals.get(key, 0):
                db.execute("UPDATE series SET total = ? WHERE id = ?", (total, _series(db, camera, key)))

    def _prune(self, db: sqlite3.Connection, news: News) -> None:
        for table, added in (("verdicts", news.answers), ("outages", news.outages)):
            if added:
                most = getattr(self._bounds, table)
                db.execute(f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?", [most])
        if (slot := max((slot for slot, _ in news.amounts), default=self._pruned_at)) != self._pruned_at:
            self._pruned_at = slot
            if (surplus := db.execute("SELECT count(*) FROM amounts").fetchone()[0] - self._bounds.amounts) > 0:
                last = "SELECT slot FROM amounts ORDER BY slot LIMIT 1 OFFSET ?"
                db.execute(f"DELETE FROM amounts WHERE slot <= ({last})", [surplus - 1])


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection | None]:
    """One moment of the file, or None while it has no tables."""
    if not path.exists():
        yield None
        return
    # A log needs files beside it, which a full or read-only disk refuses. Without a log, nobody is writing.
    log = path.with_name(f"{path.name}-wal")
    options = "mode=ro" if log.exists() and log.stat().st_size else "immutable=1"
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True)) as db:
        db.execute("BEGIN")
        yield db if _has_tables(db) else None


def _has_tables(db: sqlite3.Connection) -> bool:
    if not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return False
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise Unusable("it is another program's database")
    if (found := db.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
        raise Unusable(f"it has format {found}, and this cil reads format {FORMAT}")
    return True


def _standings(db: sqlite3.Connection) -> dict[str, Standing]:
    standings = {
        name: Standing({}, since, number, seen, residents=msgspec.json.decode(residents))
        for name, number, since, seen, _, residents in db.execute("SELECT * FROM cameras")
    }
    for camera, shape, class_id, measure, total in db.execute(
        "SELECT camera, shape, class, measure, total FROM series WHERE total"
    ):
        standings[camera].totals[shape, class_id, measure] = total
    for camera, layout, names in db.execute("SELECT * FROM layouts"):
        with suppress(msgspec.DecodeError):  # shapes then find their totals by their names
            standings[camera].names = msgspec.json.decode(names, type=dict[str, str])
            standings[camera].layout = msgspec.json.decode(layout, type=Layout | None)
    return standings


def _series(db: sqlite3.Connection, camera: str, key: Key) -> int:
    columns, values = "(camera, shape, class, measure)", (camera, *key)
    if row := db.execute(f"SELECT id FROM series WHERE {columns} = (?, ?, ?, ?)", values).fetchone():
        return row[0]
    return db.execute(f"INSERT INTO series {columns} VALUES (?, ?, ?, ?)", values).lastrowid or 0


def _write_news(db: sqlite3.Connection, camera: str, news: News) -> None:
    ids = {key: _series(db, camera, key) for key in {key for _, key in news.amounts}}
    db.executemany(
        "INSERT INTO amounts VALUES (?, ?, ?) "
        "ON CONFLICT (slot, series) DO UPDATE SET amount = amount + excluded.amount",
        [(slot, ids[key], round(amount, 3)) for (slot, key), amount in news.amounts.items()],
    )
    db.executemany(
        "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (camera, a.number, a.time, a.verdict, _cut(a.reason), a.fault, a.cause, bytes.fromhex(a.model_hash or ""))
            for a in news.answers
        ],
    )
    db.executemany(
        'INSERT INTO outages VALUES (?, ?, ?, ?, ?) ON CONFLICT (camera, start) DO UPDATE SET "end" = excluded."end"',
        [(camera, start, end, state, _cut(reason)) for start, end, state, reason in news.outages.values()],
    )


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _cut(reason: str) -> str:
    return reason.encode(errors="replace")[:MAX_REASON_BYTES].decode(errors="ignore")
