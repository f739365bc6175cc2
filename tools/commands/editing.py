"""`cil forget`, `cil merge` and `cil adjust`."""

from pathlib import Path
from typing import Annotated

import typer

from cil.runtime.errors import CilError
from cil.tools.console import DEFAULT_MODEL, DeviceOption, JsonOption, MaxDropOption, ModelOption, SeedOption

app = typer.Typer()


@app.command()
def forget(
    name: Annotated[str, typer.Argument(help="The name of a class.")],
    model: ModelOption = DEFAULT_MODEL,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Remove a class and erase the undo history. This cannot be undone."""
    from cil.learner.steps.learner import Learner
    from cil.tools.learn.step_table import print_step

    print_step(Learner(model, device=device, progress=True).forget(name, seed=seed), as_json=as_json)


@app.command()
def merge(
    other: Annotated[Path, typer.Argument(metavar="OTHER_MODEL", help="A model folder. It is only read.")],
    model: ModelOption = DEFAULT_MODEL,
    max_drop: MaxDropOption = None,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Take in what another model has learned, without any images."""
    from cil.learner.steps.learner import Learner
    from cil.tools.learn.step_table import print_step

    print_step(Learner(model, device=device, progress=True).merge(other, seed=seed, max_drop=max_drop), as_json=as_json)


@app.command()
def adjust(
    name: Annotated[str, typer.Argument(help="The name of a class.")],
    sensitivity: Annotated[
        int | None, typer.Option(metavar="-5..5", help="Each notch doubles the class's odds. It starts at 0.")
    ] = None,
    countable: Annotated[
        bool | None, typer.Option("--countable/--not-countable", help="Whether it has objects, which road has not.")
    ] = None,
    model: ModelOption = DEFAULT_MODEL,
    as_json: JsonOption = False,
) -> None:
    """Change how readily a class is found, or whether it is counted, as a step that can be undone."""
    from cil.learner.steps.learner import Learner
    from cil.tools.learn.step_table import print_step

    learner = Learner(model, device="cpu")
    if sensitivity is not None and countable is None:
        print_step(learner.set_sensitivity(name, sensitivity), as_json=as_json)
    elif countable is not None and sensitivity is None:
        print_step(learner.set_countable(name, countable), as_json=as_json)
    else:
        raise CilError("Give one change: --sensitivity N, --countable or --not-countable.")
