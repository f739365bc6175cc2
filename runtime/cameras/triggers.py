"""A camera's triggers. Each gets a number at once, and one answer in the order of the numbers."""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from cil.runtime.cameras.account import Account, Answer, Cause, Fault
from cil.runtime.subscribers import Subscribers

TIMEOUT_SECONDS = 5.0
_WATCH_SECONDS = 0.02  # while a trigger waits
_IDLE_SECONDS = 0.25


class Outcome(NamedTuple):
    verdict: str
    reason: str
    fault: Fault | None = None
    model_hash: str | None = None


def failure(fault: Fault, reason: str, model_hash: str | None = None) -> Outcome:
    return Outcome("cannot judge", reason, fault, model_hash)


MISSED = failure("missed", "The trigger came before the one before it was answered.")
STOPPING = failure("restart", "The server is stopping.")
_GONE = "The object that entered the zone was gone by the next frame. Lengthen the zone, or slow the parts."

Entry = tuple[str, int | None]  # a zone's name, and an object's track


@dataclass(eq=False)
class Trigger:
    number: int
    cause: Cause
    earliest: float  # time.monotonic(), after which its frame must arrive
    entry: Entry | None  # of the object that is to be judged
    outcome: Outcome | None  # once that is known
    answer: Future[Answer] = field(default_factory=Future)


class Triggers:
    """`fired` and `answers` are published under `lock`, so their receivers must not wait for anything."""

    def __init__(self, camera: str, account: Account, delay: float = 0.0, timeout: float = TIMEOUT_SECONDS) -> None:
        self.fired: Subscribers[Trigger] = Subscribers()
        self.answers: Subscribers[Answer] = Subscribers()
        self.lock = threading.Condition()
        self.last: Answer | None = None
        self._camera, self._account, self._delay, self._timeout = camera, account, delay, timeout
        self._waiting: deque[Trigger] = deque()
        self._closed = False

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def fire(self, cause: Cause, *, entry: Entry | None = None, outcome: Outcome | None = None) -> Trigger:
        """With an `outcome`, it only waits its turn."""
        with self.lock:
            delay = self._delay if entry is None else 0  # the frames on their way are newer than the object's entry
            trigger = Trigger(self._account.next_number(), cause, time.monotonic() + delay, entry, outcome)
            trigger.answer.set_running_or_notify_cancel()  # so a client that hangs up cannot cancel it
            self._waiting.append(trigger)
            self.lock.notify()
            self.fired.publish(trigger)
            if self._closed:
                self._fail_all(STOPPING)
            return trigger

    def want(self, arrived: float) -> bool:
        """Whether a frame that arrived then would answer a trigger."""
        with self.lock:
            return any(trigger.earliest < arrived and not trigger.outcome for trigger in self._waiting)

    def settle(self, arrived: float, outcome: Outcome, present: Collection[Entry]) -> int | None:
        """With a whole pass's outcome, and the entries that it could judge. Gives the last number that it answers."""
        with self.lock:
            settled = [trigger for trigger in self._waiting if trigger.earliest < arrived and not trigger.outcome]
            for trigger in settled:
                unseen = trigger.entry is not None and trigger.entry not in present and not outcome.fault
                trigger.outcome = failure("missed", _GONE, outcome.model_hash) if unseen else outcome
            self._answer_in_order()
            return settled[-1].number if settled else None

    def guard(self, stop: threading.Event, obstacle: Callable[[], Outcome | None]) -> None:
        """On a thread of its own, so that a camera or an engine that hangs leaves no trigger without an answer."""
        late = failure("timeout", f"No frame was judged within {self._timeout:g} s.")
        with self.lock:
            while not stop.is_set():
                self.lock.wait(_WATCH_SECONDS if self._waiting else _IDLE_SECONDS)
                if self._waiting and (outcome := obstacle()):
                    self._fail_all(outcome)
                for trigger in self._waiting:
                    if time.monotonic() > trigger.earliest + self._timeout:
                        trigger.outcome = trigger.outcome or late
                self._answer_in_order()
        self.close()

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self._fail_all(STOPPING)

    def _fail_all(self, outcome: Outcome) -> None:
        for trigger in self._waiting:
            trigger.outcome = trigger.outcome or outcome
        self._answer_in_order()

    def _answer_in_order(self) -> None:
        while self._waiting and (outcome := self._waiting[0].outcome):
            trigger = self._waiting.popleft()
            self.last = answer = Answer(
                camera=self._camera,
                number=trigger.number,
                time=round(time.time(), 3),
                cause=trigger.cause,
                **outcome._asdict(),
            )
            self._account.note_answer(answer)
            self.answers.publish(answer)
            trigger.answer.set_result(answer)
