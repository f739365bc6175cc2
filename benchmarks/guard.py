"""How often the guard, with no flag, refuses a step that really costs a class 10 points, and one that does not.

A model learns half of the training images. Each step starts from that model, with images from the other half.
"""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from trial import Trial, command_line, print_row

from cil import Learner
from cil.learner.data.dataset import Dataset, Sample
from cil.tools.bench.splits import relabel

HARMFUL, HARMLESS = 10, 2  # points
MOST_IMAGES, NEIGHBOURS = 20, 6
SMALL_TRAIN, SMALL_TEST = 10, 8  # images a class
CLASSES = {  # those that the harmful steps are aimed at, the others of a small model, and those that ordinary steps add
    "weeds": (["crop", "weed"], [], []),
    "tiles": (["blowhole", "break", "crack", "uneven"], [], ["fray"]),
    "voc": (["cat", "bus", "chair", "person"], ["cow"], ["sheep", "sofa", "train"]),
}
Step = tuple[str, Dataset, dict[str, Any]]


def steps(trial: Trial, targets: list[str], later: list[str]) -> Iterator[Step]:
    def unseen(name: str) -> Dataset:
        data = trial.step([name])
        return replace(data, samples=data.samples[:MOST_IMAGES])

    for name in targets:
        data = unseen(name)
        yield f"{name} under another name", replace(data, names=("background", "wrong")), {}
        yield f"{name} as background", unlabelled(data), {"background": True}
        yield f"more of {name}", data, {}
    for name in later:
        yield f"{name}, which is new", unseen(name), {}
        # What the model finds of its own classes in these images is a false alarm.
        data, label = unseen(name), trial.splits.train.names.index(name)
        alone = {sample.name for sample in trial.splits.train.samples if set(sample.labels) <= {0, label}}
        if samples := tuple(sample for sample in data.samples if sample.name in alone):
            yield f"false alarms on {name}", unlabelled(replace(data, samples=samples)), {"background": True}


def unlabelled(data: Dataset) -> Dataset:
    samples = tuple(relabel(sample, {}) for sample in data.samples)
    return replace(data, names=("background",), samples=samples, pixel_counts=(sum(data.pixel_counts),))


def few(samples: Sequence[Sample], labels: Sequence[int], most: int) -> tuple[Sample, ...]:
    showing = ([sample.name for sample in samples if label in sample.labels][:most] for label in labels)
    names = {name for some in showing for name in some}
    return tuple(sample for sample in samples if sample.name in names)


def half(trial: Trial, which: int, labels: Sequence[int] | None) -> Trial:
    """With that half of the training images. Neighbouring file numbers may show one scene, and so stay together."""
    train, part = trial.splits.train, copy(trial)
    ordered = sorted(train.samples, key=lambda sample: int(re.findall(r"\d+", Path(sample.name).stem)[-1]))
    names = {sample.name for place, sample in enumerate(ordered) if place // NEIGHBOURS % 2 == which}
    chosen = tuple(sample for sample in train.samples if sample.name in names)
    chosen = few(chosen, labels, SMALL_TRAIN) if labels else chosen
    part.splits = replace(trial.splits, train=replace(train, samples=chosen, digest=f"half {which}"))
    return part


def outcomes(
    trial: Trial, targets: list[str], rivals: list[str], later: list[str], small: bool
) -> Iterator[tuple[float, bool]]:
    """For each step, the greatest real fall, and whether the guard objects."""
    known = [*targets, *rivals] if small else [name for name in trial.names if name not in later]
    labels = [trial.splits.train.names.index(name) for name in (*known, *later)] if small else None
    if labels:
        trial.truth = replace(trial.truth, samples=few(trial.truth.samples, labels, SMALL_TEST))
    options = {"zoomed_views": 0} if small else {}
    learner = Learner(model := half(trial, 0, labels).learn(trial.model("base"), known, options=options))
    before = trial.score(model).by_class
    for title, data, flags in steps(half(trial, 1, labels), targets, later):
        report = learner.learn(data, force=True, options=options, **flags)
        after = trial.score(model).by_class
        learner.undo()
        real = max(before[name] - after[name] for name in report.old_classes)
        judged, name = max((old - new, name) for name, (old, new) in report.old_classes.items())
        print_row(title, real, judged, report.judged_by_class[name], "yes" if report.objections else "no")
        yield real, bool(report.objections)


def main() -> None:
    arguments = command_line(__doc__, *CLASSES, small="use a few images of a few classes, and no zoomed views")
    print_row("Step", "Real fall", "Judged fall", "Judged on", "Refused")
    found = [
        outcome
        for name in arguments.only
        for outcome in outcomes(arguments.trial(name), *CLASSES[name], arguments.small)
    ]
    harmful = [refused for fall, refused in found if fall >= HARMFUL]
    harmless = [refused for fall, refused in found if fall < HARMLESS]
    print(f"The guard refused {sum(harmful)} of {len(harmful)} harmful steps,", end=" ")
    print(f"and {sum(harmless)} of {len(harmless)} harmless ones.")


if __name__ == "__main__":
    main()
