"""Following the model folder, so that a committed step is served without a restart."""

import logging
import threading
import time

from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.engines.choice import next_engine, open_engine
from cil.runtime.engines.engine import with_newest_step
from cil.runtime.errors import CilError, DamagedModel
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.model.history import choices
from cil.runtime.server.limits import Refusal

POLL_SECONDS = 0.1
RETRY_DAMAGED_SECONDS = 1.0  # a copy in progress may bring the store before its objects
RETRY_OTHER_SECONDS = 30.0  # such as a GPU whose memory a learner holds

log = logging.getLogger(__name__)


class ModelWatcher:
    """Read `current` once for each answer: it may be replaced at any moment."""

    def __init__(self, folder: ModelFolder, engine: str, region: Region, *, needs_model: bool = True) -> None:
        self.folder, self._engine, self._region = folder, engine, region
        self.current: LoadedStep | None = None  # None before the first step, and after that is undone
        self.problem: str | None = None  # why the folder's step is not the one served
        self.swaps = self.refusals = 0
        if needs_model or not folder.is_empty():
            self.current = with_newest_step(folder, self._load)

    def require(self) -> LoadedStep:
        if (step := self.current) is None:
            raise Refusal(503, "There is no model yet. Teach a first class on the live page, or with cil learn.")
        return step

    def follow(self, stop: threading.Event) -> None:
        seen, retry_at = None, 0.0
        while not stop.wait(POLL_SECONDS):
            if (stamp := self._stamp()) == seen and not (self.problem and time.monotonic() >= retry_at):
                continue
            seen = stamp
            try:
                if self.folder.is_empty() and (not self.current or self._was_emptied()):
                    self._serve_nothing()
                else:
                    with_newest_step(self.folder, self._swap)
                self.problem = None
            except (CilError, OSError) as error:
                delay = RETRY_DAMAGED_SECONDS if isinstance(error, DamagedModel) else RETRY_OTHER_SECONDS
                retry_at = time.monotonic() + delay
                self._refuse(str(error))

    def _stamp(self) -> tuple[int, ...]:
        try:
            status = self.folder.store_path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _load(self, snapshot: Snapshot) -> LoadedStep:
        engine = next_engine(self.current.engine, snapshot) if self.current else open_engine(snapshot, self._engine)
        step = LoadedStep(engine, self._region)
        engine.rehearse()
        return step

    def _swap(self, snapshot: Snapshot) -> None:
        if self.current and snapshot.hash == self.current.hash:
            return
        step = self._load(snapshot)
        self.swaps += 1
        self.current = step
        log.info("Serving step %d (%.12s) on %s.", step.number, step.hash, step.engine.name)

    def _was_emptied(self) -> bool:
        """By an undo, and not by a folder that was moved or a disk that was unmounted."""
        return self.folder.path.is_dir() and any(choices(self.folder))

    def _serve_nothing(self) -> None:
        if self.current:
            self.swaps, self.current = self.swaps + 1, None
            log.info("The model is empty, so no step is served.")

    def _refuse(self, cause: str) -> None:
        serving = f"Still serving step {self.current.number}" if self.current else "Still without a model"
        problem = f"{serving}, because the model's new step is refused. {cause}"
        if problem != self.problem:
            self.refusals += 1
            self.problem = problem
            log.warning("%s", problem)
