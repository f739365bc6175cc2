"""`cil audit`."""

from pathlib import Path
from typing import Annotated

import typer

from cil.runtime.errors import CheckFailed, CilError
from cil.tools.console import DEFAULT_MODEL, JsonOption, ModelOption, print_json

app = typer.Typer()


@app.command()
def audit(
    file: Annotated[Path | None, typer.Argument(help="Instead of --model: a store, a pack or a model folder.")] = None,
    model: ModelOption = DEFAULT_MODEL,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report as a page.")] = None,
    max_bytes: Annotated[int | None, typer.Option(min=0, metavar="BYTES", help="Fail if the store is larger.")] = None,
    scan: Annotated[bool, typer.Option("--scan", help="Check cil's cache too.")] = False,
    clean: Annotated[bool, typer.Option("--clean", help="First remove what a killed command left behind.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Say whether a model stores any image, and account for every byte. Exits 1 if anything is amiss."""
    import msgspec

    from cil.tools import pages
    from cil.tools.audit import page, run, terminal

    target = (file or model).expanduser()
    if file and not target.exists():
        raise CilError(f"{file} does not exist. Name a store, a pack or a model folder.")
    if html:
        html = html.expanduser()
        if html.resolve().is_relative_to(target.resolve()):
            raise CilError(f"--html {html} would change {target}, which is being audited. Give --html another place.")
        pages.check_destination(html, page.TITLE)
    if clean:
        run.remove_leftovers(target)
    report = run.audit_path(target, max_bytes=max_bytes, scan=scan)
    if html:
        pages.write_page(html, page.render_page(report))
    if as_json:
        print_json(msgspec.to_builtins(report))
    else:
        terminal.print_audit(report)
    if not report.ok:
        raise typer.Exit(CheckFailed.exit_status)
