"""Learning and scoring one data set, for the accuracy benchmarks."""

import argparse
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from feature_cache import remember_features
from PIL import Image

from cil import Learner
from cil.learner.data.dataset import Dataset
from cil.learner.data.scoring import Scores, score_dataset
from cil.learner.device import choose_device
from cil.learner.mixture.backbone import Backbone
from cil.runtime.arrays import Labels, Pixels
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.model.folder import ModelFolder
from cil.runtime.progress import progress_bars
from cil.runtime.vision.images import resize_image, resize_labels
from cil.tools.bench.datasets import open_splits
from cil.tools.bench.protocol import ClassSchedule, cut, images_showing, parse_protocol
from cil.tools.bench.splits import hold_out


class Trial:
    """Model folders, from the steps that `cil bench` cuts. `validate` is that command's flag."""

    def __init__(self, root: Path, work: Path, *, validate: bool = False) -> None:
        splits = open_splits(root)
        self.splits = hold_out(splits, "is run with --validate") if validate else splits
        self.names = list(self.splits.train.names[1:])
        self.truth = replace(self.splits.train, where=str(root / "test"), samples=self.splits.test)
        self.work = work / f"{root.name}-{'validation' if validate else 'test'}"

    def schedule(self, protocol: str) -> ClassSchedule:
        return ClassSchedule(self.splits, parse_protocol(protocol), None)

    def step(self, names: Sequence[str], part: slice = slice(None)) -> Dataset:
        """That part of the images which show these classes."""
        labels = [self.splits.train.names.index(name) for name in names]
        return cut(self.splits, labels, images_showing(self.splits, labels, first_step=False)[part])

    def folder(self, names: Sequence[str], most: int | None = None) -> Path:
        """A segmentation step in the plain layout, for a command to read."""
        data = self.step(names, slice(most))
        if not (path := self.work / "steps" / data.digest).exists():
            shutil.rmtree(unfinished := path.with_suffix(".part"), ignore_errors=True)
            for part in ("images", "masks"):
                (unfinished / part).mkdir(parents=True)
            (unfinished / "classes.txt").write_text("\n".join(data.names), encoding="utf-8")
            for sample in data.samples:
                image, mask = Path(sample.name), sample.load()[1].clip(max=255).astype(np.uint8)
                (unfinished / "images" / image.name).symlink_to(image.resolve())
                Image.fromarray(mask).save(unfinished / "masks" / f"{image.stem}.png", compress_level=1)
            unfinished.rename(path)
        return path

    def model(self, name: str, like: Path | None = None) -> Path:
        """An empty place for a model, or a copy of one."""
        shutil.rmtree(path := self.work / "models" / name, ignore_errors=True)
        return shutil.copytree(like, path) if like else path

    def learn(self, model: Path, names: Sequence[str], **flags: Any) -> Path:
        Learner(model).learn(self.step(names), **flags)
        return model

    def protocol(self, protocol: str, **flags: Any) -> Iterator[Path]:
        """The model after each step."""
        schedule, learner = self.schedule(protocol), Learner(model := self.model(f"protocol-{os.getpid()}"))
        for step in range(len(schedule.ends)):
            learner.learn(schedule.training(step), **flags)
            yield model

    def last_model(self, protocol: str, **flags: Any) -> Path:
        return list(self.protocol(protocol, **flags))[-1]

    def score(self, model: Path) -> Scores:
        """As `cil eval` does, with the model's own head graph. The backbone is its fp32 twin in torch."""
        step = ModelFolder(model).load()
        settings, head = step.manifest.settings, CpuBackend().load(step.read("head"), "head")
        twin = Backbone(settings, step, choose_device("cpu")).exact

        def answer(image: Pixels) -> Labels:
            batch = resize_image(image, settings.size)[None]
            labels: Labels = head({"image": batch, "features": twin(torch.tensor(batch)).numpy()})["labels"][0]
            return resize_labels(labels, (image.shape[1], image.shape[0])) if np.ndim(labels) else labels

        return score_dataset(self.truth, step.manifest.names, answer, progress_bars(show=False))


def command_line(description: str | None, *parts: str, small: str | None = None) -> argparse.Namespace:
    """The arguments of every benchmark that learns from real data. It also turns the feature cache on."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds a folder for each data set, with train and test")
    parser.add_argument("work", type=Path, help="for step folders, models and cached features")
    parser.add_argument("--validate", action="store_true", help="score a fifth of the training images")
    if small:
        parser.add_argument("--small", action="store_true", help=small)
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    remember_features(arguments.work / "features")
    arguments.trial = lambda name: Trial(arguments.data / name, arguments.work, validate=arguments.validate)
    return arguments


def print_row(*cells: object) -> None:
    """Of a Markdown table."""
    print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
