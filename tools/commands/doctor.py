"""`cil doctor`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from cil.runtime.errors import CheckFailed
from cil.tools.console import (
    DEFAULT_MODEL,
    DeviceOption,
    JsonOption,
    ModelOption,
    WeightsOption,
    messages,
    output,
    print_json,
    print_table,
)

if TYPE_CHECKING:
    from cil.tools.doctor.acceptance import Task
    from cil.tools.doctor.engines import Trial

app = typer.Typer()


@app.command()
def doctor(
    full: Annotated[bool, typer.Option("--full", help="Also learn, export, and serve on every engine.")] = False,
    model: ModelOption = DEFAULT_MODEL,
    device: DeviceOption = "auto",
    weights: WeightsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what this machine can run, and how to mend the rest."""
    from cil.runtime.model.folder import ModelFolder
    from cil.tools.doctor import examine

    folder = ModelFolder(model)
    findings = examine(folder)
    if not as_json:
        print_table(("", "", ""), [(item.name, item.state, item.detail) for item in findings])
    tasks: list[Task] = []
    trials: list[Trial] = []
    if full:
        from cil.tools.doctor.full import accept_machine

        tasks, trials = accept_machine(folder, device=device, weights=weights, say=messages.print)
    failed = [item.name for item in findings if item.state == "problem"]
    failed += [trial.engine for trial in trials if trial.problem]
    failed += [task.name for task in tasks if task.state == "problem"]
    if as_json:
        parts: dict[str, list[Any]] = {"checks": findings, "engines": trials, "tasks": tasks}
        print_json({"ok": not failed} | {key: [vars(item) for item in items] for key, items in parts.items()})
    elif full:
        _print_trials(trials)
        _print_tasks(tasks)
    if failed:
        raise CheckFailed(f"These need mending: {', '.join(failed)}.")


def _print_trials(trials: list["Trial"]) -> None:
    rows = [
        (t.engine, t.feature_error, t.labels_agree, t.milliseconds, t.reuse_milliseconds, _result(t)) for t in trials
    ]
    print_table(("Engine", "Features off, %", "Labels agree, %", "ms a frame", "With reuse", "Result"), rows)
    for trial in trials:
        if trial.problem:
            output.print(f"{trial.engine}: {trial.problem}")


def _result(trial: "Trial") -> str:
    return "FAILED" if trial.problem else "the reference" if trial.engine == "cpu" else "passed"


def _print_tasks(tasks: list["Task"]) -> None:
    labels = {"problem": "FAILED", "absent": "left out"}
    rows = [(t.name, t.seconds, t.peak_mib, t.gpu_peak_mib, labels.get(t.state, t.detail)) for t in tasks]
    print_table(("Command", "Seconds", "Peak MiB", "GPU MiB", "Result"), rows)
    for task in tasks:
        if task.state != "ok":
            output.print(f"{task.name}: {task.detail}", soft_wrap=True)
