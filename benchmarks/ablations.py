"""The ablation tables of docs/development/star.md and praka.md, at a size that one CPU core can run.

    python benchmarks/ablations.py star VOC WORK          # train/ and test/, each with images/, masks/ and classes.txt
    python benchmarks/ablations.py praka CIFAR100 WORK    # as for praka_cifar100.py

Rows share their first step, so a switch acts from the second. WORK keeps that step and the finished rows, so the same
command resumes. It exits 1 unless the method ends clearly above both fine-tuning and itself without distillation.
STAR runs on a frozen backbone: see star_frozen.py.
"""

import argparse
import sys
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from praka_cifar100 import open_cifar100
from star_frozen import frozen_backbone, shrunk

from cil.learner.device import Device, choose_device
from cil.learner.method import Request
from cil.learner.star.method import committed_network
from cil.learner.star.objective import extract
from cil.learner.star.statistics import at_cells
from cil.learner.training.process_group import ProcessGroup
from cil.runtime.progress import progress_bars
from cil.runtime.vision.images import resize_image, resize_labels
from cil.tools.bench.contenders import Contender, StepFlags
from cil.tools.bench.datasets import open_splits
from cil.tools.bench.journal import Journal
from cil.tools.bench.model import Model
from cil.tools.bench.protocol import ClassSchedule, Protocol
from cil.tools.bench.run import Runner, RunState
from cil.tools.bench.splits import Splits, hold_out
from cil.tools.commands.learn import parse_options

OVER_FINE_TUNING, OVER_NO_DISTILLATION = 15, 5  # points, over all classes
DRIFT_IMAGES = 128


@dataclass(frozen=True)
class Study:
    first: StepFlags
    later: StepFlags
    protocol: Protocol
    classes: int  # the first of the data set
    images_one_in: int
    switches: tuple[str, ...]  # the first turns feature distillation off

    def rows(self) -> list[Contender]:
        whole = Contender(self.first.method, self.first, self.later)
        no_distillation, *others = (whole.changed(text, **parse_options([text])) for text in self.switches)
        return [whole, no_distillation, whole.fine_tuning(), *others, whole.joint()]

    def reduced(self, splits: Splits) -> Splits:
        train = [sample for sample in splits.train.samples if sample.labels[-1] <= self.classes]
        names = splits.train.names[: self.classes + 1]
        if splits.segmenting and (size := self.first.request.size_wh):
            train = [shrunk(sample, size) for sample in train]
        return replace(splits, train=replace(splits.train, names=names, samples=tuple(train[:: self.images_one_in])))


_STAR = StepFlags(
    "star", Request("resnet18", (128, 96)), 12, {"setting": "disjoint", "precision": "fp32", "batch": "8", "lr": "0.05"}
)
# A later step has about a quarter of the published iterations, at five times the rate. A positive pixel weighs as on
# ADE20K: at VOC's weight, the first new class was left unlearned.
_STAR_LATER = {"batch": "4", "warmup": "0.2", "gamma": "30"}
_PRAKA = StepFlags("praka", Request("resnet18-tiny", (32, 32)), 12, {"batch": "32", "lr": "0.003"})
STUDIES = {
    "star": Study(
        _STAR,
        replace(_STAR, epochs=30, options={**_STAR.options, **_STAR_LATER}),
        Protocol(15, 1, disjoint=True),
        classes=20,
        images_one_in=1,
        switches=("ocfm=off", "replay=off", "repetition=off", "sad=off"),
    ),
    "praka": Study(
        _PRAKA,
        replace(_PRAKA, epochs=5),
        Protocol(6, 2),
        classes=10,
        images_one_in=2,
        switches=(
            *("feature_distillation=off", "replay=off", "replay=gaussian", "replay=oversample"),
            *("extrapolation=off", "aggregation=off", "logit_distillation=off", "rotation=off"),
        ),
    ),
}


@torch.no_grad()
def feature_drift(first: Model, last: Model, schedule: ClassSchedule, device: Device) -> float:
    """How far STAR's features of old objects have moved, in percent of their length, on the images that are scored."""
    size = first.snapshot.manifest.settings.size
    pairs = [sample.load() for sample in schedule.test(schedule.ends[0])[:DRIFT_IMAGES]]
    images = torch.tensor(np.stack([resize_image(image, size) for image, _ in pairs]), device=device.where)
    masks = np.stack([resize_labels(mask, size) for _, mask in pairs])
    old = torch.tensor((masks > 0) & (masks <= schedule.ends[0]), device=device.where)
    before, after = (extract(committed_network(each.snapshot, device.where), images, device) for each in (first, last))
    moved = (after - before).norm(dim=1) / before.norm(dim=1)
    return 100 * float(moved[at_cells(old, before)].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("method", choices=STUDIES)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", type=int, help="run only so many, and at least 3")
    parser.add_argument("--validate", action="store_true", help="score a fifth of the training images")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    study, device = STUDIES[arguments.method], choose_device("auto")
    splits = study.reduced((open_splits if arguments.method == "star" else open_cifar100)(arguments.data))
    schedule = ClassSchedule(hold_out(splits, "is validated") if arguments.validate else splits, study.protocol, None)
    journal = Journal(arguments.work, ProcessGroup(device.where), keeps_epochs=False)
    runner = Runner(schedule, arguments.seed, device, progress_bars(show=False), every_step=False, journal=journal)
    rows = study.rows()[: arguments.rows and max(3, arguments.rows)]

    def drift_entry(row: Contender) -> tuple[str, object]:
        return f"drift-{row.name}", [schedule.fingerprint, arguments.seed, row]

    def measure_drift(row: Contender, state: RunState) -> None:
        if arguments.method == "star" and row.later:
            journal.save(*drift_entry(row), feature_drift(runner.first_step(row).model, state.model, schedule, device))

    runner.on_finish = measure_drift
    print(f"{len(schedule.splits.train.samples)} training images, on {device}\n")
    print("| Row | Old | New | All | Drift, % |\n" + "|---" * 5 + "|", flush=True)
    overall = []
    with frozen_backbone(arguments.work / "features") if arguments.method == "star" else nullcontext():
        for row, run in zip(rows, runner.run_all(rows), strict=True):
            last, drift = run.stages[-1], journal.load(*drift_entry(row), float)
            cells = ("" if score is None else f"{score:.1f}" for score in (last.old, last.new, last.all, drift))
            print(f"| {run.name} | {' | '.join(cells)} |", flush=True)
            overall.append(last.all or 0)
    whole, no_distillation, fine_tuning, *_ = overall
    sys.exit(whole < max(no_distillation + OVER_NO_DISTILLATION, fine_tuning + OVER_FINE_TUNING))


if __name__ == "__main__":
    main()
