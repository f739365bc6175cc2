"""How often a camera's results come, and whether the next is overdue."""

import time
from collections import deque

RATE_WINDOW_SECONDS = 5.0
OVERDUE_SECONDS, OVERDUE_INTERVALS = 5.0, 3  # a result is overdue after both


class Pace:
    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=32)

    def tick(self) -> None:
        self._recent.append(time.perf_counter())

    @property
    def age(self) -> float | None:
        return time.perf_counter() - self._recent[-1] if self._recent else None

    @property
    def rate(self) -> float:
        times = list(self._recent)
        if len(times) < 2:
            return 0.0
        recent = [moment for moment in times[:-2] if moment > times[-1] - RATE_WINDOW_SECONDS] + times[-2:]
        return (len(recent) - 1) / (recent[-1] - recent[0])

    @property
    def overdue(self) -> bool:
        age, rate = self.age, self.rate
        return age is None or age > max(OVERDUE_SECONDS, OVERDUE_INTERVALS / rate if rate else 0)
