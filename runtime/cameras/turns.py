"""The cameras' turns in the engine."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Lock
from typing import Any, TypeVar

Result = TypeVar("Result")


@dataclass(eq=False)
class _Turn:
    job: Callable[[], Any]
    urgent: Callable[[], bool]
    give_way: Callable[[], None]
    done: Future[Any]
    passed_over: bool = False


class Turns:
    """One job at a time, so the engine needs the memory of one frame however many cameras there are."""

    def __init__(self) -> None:
        self._worker, self._lock = ThreadPoolExecutor(1), Lock()
        self._waiting: deque[_Turn] = deque()
        self._give_way: Callable[[], None] = lambda: None  # of the newest turn

    def run(self, job: Callable[[], Result], urgent: Callable[[], bool], give_way: Callable[[], None]) -> Result:
        """In the order of asking, but an urgent one goes first. None is passed over twice, or it might never run."""
        turn = _Turn(job, urgent, give_way, Future())
        with self._lock:
            self._waiting.append(turn)
        if urgent():
            self.make_way()
        self._worker.submit(self._run_next)
        return turn.done.result()

    def make_way(self) -> None:
        """Asks the running job to stop. Its camera decides whether it does."""
        self._give_way()

    def _run_next(self) -> None:
        with self._lock:
            first = self._waiting[0]
            turn = next((turn for turn in self._waiting if turn.passed_over or turn.urgent()), first)
            first.passed_over = True
            self._waiting.remove(turn)
            self._give_way = turn.give_way
        try:
            turn.done.set_result(turn.job())
        except Exception as error:
            turn.done.set_exception(error)
