"""`cil log`, `cil undo`, `cil redo` and `cil rename`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cil.tools.console import DEFAULT_MODEL, JsonOption, ModelOption, output, print_json, print_table

if TYPE_CHECKING:
    from cil.runtime.model.folder import Snapshot

app = typer.Typer()


@app.command()
def log(model: ModelOption = DEFAULT_MODEL, as_json: JsonOption = False) -> None:
    """List the model's steps with their dates and comments, and say what undo and redo would do."""
    from cil.runtime.model import history
    from cil.runtime.model.changes import describe_step
    from cil.runtime.model.folder import ModelFolder

    folder = ModelFolder(model)
    choices = history.choices(folder)
    current = folder.current() if any(choices) else folder.load()
    keys = ("step", "date", "change", "images", "comment")
    rows = [
        (number, step.date, describe_step(snapshot.manifest, step), step.images, step.comment)
        for snapshot in filter(None, [current])
        for number, step in enumerate(snapshot.manifest.steps, start=1)
    ]
    if as_json:
        steps = [dict(zip(keys, row, strict=True)) for row in rows]
        print_json({"model_hash": current.hash if current else None, "steps": steps, **choices._asdict()})
        return
    if current:
        print_table([key.capitalize() for key in keys], rows)
    output.print(f"Model hash: {current.hash}" if current else "The model is empty.", soft_wrap=True)
    for command, verb, change in (("undo", "takes back", choices.undo), ("redo", "brings back", choices.redo)):
        if change:
            output.print(f"cil {command} {verb} {change}.", soft_wrap=True)


@app.command()
def undo(model: ModelOption = DEFAULT_MODEL, as_json: JsonOption = False) -> None:
    """Take back the last change. cil redo brings it back, until the model next changes."""
    _move(model, "undo", "Undone", as_json=as_json)


@app.command()
def redo(model: ModelOption = DEFAULT_MODEL, as_json: JsonOption = False) -> None:
    """Bring back the change that was undone last."""
    _move(model, "redo", "Redone", as_json=as_json)


def _move(model: Path, direction: Literal["undo", "redo"], done: str, *, as_json: bool) -> None:
    from cil.runtime.model import history
    from cil.runtime.model.folder import ModelFolder

    step, change = history.move(ModelFolder(model), direction)
    if step:
        print_change(step, f"{done}: {change}.", changed=True, as_json=as_json, change=change)
    elif as_json:
        print_json({"changed": True, "step": 0, "classes": [], "store_bytes": 0, "model_hash": None, "change": change})
    else:
        output.print(f"{done}: {change}. {model} is empty now. cil log says how to go back.", soft_wrap=True)


@app.command()
def rename(
    old: Annotated[str, typer.Argument(help="The name of a class.")],
    new: Annotated[str, typer.Argument(help="Its new name.")],
    comment: Annotated[str, typer.Option(metavar="TEXT", help="Why, for cil log.")] = "",
    model: ModelOption = DEFAULT_MODEL,
    as_json: JsonOption = False,
) -> None:
    """Change the name of a class. Its mask value stays."""
    from cil.runtime.model import history
    from cil.runtime.model.folder import ModelFolder

    folder = ModelFolder(model)
    before = folder.load().hash
    after = history.rename(folder, old, new, comment=comment)
    changed = after.hash != before
    print_change(after, "Renamed." if changed else "The class has that name already.", changed=changed, as_json=as_json)


def print_change(model: "Snapshot", headline: str, *, changed: bool, as_json: bool, **details: object) -> None:
    """The JSON keys mean what they mean in the report of `cil learn`."""
    step, names = len(model.manifest.steps), [record.name for record in model.manifest.classes]
    if as_json:
        state = {"step": step, "classes": names, "store_bytes": len(model.data), "model_hash": model.hash}
        print_json({"changed": changed, **state, **details})
    else:
        output.print(
            f"{headline} {model.folder.path} is at step {step}: {', '.join(names) or 'no class'}", soft_wrap=True
        )
