"""The cameras' turns in the engine."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")


class _Turn(NamedTuple):
    job: Callable[[], Any]
    urgent: Callable[[], bool]
    done: Future[Any]


class Turns:
    """One job at a time, so the engine needs the memory of one frame however many cameras there are."""

    def __init__(self) -> None:
        self._worker, self._lock = ThreadPoolExecutor(1), Lock()
        self._waiting: deque[_Turn] = deque()

    def run(self, job: Callable[[], Result], urgent: Callable[[], bool]) -> Result:
        """In the order of asking, but those that are urgent when a turn is free go first."""
        turn = _Turn(job, urgent, Future())
        with self._lock:
            self._waiting.append(turn)
        self._worker.submit(self._run_next)
        return turn.done.result()

    def _run_next(self) -> None:
        with self._lock:
            turn = next((turn for turn in self._waiting if turn.urgent()), self._waiting[0])
            self._waiting.remove(turn)
        try:
            turn.done.set_result(turn.job())
        except Exception as error:
            turn.done.set_exception(error)
