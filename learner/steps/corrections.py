"""Whether a correction took, where it did not, and whether outlines swelled on the way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cil.learner.data.frames import Frame, frame_number
from cil.learner.data.outlines.windows import Window, bounding_box
from cil.learner.method import Step
from cil.learner.steps.replies import Reply, regions, regions_overlapping
from cil.runtime.arrays import Array
from cil.runtime.wording import count

TAKEN = 80.0  # percent of a mark
NOTABLE_GROWTH = 20.0  # percent
LEAST_MISTAKE = 0.25  # of a patch
MOST_TOLD = 3


@dataclass(frozen=True)
class MarkResult:
    """A mark of a frame. In a folder, it is the largest mistake that the old model made of a class in an image."""

    image: str
    frame: int | None  # the place in the list of frames
    mark: int | None  # the place among that frame's marks
    name: str
    negative: bool
    box: tuple[int, int, int, int]  # left, top, right, bottom
    before: float  # percent of it that is answered rightly
    after: float
    took: bool


class Corrections:
    def __init__(self, step: Step, frames: Sequence[Frame]) -> None:
        self._step, self._frames = step, frames
        self._old = {record.value for record in step.previous.manifest.classes} if step.previous else set()
        self._results: list[MarkResult] = []
        self._outlined: Counter[int] = Counter()
        self._grown: Counter[int] = Counter()

    def add(self, reply: Reply) -> None:
        self._results += self._marks(reply) if self._frames else self._mistakes(reply)
        for value in self._old.intersection(self._step.values):
            outlined = ((reply.before == value) & ~reply.denied(value)) | reply.shown(value)
            # What the old model already drew too wide is no growth, and a newly found object is none either.
            grown = regions_overlapping(reply.after == value, outlined) & ~outlined & (reply.before != value)
            self._outlined[value] += int(outlined.sum())
            if (area := int(grown.sum())) > reply.patch_area:
                self._grown[value] += area

    @property
    def results(self) -> tuple[MarkResult, ...]:
        return tuple(sorted(self._results, key=lambda result: (result.frame or 0, result.mark or 0, result.image)))

    @property
    def growth(self) -> dict[str, float]:
        shares = {value: 100 * grown / self._outlined[value] for value, grown in self._grown.items() if grown}
        return {self._step.manifest.names[value]: share for value, share in shares.items() if share > NOTABLE_GROWTH}

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [
            f"The outlines of {name!r} grew by {share:.0f}% beyond the marks. If they are too wide, mark the excess "
            "as not being it."
            for name, share in self.growth.items()
        ]
        known = {self._step.manifest.names[value] for value in self._old}
        corrections = [result for result in self.results if result.name in known]
        if missed := sorted((result for result in corrections if not result.took), key=lambda result: result.after):
            places = "; ".join(map(_told, missed[:MOST_TOLD]))
            notes.insert(0, f"{len(missed)} of {count(len(corrections), 'correction')} did not take fully: {places}.")
        return tuple(notes)

    def _marks(self, reply: Reply) -> Iterator[MarkResult]:
        frame = frame_number(reply.sample)
        for number, mark in enumerate(self._frames[frame].marks):
            value = self._step.manifest.require(mark.name).value
            place = np.zeros(reply.truth.shape, bool) if mark.box is not None else np.asarray(mark.mask, bool)
            if mark.box is not None:
                place[Window.covering(mark.box).slices] = True
            # Later marks lie over earlier ones, and a box stands for the outline in it.
            place = place & (reply.denied(value) if mark.negative else reply.shown(value))
            if place.any():
                yield self._result(reply, place, value, mark.negative, frame, number)

    def _mistakes(self, reply: Reply) -> Iterator[MarkResult]:
        named = self._old.intersection(self._step.values) if len(self._step.values) > 1 else self._old
        answered = np.flatnonzero(np.bincount(reply.before.ravel())).tolist()
        for value in sorted(named.intersection([*answered, *(self._step.values[i] for i in reply.sample.labels)])):
            shown, found = reply.shown(value), reply.before == value
            missed = shown & ~regions_overlapping(shown, found, 0.5)
            false = found & reply.denied(value) & ~regions_overlapping(found, shown)
            for negative, wrong in ((False, missed), (True, false)):
                numbers = regions(wrong)[0]
                areas = np.bincount(numbers[wrong], minlength=1)
                if areas.max() >= LEAST_MISTAKE * reply.patch_area:
                    yield self._result(reply, numbers == areas.argmax(), value, negative)

    def _result(
        self, reply: Reply, place: Array, value: int, negative: bool, frame: int | None = None, mark: int | None = None
    ) -> MarkResult:
        before, after = (
            100 * float(((labels[place] == value) != negative).mean()) for labels in (reply.before, reply.after)
        )
        # A wide mark around a small false alarm is mostly right from the start, so the false alarm itself must go.
        took = 100 - after <= (100 - before) * (1 - TAKEN / 100) if negative else after >= TAKEN
        left, top, right, bottom = map(int, bounding_box(place))
        name, box = self._step.manifest.names[value], (left, top, right, bottom)
        return MarkResult(reply.sample.name, frame, mark, name, negative, box, before, after, took)


def _told(result: MarkResult) -> str:
    where = "in {} at {},{} to {},{}".format(result.image, *result.box)
    if result.negative:
        return f"{where}, {result.name!r} is still found in {100 - result.after:.0f}% of the place"
    return f"{where}, {result.after:.0f}% of {result.name!r} is found"
