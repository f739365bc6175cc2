"""What a step's own images say about each class, added up from the two models' answers."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from cil.learner.method import Step
from cil.learner.steps.guard import OWN_IMAGES, Change, Pair
from cil.learner.steps.replies import Reply, regions_overlapping

DENIED_SHARE = 0.25  # a found region that lies this far under another label is that thing, fringe and all
TAKEN_SHARE = 0.5  # a label of which this much was an old class may be that class under another name
LEAST_PATCHES = 50  # fewer unlabelled patches of an old class may all be false alarms


@dataclass
class Tally:
    """Of one class. Areas are in patches, and a pair is before and after."""

    shown: float = 0  # labelled as the class
    hits: list[float] = field(default_factory=lambda: [0, 0])
    false: list[float] = field(default_factory=lambda: [0, 0])
    is_fully_marked: bool = False  # in some image that shows it
    clean_images: int = 0  # that are known to lack it
    alarmed_images: list[int] = field(default_factory=lambda: [0, 0])
    unlabelled: float = 0  # found by the old model where the labels say nothing of it
    kept: float = 0  # of that, by the proposed model
    lost: float = 0  # found by the old model where the labels rule it out, and no longer
    lost_to: dict[int, float] = field(default_factory=dict)  # that, by its label
    worst: tuple[float, str] = (0, "")  # the image with most of it

    def iou(self, which: int) -> float:
        return 100 * self.hits[which] / (self.shown + self.false[which])


class Evidence:
    def __init__(self, step: Step) -> None:
        self._step, self._tallies = step, defaultdict[int, Tally](Tally)

    def add(self, reply: Reply) -> None:
        values = self._step.values
        answered = np.flatnonzero(np.bincount(reply.before.ravel())), np.flatnonzero(np.bincount(reply.after.ravel()))
        for value in {*np.concatenate(answered).tolist(), *(values[label] for label in reply.sample.labels)} - {0}:
            self._add_class(reply, value)
        for record in self._step.manifest.classes:
            label = values.index(record.value) if record.value in values else None
            is_absent = label is not None and label not in (*reply.sample.labels, *reply.sample.partly_marked)
            if is_absent or len(values) == 1:
                tally = self._tallies[record.value]
                tally.clean_images += 1
                for which, found in enumerate(answered):
                    tally.alarmed_images[which] += record.value in found

    def _add_class(self, reply: Reply, value: int) -> None:
        def area(mask: np.ndarray) -> float:
            return int(np.count_nonzero(mask)) / reply.patch_area

        tally, shown, denied = self._tallies[value], reply.shown(value), reply.denied(value)
        before, after = reply.before == value, reply.after == value
        for which, found in enumerate((before, after)):
            tally.hits[which] += area(found & shown)
            tally.false[which] += area(found & denied)
        if shown.any():
            tally.shown += area(shown)
            tally.is_fully_marked |= self._step.values.index(value) not in reply.sample.partly_marked
        lost = before & denied & ~after
        tally.lost, tally.worst = tally.lost + area(lost), max(tally.worst, (area(lost), reply.sample.name))
        labels, counts = np.unique(reply.truth[lost], return_counts=True)
        for label, pixels in zip(labels.tolist(), counts.tolist(), strict=True):
            tally.lost_to[label] = tally.lost_to.get(label, 0) + pixels / reply.patch_area
        if value not in self._step.values and before.any():
            unlabelled = before & ~denied & ~regions_overlapping(before, denied, DENIED_SHARE)
            tally.unlabelled, tally.kept = tally.unlabelled + area(unlabelled), tally.kept + area(unlabelled & after)

    def changes(self, value: int, estimate: Change | None) -> list[Change]:
        """The measures of an old class. `estimate` stands in for the examples that the images lack."""
        tally = self._tallies[value]
        # A new rival narrows a class's lead without harm, so a modest fall counts only where the images show a cause.
        is_taken_over = any(
            area > TAKEN_SHARE * self._tallies[self._step.values[label]].shown
            for label, area in tally.lost_to.items()
            if 0 < label < len(self._step.values)
        )
        only_denies = not any(self._step.data.pixel_counts[1:])
        has_cause = only_denies or (is_taken_over and not tally.shown)
        estimates = [estimate._replace(erasure_only=not has_cause)] if estimate else []
        if tally.shown:
            # Marks on a few pictures cannot show that the class's earlier examples were given up for them.
            return [Change(tally.iou(0), tally.iou(1), OWN_IMAGES), *(estimates if tally.lost > tally.shown else ())]
        if tally.unlabelled >= LEAST_PATCHES:
            # Some of what the old model found may be false, so losing a part of it proves nothing.
            kept = Change(100, 100 * tally.kept / tally.unlabelled, OWN_IMAGES, erasure_only=True)
            return [kept, *estimates] if tally.lost > DENIED_SHARE * tally.unlabelled else [kept]
        return estimates

    def fit(self) -> dict[int, float]:
        """The proposed model's IoU for each class that is fully marked somewhere."""
        return {value: tally.iou(1) for value, tally in self._tallies.items() if tally.is_fully_marked}

    def false_alarms(self) -> dict[int, Pair]:
        return {
            value: (
                100 * tally.alarmed_images[0] / tally.clean_images,
                100 * tally.alarmed_images[1] / tally.clean_images,
            )
            for value, tally in self._tallies.items()
            if any(tally.alarmed_images)
        }

    def advice(self, value: int) -> str:
        """What would mend a fall of that class."""
        step, tally = self._step, self._tallies[value]
        name, (_, image) = step.manifest.names[value], tally.worst
        label = max(tally.lost_to, key=tally.lost_to.__getitem__, default=None)
        if len(step.values) == 1:
            such_as = f", such as {image}" if image else ""
            return (
                f"Some of these images may show a real {name!r}{such_as}. Take those out, or else correct it with "
                "fewer images at a time."
            )
        if label is not None and 0 < label < len(step.values):
            return (
                f"What the model knows as {name!r} is labelled {step.data.names[label]!r} here, as in {image}. If they "
                f"are one class, give them one name. If they are two, label some of {name!r} in this step too."
            )
        if label is not None:
            return f"The labels rule out what may be a real {name!r}, as in {image}. Mark it there, or leave it out."
        return f"Add a few images to this step in which {name!r} is labelled."
