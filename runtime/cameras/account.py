"""What one camera has counted and judged, in memory, and the part of it that is not on the disk yet."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct

from cil.runtime.answers.prediction import Verdict
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.residents import Resident

SLOT_SECONDS = 900  # every time zone's hours begin at a multiple of this
# While the disk takes nothing. The oldest go first, and the totals stay right.
MAX_UNSAVED_ANSWERS, MAX_UNSAVED_OUTAGES, MAX_UNSAVED_AMOUNTS = 10_000, 1_000, 100_000

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
State = Literal["live", "down", "cannot judge", "no model"]
Cause = Literal["http", "mqtt", "modbus", "zone"]
Fault = Literal["restart", "camera", "timeout", "missed", "picture", "model", "rules"]
Key = tuple[str, str, Any]  # a shape's id, a class's id and a measure. Verdicts and times have neither id.
LIVE_SECONDS, BLIND_SECONDS = ("", "", "seconds live"), ("", "", "seconds cannot judge")


def verdict_key(verdict: str) -> Key:
    return "", "", verdict


class Answer(Struct, frozen=True, kw_only=True):
    """What a trigger gets. The fields are the keys of its JSON."""

    camera: str
    number: int
    time: float  # of the answer, in seconds since 1970
    verdict: str
    reason: str
    fault: Fault | None  # the kind of reason, if it cannot judge
    cause: Cause
    model_hash: str | None


class Outage(NamedTuple):
    start: float
    end: float
    state: str  # down or cannot judge
    reason: str


@dataclass
class Standing:
    """What goes on from one run of the server to the next."""

    totals: dict[Key, float] = field(default_factory=dict)
    since: float = field(default_factory=time.time)  # the last reset
    number: int = 0  # of the last trigger
    seen: float | None = None  # when the server last noted the camera's state
    layout: Layout | None = None  # with its ids
    residents: Sequence[Resident] = ()  # who is inside a zone, and must not enter again after a restart
    names: Mapping[str, str] = field(default_factory=dict)  # the last of each shape's and class's id


@dataclass
class News:
    amounts: defaultdict[tuple[int, Key], float] = field(default_factory=lambda: defaultdict(float))  # by slot
    answers: deque[Answer] = field(default_factory=lambda: deque(maxlen=MAX_UNSAVED_ANSWERS))
    outages: dict[float, Outage] = field(default_factory=dict)  # by start


class Account:
    """Whoever changes `standing` holds `lock`, so that what is saved is of one moment."""

    def __init__(self, standing: Standing | None = None) -> None:
        self.standing, self.lock = standing or Standing(), threading.RLock()
        self.pressing = True  # there is more to save than the passing of time
        self._news = News()
        self._outage: Outage | None = None

    def next_number(self) -> int:
        with self.lock:
            self.standing.number += 1
            return self.standing.number

    def note_counts(self, increments: Mapping[Key, float], moment: float) -> None:
        """For the history. The scene has added them to the totals."""
        with self.lock:
            for key, amount in increments.items():
                self._news.amounts[int(moment // SLOT_SECONDS), key] += amount
                self.pressing = True

    def note_answer(self, answer: Answer) -> None:
        key, totals = verdict_key(answer.verdict), self.standing.totals
        with self.lock:
            totals[key] = totals.get(key, 0) + 1
            self.note_counts({key: 1}, answer.time)
            self._news.answers.append(answer)

    def note_state(self, state: State, reason: str | None, start: float, end: float) -> None:
        """Time is noted only while the camera is up. So all other time is down, also that of a server that died."""
        with self.lock:
            self.standing.seen = end
            if state != "down":
                key = LIVE_SECONDS if state == "live" else BLIND_SECONDS
                for slot in range(int(start // SLOT_SECONDS), int(end // SLOT_SECONDS) + 1):
                    seconds = min(end, (slot + 1) * SLOT_SECONDS) - max(start, slot * SLOT_SECONDS)
                    self._news.amounts[slot, key] += seconds
            self._note_outage(state, reason or "", start, end)

    def take(self) -> tuple[Standing, News]:
        with self.lock:
            news, self._news, self.pressing = self._news, News(), False
            return replace(self.standing, totals=dict(self.standing.totals)), news

    def give_back(self, news: News) -> None:
        """What was taken and could not be saved."""
        with self.lock:
            later, self._news, self.pressing = self._news, news, True
            for key, amount in later.amounts.items():
                news.amounts[key] += amount
            news.answers += later.answers
            news.outages |= later.outages
            _drop_oldest(news.amounts, MAX_UNSAVED_AMOUNTS)
            _drop_oldest(news.outages, MAX_UNSAVED_OUTAGES)

    def _note_outage(self, state: State, reason: str, start: float, end: float) -> None:
        kind, last = "down" if state == "down" else "cannot judge", self._outage
        if state == "live":
            self._outage = None
            self.pressing |= last is not None
            return
        if last and (last.state, last.reason) == (kind, reason or last.reason):
            self._outage = last._replace(end=end)
        else:
            self._outage, self.pressing = Outage(start, end, kind, reason), True
        self._news.outages[self._outage.start] = self._outage


def _drop_oldest(items: dict[Any, Any], most: int) -> None:
    while len(items) > most:
        del items[next(iter(items))]
