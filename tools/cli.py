"""The `cil` command."""

import gc
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from cil.runtime.errors import CilError, cannot_take_writes, remedy_for
from cil.runtime.version import __version__
from cil.tools.console import messages
from cil.tools.streams import guarded_streams

# The modules of tools/commands, as --help groups and orders them.
COMMANDS = {
    "Learn and use": "demo learn evaluate predict serve",
    "Change a model": "history editing",
    "Deploy": "transfer export",
    "Check": "audit doctor bench",
}


def _with_bare_switches(params: list[Any]) -> list[Any]:
    """Typer would show `--force <bool>`, as if it took a value."""
    for param in params:
        if getattr(param, "is_flag", False):
            param.metavar = ""
    return params


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


app = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, modules in COMMANDS.items():
    for module in modules.split():
        for command in import_module(f"cil.tools.commands.{module}").app.registered_commands:
            command.cls, command.rich_help_panel = _Command, panel
            app.registered_commands.append(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"cil {__version__}")
        raise typer.Exit


@app.callback()
def cil(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Teach a camera to inspect and count, without keeping any image."""


def _protect_bytecode() -> None:
    """Under a file size limit Python would cache half a module, and every later run would fail to import it."""
    if sys.platform != "win32":
        import resource

        sys.dont_write_bytecode |= resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY


def main() -> None:
    _protect_bytecode()
    with guarded_streams():
        try:
            app(prog_name="cil")
        except CilError as error:
            messages.print(f"error: {error}")
            sys.exit(error.exit_status)
        except MemoryError:
            messages.print("error: This machine ran out of memory. Stop other programs, or give cil less at a time.")
            sys.exit(CilError.exit_status)
        except OSError as error:
            if error.filename is None and not cannot_take_writes(error):
                raise
            messages.print(f"error: {error.filename or 'A write failed'}: {error.strerror}. {remedy_for(error)}")
            sys.exit(CilError.exit_status)
        finally:
            gc.freeze()  # collecting torch's objects on the way out takes half a second
