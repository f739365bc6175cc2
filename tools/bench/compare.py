"""Every contender, with every seed, in every class order."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from rich.progress import Progress

from cil.export.destination import write_folder
from cil.learner.device import Device
from cil.learner.training.process_group import join_group
from cil.learner.training.session import with_precision
from cil.tools.bench.contenders import Contender
from cil.tools.bench.journal import Journal
from cil.tools.bench.protocol import ClassSchedule, Protocol
from cil.tools.bench.published import published_for
from cil.tools.bench.report import Report, summarise
from cil.tools.bench.run import Run, Runner
from cil.tools.bench.splits import Splits

JOURNAL_NAME = "bench-journal"


def compare(
    splits: Splits,
    protocol: Protocol,
    contenders: Sequence[Contender],
    *,
    seeds: Sequence[int],
    orders: int,
    device: Device,
    progress: Progress,
    weights: Path | None = None,
    every_step: bool = True,
    out: Path | None = None,
) -> Iterator[Report]:
    """The report so far, after each run. The first order is the standard one, and the others are shuffles.

    `out` takes the figures of the first seed and order, and a journal until the last run has been reported.
    """
    schedules = [ClassSchedule(splits, protocol, seed) for seed in (splits.order_seed, *range(1, orders))]
    for schedule in schedules:
        schedule.check()
    precision = contenders[0].first.options.get("precision", "auto").lower()
    done: dict[str, list[Run]] = {}
    group = join_group(device.where)
    journal = Journal(out / JOURNAL_NAME, group) if out else None
    for schedule in schedules:
        for seed in seeds:
            runner = Runner(schedule, seed, device, progress, weights, every_step, journal)
            if out and not done:
                from cil.tools.bench.figures import Figures

                figures = Figures(schedule, device.where, partial(write_folder, out) if group.rank == 0 else None)
                runner.picture, runner.on_finish = figures.picture, figures.finish
            for run in runner.run_all(contenders):
                done.setdefault(run.name, []).append(run)
                results = [
                    summarise(runs, published_for(contender, runs[0].settings, schedule))
                    for contender in contenders
                    if (runs := done.get(contender.name))
                ]
                notes = [note for runs in done.values() for each in runs for note in each.notes]
                if journal and journal.resumed:
                    notes.append(f"Resumed from {journal.folder}.")
                yield Report(
                    data=splits.train.where,
                    data_set=splits.name,
                    task=splits.train.task,
                    protocol=str(protocol),
                    disjoint=protocol.disjoint,
                    training_images=len(splits.train.samples),
                    test_images=len(splits.test),
                    device=str(with_precision(device, precision)),
                    results=results,
                    notes=list(dict.fromkeys((*splits.notes, *notes))),
                    shots=protocol.shots,
                )
    if journal:
        journal.remove()
