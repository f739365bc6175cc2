"""What a classifier's score means: its calibration on CIFAR-100 50-5, and its scores for CamVid's streets.

Models are learned step by step, and asked through their own head graphs.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from feature_cache import remember_features
from step_folders import class_names
from trial import Trial, print_row

from cil.learner.device import choose_device
from cil.learner.mixture.backbone import Backbone
from cil.runtime.arrays import Array
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.folder import ModelFolder
from cil.runtime.images import read_image, resize_image

BINS = 10
SURE = 0.9


def calibration_error(scores: Array, right: Array) -> float:
    """Expected calibration error: the gap between score and accuracy in equal bins, weighted by their images."""
    bins = np.minimum(scores * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / len(scores))


def sampling_floor(scores: Array) -> float:
    """The error that perfectly calibrated scores would show on as few images."""
    draws = np.random.default_rng(0).random((200, len(scores)))
    return float(np.mean([calibration_error(scores, draw < scores) for draw in draws]))


def answers(model: Path, paths: Sequence[Path]) -> tuple[Array, Array]:
    """Each image's class name and score."""
    step = ModelFolder(model).load()
    settings, head = step.manifest.settings, CpuBackend().load(step.read("head"), "head")
    backbone = Backbone(settings, step, choose_device("cpu")).exact
    features = [backbone(torch.tensor(resize_image(read_image(path), settings.size)[None])) for path in paths]
    outputs = head({"features": torch.cat(features).numpy()})
    return np.array(step.manifest.names)[outputs["labels"]], outputs["score"]


def report(title: str, model: Path, known: Sequence[Path], *strangers: Sequence[Path]) -> None:
    names, scores = answers(model, known)
    right = names == [path.parent.name for path in known]
    shares = [right.mean(), scores.mean(), calibration_error(scores, right), sampling_floor(scores)]
    shares.append((scores[right] > SURE).mean())
    shares += [(answers(model, paths)[1] > SURE).mean() for paths in strangers]
    print_row(title, len(known), *(100 * float(share) for share in shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds camvid and cifar100, each with train and test")
    parser.add_argument("work", type=Path, help="for step folders, models and cached features")
    parser.add_argument("--train", type=int, default=30, help="most training images a class in 50-5")
    parser.add_argument("--test", type=int, default=20, help="most test images a class in 50-5")
    parser.add_argument("--frames", type=int, default=233, help="CamVid test frames, evenly spaced")
    arguments = parser.parse_args()
    remember_features(arguments.work / "features")
    trial = Trial(arguments.data / "cifar100", arguments.work)
    names = class_names(trial.root / "train")

    def test_images(classes: Sequence[str], most: int | None) -> list[Path]:
        return [path for name in classes for path in sorted((trial.root / "test" / name).iterdir())[:most]]

    frames = sorted((arguments.data / "camvid/test/images").iterdir())
    streets = [frames[number * len(frames) // arguments.frames] for number in range(arguments.frames)]
    columns = ("Accuracy", "Mean score", "Calibration error", "Its floor", f"Right answers over {SURE}")
    print_row("Model", "Images", *columns, f"Streets over {SURE}", f"Other classes over {SURE}")
    small = trial.learn(trial.model("five"), names[:5])
    report("5 classes", small, test_images(names[:5], None), streets, test_images(names[5:], arguments.test))
    large = trial.learn(trial.model("50-5"), names[:50], arguments.train)
    for start in range(50, len(names), 5):
        trial.learn(large, names[start : start + 5], arguments.train)
    report("50-5", large, test_images(names, arguments.test), streets)


if __name__ == "__main__":
    main()
