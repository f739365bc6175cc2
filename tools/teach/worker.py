"""The worker's process, in which the learner and the outline model stay loaded."""

import logging
import os
import resource
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from cil.runtime.errors import CilError
from cil.runtime.server.heap import share_one_heap, trim_memory
from cil.tools.teach.messages import Call, Cancelled, Reply, Setup

log = logging.getLogger(__name__)


class Worker:
    """Outlines and learning have a thread each, so that a click never waits for the backbone."""

    def __init__(self, connection: Connection) -> None:
        from cil.tools.teach.learning import Learning
        from cil.tools.teach.outlining import Outlining

        self._connection, self._sending = connection, threading.Lock()
        setup: Setup = connection.recv()
        self._outlining = Outlining(setup)
        self._learning = Learning(setup, give_way=self._wait_for_outlines)
        self._outline_thread, self._learning_thread = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def run(self) -> None:
        outlining, learning = self._outlining, self._learning
        while True:
            call: Call = self._connection.recv()
            if call.method in ("load_outlines", "embed", "outline", "drop_frames"):
                self._outline_thread.submit(self._answer, call, getattr(outlining, call.method))
            elif call.method == "cancel":
                self._answer(call, learning.cancel)
            elif call.method == "learn_ahead":
                self._learning_thread.submit(self._answer, call, partial(learning.learn_ahead, learning.expect_ahead()))
            elif call.method == "change":
                learning.expect_change(self._progress_of(call.number))
                self._learning_thread.submit(self._answer, call, learning.change)
            else:
                self._learning_thread.submit(self._answer, call, getattr(learning, call.method))
            del call  # it may hold frames

    def _wait_for_outlines(self) -> None:
        self._outline_thread.submit(lambda: None).result()

    def _progress_of(self, number: int) -> Callable[[str, int, int], None]:
        return lambda *progress: self._send(Reply(number, "progress", progress))

    def _answer(self, call: Call, method: Callable[..., Any]) -> None:
        try:
            answer = Reply(call.number, "done", method(*call.arguments))
        except Cancelled:
            answer = Reply(call.number, "cancelled", None)
        except CilError as error:
            answer = Reply(call.number, "refused", str(error))
        except Exception as error:
            answer = Reply(call.number, "refused", _explain(error))
        self._send(answer)

    def _send(self, answer: Reply) -> None:
        with self._sending:
            self._connection.send(answer)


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
        Worker(Connection(int(sys.argv[1]))).run()
    os._exit(0)  # the server is gone, so nobody waits for the work in hand


if __name__ == "__main__":
    main()
