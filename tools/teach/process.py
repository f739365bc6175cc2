"""The server's end of the worker: a process that may die without harm, and is started again when it is needed."""

import itertools
import logging
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from cil.runtime.errors import CilError
from cil.runtime.progress import Listener
from cil.runtime.server.limits import Refusal
from cil.tools.teach.messages import Call, Cancel, Cancelled, Reply, Setup

log = logging.getLogger(__name__)


class WorkerDied(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__(503, message)


class WorkerProcess:
    """One life of the worker. Frames reach it through a socket, and never through a file."""

    def __init__(self, setup: Setup) -> None:
        self.death: str | None = None
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "cil.tools.teach.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,
                # Torch's threads would spin between operations, and take that time from the cameras.
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
                start_new_session=True,  # Ctrl-C is the server's to handle
            )
        self._numbers, self._lock, self._closing = itertools.count(), threading.Lock(), False
        self._pending: dict[int, tuple[Future[Any], Listener | None]] = {}
        self._sender = ThreadPoolExecutor(1)  # a frame fills the socket, and a worker that is loading does not read
        self._sender.submit(self._connection.send, setup)
        threading.Thread(target=self._listen, daemon=True).start()

    def call(self, method: str, *arguments: object, on_progress: Listener | None = None) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # so that a caller who gives up cannot cancel it
        with self._lock:
            if self.death:
                future.set_exception(WorkerDied(self.death))
            else:
                number = next(self._numbers)
                self._pending[number] = future, on_progress
                self._sender.submit(self._connection.send, Call(number, method, arguments))
        return future

    def cancel(self, future: Future[Any]) -> None:
        """It then ends with Cancelled, unless it is too far along."""
        with self._lock:
            for number, (pending, _) in [] if self.death else list(self._pending.items()):
                if pending is future:
                    self._sender.submit(self._connection.send, Cancel(number))

    def close(self) -> None:
        """A step is committed whole or not at all, so the worker may be ended at any moment."""
        self._closing = True
        self._process.kill()
        self._process.wait()

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._settle(self._connection.recv())
        self._process.kill()
        death = _obituary(self._process.wait())
        if not self._closing:
            log.warning("%s", death)
        with self._lock:
            self.death = death
        self._sender.shutdown()
        self._connection.close()
        while self._pending:
            self._pending.popitem()[1][0].set_exception(WorkerDied(death))

    def _settle(self, answer: Reply) -> None:
        future, on_progress = self._pending[answer.number]
        if answer.kind == "progress":
            if on_progress:
                on_progress(*answer.content)
            return
        del self._pending[answer.number]
        if answer.kind == "done":
            future.set_result(answer.content)
        else:
            future.set_exception(Cancelled() if answer.kind == "cancelled" else CilError(answer.content))


def _obituary(status: int) -> str:
    if status == -signal.SIGKILL:
        cause = "was killed, most likely because the device ran out of memory"
    else:
        cause = f"stopped with status {status}; the server's log has the cause"
    return f"The learner {cause}. Serving goes on, and your marks are kept. It starts again with your next action."
