"""`cil undo` and `cil rename`."""

from typing import TYPE_CHECKING, Annotated

import typer

from cil.tools.console import DEFAULT_MODEL, JsonOption, ModelOption, output, print_json

if TYPE_CHECKING:
    from cil.runtime.model.folder import Snapshot

app = typer.Typer()


@app.command()
def undo(model: ModelOption = DEFAULT_MODEL, as_json: JsonOption = False) -> None:
    """Go back one step: restore the previous store, byte for byte."""
    from cil.runtime.model import history
    from cil.runtime.model.folder import ModelFolder

    print_change(history.undo(ModelFolder(model)), "Undone.", changed=True, as_json=as_json)


@app.command()
def rename(
    old: Annotated[str, typer.Argument(help="The name of a class.")],
    new: Annotated[str, typer.Argument(help="Its new name.")],
    model: ModelOption = DEFAULT_MODEL,
    as_json: JsonOption = False,
) -> None:
    """Change the name of a class. Its mask value stays."""
    from cil.runtime.model import history
    from cil.runtime.model.folder import ModelFolder

    folder = ModelFolder(model)
    before = folder.load().hash
    after = history.rename(folder, old, new)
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
