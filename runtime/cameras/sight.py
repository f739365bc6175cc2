"""Whether a camera can judge, steadied over its frames."""

LOSS_SECONDS, RECOVERY_SECONDS = 1.0, 2.0
MAX_FRAME_SECONDS = 0.5  # so that no one frame decides, however slowly they come


class Sight:
    """Bad frames fill a bucket, and good ones drain it. The state changes only when it is full or empty.

    So a hand that passes changes nothing, and a view that fails in over a third of its frames is lost for good.
    """

    def __init__(self) -> None:
        self.reason: str | None = None  # why it cannot judge
        self._level = 0.0
        self._clock: float | None = None

    def note(self, reason: str | None, clock: float) -> None:
        """`reason` is why this frame cannot be judged, if it cannot."""
        seconds = LOSS_SECONDS if self._clock is None else min(MAX_FRAME_SECONDS, max(0.0, clock - self._clock))
        self._clock = clock
        change = seconds / LOSS_SECONDS if reason else -seconds / RECOVERY_SECONDS
        self._level = min(1.0, max(0.0, self._level + change))
        if self._level == 0:
            self.reason = None
        elif self._level == 1:
            self.reason = self.reason or reason
