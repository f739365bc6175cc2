"""What each mechanism of the default segmenter gains: it is switched off, and held-out training images are scored.

    mechanisms.py DATA WORK [--variants 'NAME=VALUE ...' ...] [--cases SET:PROTOCOL|SET/CLASS|SET@CLASS ...] [--seeds N]

SET:PROTOCOL learns a set in steps, and gives the mean IoU without background. SET/CLASS teaches a class from one image
and corrects its largest mistake in six more, and gives the last IoU and the largest fall. SET@CLASS teaches a class
from its largest object and a corner of background in each of three images. The method runs alone, with no export check
and no guard, and every model has the usual size.
"""

import argparse
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np
import torch
from feature_cache import remember_features
from scipy import ndimage
from trial import Trial, print_row

from cil import Frame, Mark
from cil.learner.data.dataset import Dataset
from cil.learner.data.frames import frames_dataset
from cil.learner.device import choose_device
from cil.learner.method import Request, Step
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.recipe import configure
from cil.learner.mixture.segmenter.step import learn_segmentation
from cil.learner.mixture.tuning import Tuning
from cil.learner.steps.records import admit_classes
from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.model.folder import Snapshot
from cil.runtime.model.manifest import Manifest, Role, Settings
from cil.runtime.progress import progress_bars
from cil.runtime.vision.images import resize_image, resize_labels

OFF = (
    "",
    "curvature_axes=0",
    "ring=0",
    "denial_margin=1000 lenient_weight=5",
    "hold=0 found_hold=0",
    "lookalike=1000",
    "term_scale=0.001",
    "pooled_scale=0.001",
    "ridge_growth=0",
    "few_images_weight=0",
    "zoomed_views=0",
    "replay_weight=0",
    "class_defence=0",
    "replay_noise=0",
    "background_spread=1",
    "release_gap=0",
    "relit_share=0",
)
CASES = ("weeds:1-1", "aerial:1-1", "weeds/weed", "aerial/building", "leaves/lesion", "leaves@lesion")
ROUNDS, MOST_TESTS, CORNER = 6, 12, 40
Example = tuple[Pixels, Array]  # an image and its mask, at the model's size


class SharedBackbone(Backbone):
    def new_objects(self) -> dict[Role, bytes]:
        return {}


@cache
def backbone_of(size_wh: tuple[int, int]) -> Backbone:
    data = frames_dataset([Frame(np.zeros((2, 2, 3), np.uint8), [Mark("a", box=(0, 0, 1, 1))])], None)
    return SharedBackbone(configure(Request(size_wh=size_wh), data), None, choose_device("cpu"))


@dataclass(frozen=True)
class Model:
    """As much of a committed step as the method reads."""

    manifest: Manifest
    tensors: Mapping[str, Array]
    head: bytes = b""

    def read(self, role: Role) -> bytes:
        return self.head

    def learn(self, data: Dataset, tuning: Tuning, seed: int) -> "Model":
        manifest, values = admit_classes(self.manifest, data)
        previous = cast(Snapshot, self) if self.head else None
        step = Step(data, values, manifest, previous, choose_device("cpu"), progress_bars(show=False), seed)
        outcome = learn_segmentation(step, backbone_of(manifest.settings.size), tuning)
        return Model(manifest, outcome.tensors, outcome.objects["head"])

    def answers(self, examples: Sequence[Example]) -> Iterator[Labels]:
        head, network = CpuBackend(threads=1).load(self.head, "head"), backbone_of(self.manifest.settings.size).network
        for image, _ in examples:
            yield head({"image": image[None], "features": network(torch.tensor(image[None])).numpy()})["labels"][0]

    def ious(self, examples: Sequence[Example], labels: Sequence[int]) -> Array:
        """`labels` are those of the model's classes in the masks."""
        found, truth = np.stack(list(self.answers(examples))), np.stack([mask for _, mask in examples])
        pairs = ((found == value, truth == label) for value, label in enumerate(labels, 1))
        return np.array([100 * (a & b).sum() / ((a | b) & (truth < 255)).sum() for a, b in pairs])


