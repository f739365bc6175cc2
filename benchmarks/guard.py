"""How often the estimate behind --max-drop refuses a step that really costs a class 10 points, and one that does not.

A model learns half of the training images. Each step starts from that model, with images from the other half.
"""

import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from trial import Trial, command_line, print_row

from cil import Learner
from cil.learner.data.dataset import Dataset
from cil.learner.steps.guard import LEAST_JUDGED
from cil.tools.bench.splits import relabel

HARMFUL, HARMLESS, MAX_DROP = 10, 2, 5  # points
MOST_IMAGES, NEIGHBOURS = 20, 6
CLASSES = {  # those that the harmful steps are aimed at, and those that ordinary steps add
    "weeds": (["crop", "weed"], []),
    "tiles": (["blowhole", "break", "crack", "uneven"], ["fray"]),
    "voc": (["cat", "bus", "chair", "person"], ["sheep", "sofa", "train"]),
}
Step = tuple[str, Dataset, dict[str, Any]]


def steps(trial: Trial, targets: list[str], later: list[str]) -> Iterator[Step]:
    def unseen(name: str) -> Dataset:
        data = trial.step([name])
        return replace(data, samples=data.samples[:MOST_IMAGES])

    for name in targets:
        data = unseen(name)
        yield f"{name} under another name", replace(data, names=("background", "wrong")), {}
        unlabelled = tuple(relabel(sample, {}) for sample in data.samples)
        empty = replace(data, names=("background",), samples=unlabelled, pixel_counts=(sum(data.pixel_counts),))
        yield f"{name} as background", empty, {"background": True}
        yield f"more of {name}", data, {}
    for name in later:
        yield f"{name}, which is new", unseen(name), {}


def half(trial: Trial, which: int) -> Trial:
    """With that half of the training images. Neighbouring file numbers may show one scene, and so stay together."""
    train, part = trial.splits.train, copy(trial)
    ordered = sorted(train.samples, key=lambda sample: int(re.findall(r"\d+", Path(sample.name).stem)[-1]))
    chosen = tuple(sample for place, sample in enumerate(ordered) if place // NEIGHBOURS % 2 == which)
    part.splits = replace(trial.splits, train=replace(train, samples=chosen, digest=f"half {which}"))
    return part


def outcomes(trial: Trial, targets: list[str], later: list[str]) -> Iterator[tuple[float, bool]]:
    """For each step, the greatest real fall, and whether --max-drop would have refused it."""
    base = half(trial, 0).learn(trial.model("base"), [name for name in trial.names if name not in later])
    before = trial.score(base).by_class
    for title, data, flags in steps(half(trial, 1), targets, later):
        estimates = Learner(model := trial.model("stepped", base)).learn(data, **flags).old_classes
        after = trial.score(model).by_class
        real = max(before[name] - after[name] for name in estimates)
        estimated = max(old - new for old, new in estimates.values())
        unjudged = [name for name, (old, _) in estimates.items() if old < LEAST_JUDGED]
        print_row(title, real, estimated, ", ".join(unjudged))
        yield real, estimated > MAX_DROP or bool(unjudged)


def main() -> None:
    arguments = command_line(__doc__, *CLASSES)
    print_row("Step", "Real fall", "Estimated fall", "Not judged")
    found = [outcome for name in arguments.only for outcome in outcomes(arguments.trial(name), *CLASSES[name])]
    harmful = [refused for fall, refused in found if fall >= HARMFUL]
    harmless = [refused for fall, refused in found if fall < HARMLESS]
    print(f"--max-drop {MAX_DROP} refused {sum(harmful)} of {len(harmful)} harmful steps,", end=" ")
    print(f"and {sum(harmless)} of {len(harmless)} harmless ones.")


if __name__ == "__main__":
    main()
