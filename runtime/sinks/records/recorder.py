"""The sink that keeps the cameras' accounts on the disk. A disk that fails holds up no frame, and is reported."""

import logging
import math
import sqlite3
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cil.runtime.cameras.account import Account, Standing
from cil.runtime.cameras.camera import Camera
from cil.runtime.errors import CilError
from cil.runtime.files import make_folder
from cil.runtime.sinks.records.database import Bounds, Database, Unusable

FILE_NAME = "records.sqlite"
COMMIT_SECONDS = 0.5  # what a killed server may lose
SYNC_SECONDS = 5.0  # what a power cut may lose. Each sync wears an SD card more than the bytes do.
IDLE_SECONDS = 10.0  # between commits while only time passes
RETRY_SECONDS = 2.0
LOCK_SECONDS = 5.0  # a server that is being restarted may still be stopping
NUMBERS_AHEAD = 10_000  # the file's number is this far ahead while the server runs, so that none is given twice
NOT_RUNNING = "The server was not running."

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, folder: Path, cameras: Iterable[str], bounds: Bounds | None = None) -> None:
        self.path = folder / FILE_NAME
        self.problem: str | None = None  # why nothing is saved
        self.note: str | None = None  # of a file that was set aside
        self._database, self._turn = Database(self.path, bounds or Bounds()), threading.Lock()
        self._claim = FileLock(folder / "lock", thread_local=False)
        self._committed_at = self._synced_at = -math.inf
        self._unsynced = self._given_up = False
        try:
            self._take_claim(LOCK_SECONDS)
        except Timeout:
            raise CilError(
                f"Another server keeps these totals, in {folder}, and two would count everything twice. "
                "Stop it, or give this one a folder of its own with --records."
            ) from None
        except OSError:
            pass  # the first save reports it
        stored = self._read()
        self.accounts = {name: Account(stored.get(name)) for name in cameras}
        now = time.time()
        for account in self.accounts.values():
            account.note_state("down", NOT_RUNNING, min(account.standing.seen or now, now), now)
        self.save(sync=True)

    def run(self, stop: threading.Event, cameras: Iterable[Camera]) -> None:
        last = time.monotonic()
        while not stop.wait(COMMIT_SECONDS):
            seconds, last, now = time.monotonic() - last, time.monotonic(), time.time()
            for camera in cameras:
                camera.account.note_state(*camera.condition, now - seconds, now)
            if not self.problem or last > self._committed_at + RETRY_SECONDS:
                self.save()

    def save(self, *, idle_seconds: float = IDLE_SECONDS, sync: bool = False, closing: bool = False) -> None:
        """Unless there is nothing worth a write."""
        with self._turn:
            now = time.monotonic()
            pressing = any(account.pressing for account in self.accounts.values())
            sync = sync or ((pressing or self._unsynced) and now > self._synced_at + SYNC_SECONDS)
            if pressing or sync or now > self._committed_at + idle_seconds:
                self._committed_at, self._synced_at = now, now if sync else self._synced_at
                self._unsynced = not sync and (pressing or self._unsynced)
                self._commit(sync, 0 if closing else NUMBERS_AHEAD)

    def close(self) -> None:
        self.save(sync=True, closing=True)
        with self._turn:
            self._given_up = True
            self._database.close()
            self._claim.release()

    def _commit(self, sync: bool, numbers_ahead: int) -> None:
        changes = {name: account.take() for name, account in self.accounts.items()}
        if self._given_up:
            return
        for standing, _ in changes.values():
            standing.number += numbers_ahead
        try:
            if not self._claim.is_locked:
                self._take_claim(0)
            self._database.write(changes, sync=sync)
        except (sqlite3.Error, OSError, ValueError, CilError) as error:
            for name, (_, news) in changes.items():
                self.accounts[name].give_back(news)
            if _is_damage(error):
                self._set_aside(error, "The totals go on")
            self._report(error, "Until the disk takes them, a restart would lose them and repeat verdicts' numbers.")
        else:
            if self.problem:
                log.info("Saving to %s again.", self.path)
            self.problem = None

    def _take_claim(self, seconds: float) -> None:
        make_folder(self.path.parent)
        self._claim.acquire(seconds)

    def _read(self) -> dict[str, Standing]:
        try:
            return self._database.read()
        except (sqlite3.Error, OSError, ValueError, Unusable) as error:
            if not (_is_damage(error) and self._set_aside(error, "The totals start at 0")):
                # To write later would put this run's totals in place of those that could not be read.
                self._given_up = True
                self._report(error, "They start at 0, and the file is left as it is. Mend that, or use --records.")
            return {}

    def _set_aside(self, error: Exception, totals: str) -> bool:
        aside = self.path.with_name(f"damaged-{time.strftime('%Y%m%d-%H%M%S')}.sqlite")
        with suppress(OSError):
            for suffix in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    Path(f"{self.path}{suffix}").rename(f"{aside}{suffix}")
            self.note = f"The records were damaged ({error}), and are now {aside}. {totals}, with a new history."
            log.warning("%s", self.note)
            return True
        return False

    def _report(self, error: Exception, consequence: str) -> None:
        cause = "another server has it" if isinstance(error, Timeout) else getattr(error, "strerror", None) or error
        problem = f"Totals and verdicts are not being saved in {self.path}: {cause}. {consequence}"
        if not self.problem:
            log.warning("%s", problem)
        self.problem = problem


def _is_damage(error: Exception) -> bool:
    """A disk's refusals have subclasses, and a malformed file has not."""
    return type(error) is sqlite3.DatabaseError