@cache
def prepared(root: Path) -> tuple[Trial, Settings, list[Example]]:
    trial = Trial(root, root, validate=True)
    settings = configure(Request(), trial.splits.train)
    return trial, settings, [at_size(*sample.load(), settings) for sample in trial.splits.test]


def at_size(image: Pixels, mask: Array, settings: Settings) -> Example:
    return resize_image(image, settings.size), resize_labels(mask, settings.size)


def in_steps(root: Path, protocol: str, tuning: Tuning, seed: int) -> list[float]:
    trial, settings, held_out = prepared(root)
    model, schedule = Model(Manifest.empty(settings), {}), trial.schedule(protocol)
    for step in range(len(schedule.ends)):
        model = model.learn(schedule.training(step), tuning, seed)
    return [model.ious(held_out, [trial.splits.train.names.index(name) for name in model.manifest.names[1:]]).mean()]


@cache
def lessons_and_tests(root: Path, name: str) -> tuple[list[Example], list[Example]]:
    trial, settings, _ = prepared(root)
    label = trial.splits.train.names.index(name)
    samples = [sample for sample in (*trial.splits.train.samples, *trial.splits.test) if label in sample.labels]
    examples = [at_size(*sample.load(), settings) for sample in samples[: 1 + ROUNDS + MOST_TESTS]]
    examples = [(image, (mask == label).astype(np.uint8)) for image, mask in examples]
    return examples[: 1 + ROUNDS], examples[1 + ROUNDS :]


def largest_mistake(name: str, found: Array, truth: Array) -> Mark:
    """The labelled region with the most missed pixels, or a larger false alarm."""
    alarms, marks = found & ~ndimage.binary_dilation(truth, iterations=5), []
    for area, wrong, negative in (truth, truth & ~found, False), (alarms, alarms, True):
        regions, count = ndimage.label(area, np.ones((3, 3)))
        if count:
            errors = np.bincount(regions[wrong], minlength=count + 1)[1:]
            marks.append((errors.max(), Mark(name, regions == errors.argmax() + 1, negative=negative, whole=False)))
    return max(marks, key=lambda pair: pair[0])[1]


def corrected(root: Path, name: str, tuning: Tuning, seed: int) -> list[float]:
    (lessons, tests), scores = lessons_and_tests(root, name), []
    model = Model(Manifest.empty(prepared(root)[1]), {})
    for image, mask in lessons:
        frame = Frame(image, [Mark(name, mask, whole=False)])
        if model.head:
            found = next(model.answers([(image, mask)])) == 1
            frame = replace(frame, marks=[largest_mistake(name, found, mask == 1)], complete=False)
        model = model.learn(frames_dataset([frame], model.manifest if model.head else None), tuning, seed)
        scores.append(model.ious(tests, [1])[0])
    return [scores[-1], (np.maximum.accumulate(scores) - scores).max()]


def partly_marked(root: Path, name: str, tuning: Tuning, seed: int) -> list[float]:
    (lessons, tests), frames = lessons_and_tests(root, name), []
    for image, mask in lessons[:3]:
        corner = (np.indices(mask.shape).max(0) < CORNER) & (mask == 0)
        marks = [largest_mistake(name, np.zeros_like(corner), mask == 1), Mark(name, corner, negative=True)]
        frames.append(Frame(image, marks, complete=False))
    model = Model(Manifest.empty(prepared(root)[1]), {}).learn(frames_dataset(frames, None), tuning, seed)
    return [model.ious(tests, [1])[0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="for cached features")
    parser.add_argument("--variants", nargs="+", default=OFF)
    parser.add_argument("--cases", nargs="+", default=CASES)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    remember_features(arguments.work / "features")
    print_row("Variant", *arguments.cases)
    for variant in arguments.variants:
        tuning, cells = Tuning.of(dict(word.split("=") for word in variant.split())), []
        for case in arguments.cases:
            folder, kind, what = re.split("([:/@])", case)
            run = {":": in_steps, "/": corrected, "@": partly_marked}[kind]
            results = np.mean([run(arguments.data / folder, what, tuning, seed) for seed in range(arguments.seeds)], 0)
            cells.append(f"{results[0]:.1f}" + "".join(f" ({fall:.1f})" for fall in results[1:]))
        print_row(variant or "default", *cells)


if __name__ == "__main__":
    main()
