"""Cutting a pass short from another thread, so that a more pressing frame need not wait for it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Interrupted(Exception):
    """The pass was given up, and has no answer."""


class Interruption:
    """For one pass. A stage of ONNX Runtime on the CPU stops at its next operator, and others run to their end."""

    def __init__(self) -> None:
        self._lock, self._requested = threading.Lock(), False
        self._stop: Callable[[], None] | None = None

    def request(self) -> None:
        with self._lock:
            self._requested = True
            if self._stop:
                self._stop()

    @contextmanager
    def stage(self, stop: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            if self._requested:
                raise Interrupted
            self._stop = stop
        try:
            yield
        except Exception as error:  # each library has an error of its own for a run that was stopped
            if self._requested:
                raise Interrupted from error
            raise
        finally:
            with self._lock:
                self._stop = None


_current: ContextVar[Interruption | None] = ContextVar("interruption", default=None)


@contextmanager
def interruptible_by(interruption: Interruption | None) -> Iterator[None]:
    """Around a pass. With None, nothing stops it."""
    token = _current.set(interruption)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def stopped_with(stop: Callable[[], None]) -> Iterator[None]:
    """Around a stage's run. `stop` makes that run raise soon, and may be called from any thread."""
    with (_current.get() or Interruption()).stage(stop):
        yield
