"""One camera as a PLC sees it: the bits and registers that docs/station.md lists."""

import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from cil.runtime.cameras.account import VERDICTS, Answer, verdict_key
from cil.runtime.cameras.camera import Camera
from cil.runtime.cameras.triggers import MISSED, Outcome, failure

MAX_WAITING_RESULTS = 8
REASON_AT, REGISTERS = 20, 120
VERDICT_CODES = {None: 0, "pass": 1, "fail": 2, "cannot judge": 3}
FAULT_CODES = {None: 0, "restart": 1, "camera": 2, "timeout": 3, "missed": 4, "picture": 5, "model": 6, "rules": 7}
STATE_CODES = {"live": 1, "down": 2, "cannot judge": 3, "no model": 4}
_RESTARTED = failure("restart", "The server has started, and has judged nothing since.")


class Coils(NamedTuple):
    trigger: bool = False
    acknowledge: bool = False
    clear_errors: bool = False
    buffer_results: bool = False


class Handshake:
    """It shares the triggers' lock, so one read never mixes two results."""

    def __init__(self, camera: Camera) -> None:
        self._camera, self._lock, self._coils = camera, camera.triggers.lock, Coils()
        self._number = self._accepted = camera.account.standing.number  # of the result shown; of the PLC's last trigger
        self._shown: Outcome | None = _RESTARTED
        self._waiting: deque[Answer] = deque()
        self._busy = self._valid = self._toggle = self._missed = self._overrun = False
        self._saw_clearly = False  # since the result that is shown
        camera.triggers.answers.subscribe(self._receive)

    def write(self, address: int, values: Sequence[bool]) -> None:
        """Only a rising edge acts, because a PLC writes all its outputs in every cycle."""
        with self._lock:
            before, bits = self._coils, list(self._coils)
            bits[address : address + len(values)] = values
            self._coils = now = Coils(*bits[: len(before)])
            rose = Coils(*(new and not old for new, old in zip(now, before, strict=True)))
            if rose.clear_errors:
                self._missed = self._overrun = False
            if rose.acknowledge:
                self._valid = False
            if rose.trigger:
                self._trigger()
            self._advance()

    def status(self) -> int:
        """The discrete inputs, from the lowest bit."""
        return self.registers()[4]

    def registers(self) -> list[int]:
        with self._lock:
            state, why = self._camera.condition
            online = state in ("live", "cannot judge")
            if self._shown and self._shown.verdict == "pass" and (obstacle := self._obstacle(state, why)):
                self._shown = obstacle
            verdict, reason, fault, _ = self._shown or (None, "", None, None)
            heartbeat, totals = int(time.monotonic()), self._camera.account.standing.totals
            bits = (
                *(online and not self._busy, self._coils.trigger, self._busy, self._valid),
                *(verdict == each for each in VERDICTS),
                *(self._toggle, self._missed, self._overrun, online, heartbeat % 2),
            )
            words = [*_long(self._number), VERDICT_CODES[verdict], FAULT_CODES[fault]]
            words += [sum(bit << place for place, bit in enumerate(bits)), heartbeat % 2**16, *_long(self._accepted)]
            words += [word for each in VERDICTS for word in _long(round(totals.get(verdict_key(each), 0)))]
            words += [STATE_CODES[state], len(self._waiting)]
        return words + [0] * (REASON_AT - len(words)) + _text(reason, REGISTERS - REASON_AT)

    def _obstacle(self, state: str, why: str | None) -> Outcome | None:
        """A view that was lost before the part came, such as an empty fixture, says nothing against its pass."""
        self._saw_clearly |= state == "live"
        if why and state == "cannot judge" and self._saw_clearly:
            return failure("picture", why)
        return self._camera.obstacle() or (failure("camera", why) if why and state == "down" else None)

    def _trigger(self) -> None:
        missed, self._busy = self._busy, True
        self._missed |= missed
        if not (self._coils.buffer_results and self._valid):
            self._shown, self._valid = None, False  # the last part's pass must not be taken for this one's
        self._accepted = self._camera.triggers.fire("modbus", outcome=MISSED if missed else None).number

    def _receive(self, answer: Answer) -> None:
        self._busy = self._busy and answer.number < self._accepted
        if self._busy and not self._coils.buffer_results:
            return  # of an earlier trigger, and the PLC would take it for the one that it waits for
        if len(self._waiting) < MAX_WAITING_RESULTS:
            self._waiting.append(answer)
        else:
            self._overrun = True
        self._advance()

    def _advance(self) -> None:
        """With buffering, the next result waits until the PLC has raised its acknowledgement and dropped it again."""
        while self._waiting and not (self._coils.buffer_results and (self._valid or self._coils.acknowledge)):
            answer = self._waiting.popleft()
            self._number, self._shown = answer.number, Outcome(answer.verdict, answer.reason, answer.fault)
            self._valid, self._toggle = True, not self._toggle
            self._saw_clearly = self._camera.state != "cannot judge"


def _long(number: int) -> tuple[int, int]:
    return divmod(number % 2**32, 2**16)


def _text(text: str, registers: int) -> list[int]:
    """UTF-8, two bytes a register with the first high, and zeros after it."""
    data = text.encode(errors="replace")[: 2 * registers].decode(errors="ignore").encode().ljust(2 * registers, b"\0")
    return [int.from_bytes(data[at : at + 2], "big") for at in range(0, len(data), 2)]
