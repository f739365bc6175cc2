"""`cil pack` and `cil install`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cil.runtime.errors import CilError
from cil.runtime.wording import some
from cil.tools.commands.history import print_change
from cil.tools.console import DEFAULT_MODEL, JsonOption, ModelOption, print_note

app = typer.Typer()

_HEADLINES = {
    "installed": "Installed.",
    "repaired": "Repaired: files of this step were missing or damaged, and the pack has replaced them.",
    "none": "Already installed.",
}


@app.command()
def pack(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file to write, by default stepN.cilpack.")
    ] = None,
    model: ModelOption = DEFAULT_MODEL,
    no_backbone: Annotated[
        bool, typer.Option("--no-backbone", help="Leave out the backbone, for a receiver that has it.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Do not ask before packing a prototype that has only one image behind it.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Write the model's current step as one file, for cil install on another device."""
    from cil.runtime.engines.engine import with_newest_step
    from cil.runtime.model.folder import ModelFolder, Snapshot
    from cil.runtime.model.pack import lone_prototypes, write_pack

    def write(step: Snapshot) -> tuple[Snapshot, Path, int]:
        if not yes and (names := lone_prototypes(step)):
            _ask_about(names)
        path = (out or Path(f"step{len(step.manifest.steps)}.cilpack")).expanduser()
        return step, path, write_pack(step, path, backbone=not no_backbone)

    step, path, size = with_newest_step(ModelFolder(model), write)
    print_change(step, f"Wrote {path} ({size:,} bytes).", changed=False, as_json=as_json, path=str(path), bytes=size)


def _ask_about(names: list[str]) -> None:
    """A script has nobody to ask, and may be the model's backup, which must not stop after a correction."""
    risk = (
        f"A prototype of {some(names)} has only one image behind it. It holds no pixels, but whoever gets "
        "the pack could work out something of that image."
    )
    if not (sys.stdin and sys.stdin.isatty()):
        print_note(risk)
    elif not typer.confirm(f"{risk} Pack it?", err=True):
        raise CilError("No pack was written. Answer y, or give --yes.")


@app.command()
def install(
    file: Annotated[Path, typer.Argument(help="A file that cil pack wrote.")],
    model: ModelOption = DEFAULT_MODEL,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a model that the pack does not continue, or a damaged one.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check a pack and make it the model. A running server picks it up."""
    from cil.runtime.model import pack
    from cil.runtime.model.folder import ModelFolder

    step, effect = pack.install(file.expanduser(), ModelFolder(model), force=force)
    print_change(step, _HEADLINES[effect], changed=effect != "none", as_json=as_json, repaired=effect == "repaired")
