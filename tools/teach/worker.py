"""The worker's process, in which the learner and the outline model stay loaded."""

import logging
import os
import resource
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import PriorityQueue
from typing import Any

from cil.runtime.errors import CilError
from cil.runtime.server.heap import share_one_heap, trim_memory
from cil.tools.teach.messages import Call, Cancel, Cancelled, Reply, Setup

_REPORT_SECONDS = 0.1

log = logging.getLogger(__name__)


class Lane:
    """A thread that answers calls in their order, but for those of the method `last`, which wait for all others."""

    def __init__(self, send: Callable[[Reply], None], last: str = "") -> None:
        self._send, self._last = send, last
        self._queue: PriorityQueue[tuple[bool, int]] = PriorityQueue()
        self._waiting: dict[int, Call] = {}
        self._running, self._cancelled, self._reported = -1, -1, 0.0
        self._lock = threading.Lock()

    def start(self, target: object) -> None:
        threading.Thread(target=self._run, args=[target], daemon=True).start()

    def submit(self, call: Call) -> None:
        self._waiting[call.number] = call
        self._queue.put((call.method == self._last, call.number))

    def cancel(self, number: int) -> None:
        with self._lock:
            if self._waiting.pop(number, None):
                self._send(Reply(number, "cancelled", None))
            elif number == self._running:
                self._cancelled = number

    def wait_until_idle(self) -> None:
        self._queue.join()

    def report(self, stage: str, done: int, total: int) -> None:
        """For the call that runs, which this stops if it was cancelled."""
        if self._cancelled == self._running:
            raise Cancelled
        if done == total or time.monotonic() - self._reported > _REPORT_SECONDS:
            self._reported = time.monotonic()
            self._send(Reply(self._running, "progress", (stage, done, total)))

    def _run(self, target: object) -> None:
        while True:
            _, number = self._queue.get()
            with self._lock:
                self._running, call = number, self._waiting.pop(number, None)
            if call:
                self._send(_answer(call, getattr(target, call.method)))
            del call  # it may hold frames
            self._queue.task_done()


def serve(connection: Connection) -> None:
    """Outlines and learning have a lane each, and learning gives way, so that a click never waits for the backbone."""
    from cil.tools.teach.learning import Learning
    from cil.tools.teach.outlining import Outlining

    def send(reply: Reply) -> None:
        with sending:
            connection.send(reply)

    def tick(stage: str, done: int, total: int) -> None:
        outlines.wait_until_idle()
        learning.report(stage, done, total)

    sending = threading.Lock()
    setup: Setup = connection.recv()
    outlines, learning = Lane(send, last="embed"), Lane(send)
    outlines.start(Outlining(setup))
    learning.start(Learning(setup, tick))
    while True:
        message: Call | Cancel = connection.recv()
        if isinstance(message, Cancel):
            outlines.cancel(message.number)
            learning.cancel(message.number)
        else:
            (outlines if hasattr(Outlining, message.method) else learning).submit(message)
        del message  # it may hold frames


def _answer(call: Call, method: Callable[..., Any]) -> Reply:
    try:
        return Reply(call.number, "done", method(*call.arguments))
    except Cancelled:
        return Reply(call.number, "cancelled", None)
    except CilError as error:
        return Reply(call.number, "refused", str(error))
    except Exception as error:
        return Reply(call.number, "refused", _explain(error))


def _explain(error: Exception) -> str:
    # Torch reports a failed allocation on the CPU as a plain RuntimeError.
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        return "The learner ran out of memory. Your marks are kept: remove some pictures, and try again."
    log.error("The learner failed.", exc_info=error)
    return f"The learner failed ({type(error).__name__}), and the server's log has the cause. Your marks are kept."


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would put the frames on the disk
    with suppress(OSError):  # when memory runs out, the kernel is to end this process and not the server
        Path("/proc/self/oom_score_adj").write_text("1000")
    share_one_heap()
    threading.Thread(target=trim_memory, args=[threading.Event()], daemon=True).start()
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
    os._exit(0)  # the server is gone, so nobody waits for the work in hand


if __name__ == "__main__":
    main()
