"""A quick check on real images, which CI runs where it has them: no class may score under its floor.

    floors.py DATA        DATA holds the field sets, each with train/ and test/

Each case learns its classes one after another from a few images. The last class is then corrected: in each round the
model answers another training image, and its largest mistake there is marked. Exits 1 if a floor is not met.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from cil import Frame, Learner, Mark, Predictor
from cil.learner.data.readers import read_dataset
from cil.runtime.arrays import Array, Pixels

Example = tuple[Pixels, dict[str, Array]]  # an image, and each class's mask


@dataclass(frozen=True)
class Case:
    folder: str
    floors: dict[str, float]  # the least IoU of each class at the end, in the order in which they are learned
    images: int = 2  # for each class
    corrections: int = 0
    most_fall: float = 3  # of any class below its earlier score, in points
    test_images: int = 4
    size: tuple[int, int] = (336, 252)


CASES = (
    Case("leaves", {"leaf": 95, "lesion": 60}),
    Case("cracks", {"crack": 32}, images=1, corrections=3),
)


def examples(folder: Path, count: int, names: list[str]) -> list[Example]:
    """The first that show every class."""
    data = read_dataset(folder, scoring=True)
    labels = {name: data.names.index(name) for name in names}
    showing = [sample for sample in data.samples if set(labels.values()) <= set(sample.labels)]
    loaded = [sample.load() for sample in showing[:count]]
    return [(image, {name: mask == label for name, label in labels.items()}) for image, mask in loaded]


def answers(predictor: Predictor, image: Pixels) -> dict[str, Array]:
    labels = predictor.predict(image).labels
    return {name: labels == value for value, name in enumerate(predictor.names) if value}


def ious(model: Path, tests: list[Example]) -> dict[str, float]:
    """A class is not judged where a later one lies, since that may be a part of it."""
    predictor = Predictor(model, engine="cpu")
    counts = {name: np.zeros(2) for name in predictor.names[1:]}
    for image, masks in tests:
        for place, (name, found) in enumerate(answers(predictor, image).items()):
            judged = ~np.any([np.zeros_like(found), *list(masks.values())[place + 1 :]], axis=0)
            counts[name] += (found & masks[name] & judged).sum(), ((found | masks[name]) & judged).sum()
    return {name: 100 * shared / either for name, (shared, either) in counts.items()}


def correction(model: Path, name: str, example: Example) -> Frame:
    """The labelled object with the most missed pixels, or the largest false alarm if that is larger."""
    image, truth = example[0], example[1][name]
    found = answers(Predictor(model, engine="cpu"), image)[name]
    choices = []
    for area, wrong, negative in ((truth, truth & ~found, False), (found & ~truth, found & ~truth, True)):
        regions, count = ndimage.label(area, np.ones((3, 3)))
        if count:
            errors = np.bincount(regions[wrong], minlength=count + 1)[1:]
            choices.append((errors.max(), Mark(name, regions == errors.argmax() + 1, negative=negative)))
    return Frame(image, [max(choices, key=lambda choice: choice[0])[1]], complete=False)


def problems(case: Case, data: Path, model: Path) -> list[str]:
    names, learner = list(case.floors), Learner(model, device="cpu")
    lessons = iter(examples(data / case.folder / "train", case.images * len(names) + case.corrections, names))
    tests, rounds = examples(data / case.folder / "test", case.test_images, names), []
    for name in names:
        taught = [next(lessons) for _ in range(case.images)]
        learner.learn([Frame(image, [Mark(name, masks[name], whole=False)]) for image, masks in taught], size=case.size)
        rounds.append(ious(model, tests))
    for example in lessons:
        learner.learn([correction(model, names[-1], example)])
        rounds.append(ious(model, tests))
    found = []
    for name, floor in case.floors.items():
        scores = np.array([scored[name] for scored in rounds if name in scored])
        print(f"{case.folder}, {name}: IoU {', '.join(f'{score:.1f}' for score in scores)} (floor {floor:g})")
        if scores[-1] < floor:
            found.append(f"{name} scores {scores[-1]:.1f}, under its floor of {floor:g}")
        if (fall := (np.maximum.accumulate(scores) - scores).max()) > case.most_fall:
            found.append(f"{name} fell by {fall:.1f} points, and may fall by {case.most_fall:g}")
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        failures = [text for case in CASES for text in problems(case, Path(sys.argv[1]), Path(work, case.folder))]
    sys.exit("\n".join(failures) or 0)
