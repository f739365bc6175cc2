"""`cil forget`, `cil merge` and `cil adjust`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cil.runtime.errors import CilError
from cil.tools.console import (
    DEFAULT_MODEL,
    CommentOption,
    DeviceOption,
    FalseRejectsOption,
    ForceOption,
    JsonOption,
    MaxDropOption,
    ModelOption,
    SeedOption,
    UnknownOption,
    ValOption,
    messages,
    output,
)

app = typer.Typer()


@app.command()
def forget(
    name: Annotated[str, typer.Argument(help="The name of a class.")],
    model: ModelOption = DEFAULT_MODEL,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first on a terminal.")] = False,
    comment: CommentOption = None,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Remove a class and erase the undo history. This cannot be undone."""
    from cil.learner.steps.learner import Learner
    from cil.runtime.model.folder import ModelFolder
    from cil.tools.learn.step_table import print_step

    if not yes and sys.stdin and sys.stdin.isatty():
        name = ModelFolder(model).load().manifest.require(name).name
        messages.print(f"Forget {name!r}, and erase the undo history of {model}? This is final. [y/N] ", end="")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise CilError("Nothing was forgotten. Answer y, or give --yes.")
    print_step(Learner(model, device=device, progress=True).forget(name, seed=seed, comment=comment), as_json=as_json)


@app.command()
def merge(
    other: Annotated[Path, typer.Argument(metavar="OTHER_MODEL", help="A model folder. It is only read.")],
    model: ModelOption = DEFAULT_MODEL,
    comment: CommentOption = None,
    val: ValOption = None,
    max_drop: MaxDropOption = None,
    force: ForceOption = False,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Take in what another model has learned, without any images."""
    from cil.learner.steps.learner import Learner
    from cil.tools.learn.step_table import print_step

    learner = Learner(model, device=device, progress=True)
    report = learner.merge(other, seed=seed, max_drop=max_drop, val=val, force=force, comment=comment)
    print_step(report, as_json=as_json)


@app.command()
def adjust(
    name: Annotated[
        str | None, typer.Argument(help="The name of a class, unless you change --false-rejects or --unknown.")
    ] = None,
    sensitivity: Annotated[
        int | None, typer.Option(metavar="-5..5", help="Each notch doubles the class's odds. It starts at 0.")
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="0..1", help="Leave out the class's objects that score less.")
    ] = None,
    countable: Annotated[
        bool | None,
        typer.Option("--countable/--not-countable", help="Whether its objects are counted. A road's are not."),
    ] = None,
    false_rejects: FalseRejectsOption = None,
    unknown: UnknownOption = None,
    model: ModelOption = DEFAULT_MODEL,
    comment: CommentOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change one threshold, or whether a class is counted, as a step that needs no images and can be undone."""
    from cil.learner.steps.learner import Learner
    from cil.runtime.model.changes import describe_change
    from cil.runtime.model.folder import ModelFolder
    from cil.tools.learn.step_table import print_step

    learner, before = Learner(model, device="cpu"), ModelFolder(model).load().manifest
    given = [value for value in (sensitivity, min_score, countable, false_rejects, unknown) if value is not None]
    if len(given) == 1 and name is not None and sensitivity is not None:
        report = learner.set_sensitivity(name, sensitivity, comment=comment)
    elif len(given) == 1 and name is not None and min_score is not None:
        report = learner.set_min_score(name, min_score, comment=comment)
    elif len(given) == 1 and name is not None and countable is not None:
        report = learner.set_countable(name, countable, comment=comment)
    elif len(given) == 1 and name is None and false_rejects is not None:
        report = learner.set_false_rejects(false_rejects, comment=comment)
    elif len(given) == 1 and name is None and unknown is not None:
        report = learner.set_unknown(unknown, comment=comment)
    else:
        raise CilError(
            "Give one change. With a class's name: --sensitivity N, --min-score S, --countable or --not-countable. "
            "Without a name: --false-rejects PERCENT or --unknown auto|off."
        )
    if not as_json:
        output.print(f"Done: {describe_change(before, ModelFolder(model).load().manifest)}.", soft_wrap=True)
    print_step(report, as_json=as_json)
