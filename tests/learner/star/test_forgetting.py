from dataclasses import replace

import torch
from tools.bench.sources import write_scenes

from cil.learner.device import Device
from cil.learner.method import Request
from cil.runtime.progress import progress_bars
from cil.tools.bench.contenders import Contender, StepFlags
from cil.tools.bench.datasets import open_splits
from cil.tools.bench.protocol import ClassSchedule, Protocol
from cil.tools.bench.run import Runner


def test_star_keeps_old_classes_better_than_fine_tuning(tmp_path):
    splits = open_splits(write_scenes(tmp_path, [["ball"], ["ball", "crate"]], 8))
    # The backbone starts from random weights, so it learns as fast as the rest.
    options = {"batch": "4", "lr": "0.05", "backbone_lr": "1", "gamma": "1"}
    flags = StepFlags("star", Request("resnet18-tiny", (96, 64)), 8, options)
    later = replace(flags, epochs=20, options={**options, "lr": "0.015", "gamma": "10", "warmup": "0.2"})
    star, cpu = Contender("star", flags, later), Device(torch.device("cpu"), torch.float32)
    runner = Runner(ClassSchedule(splits, Protocol(1, 1), None), 1, cpu, progress_bars(show=False))
    (first, kept), (_, fine_tuned) = (run.stages for run in runner.run_all([star, star.fine_tuning()]))
    assert first.old >= 65  # background alone would score under 50
    assert kept.old >= fine_tuned.old + 15
    assert kept.new >= 25  # it does not keep them by learning nothing
