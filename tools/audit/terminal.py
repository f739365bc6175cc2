"""An audit as text. It begins with the answer, and ends with it too, since the end is what stays on the screen."""

from cil.tools.audit import sections, verdict
from cil.tools.audit.report import Audit
from cil.tools.audit.wording import GLOSSARY, LIMITS
from cil.tools.console import output, print_table


def print_audit(audit: Audit) -> None:
    _print_unbroken(audit.answer, style="bold")
    output.print(verdict.grounds(audit), end="\n\n")
    for name, value in verdict.record(audit).items():
        _print_unbroken(f"{name}: {value}")
    for section in (*sections.overview(audit), *sections.appendix(audit)):
        _print_section(section)
    _print_heading("Words")
    for word, meaning in GLOSSARY.items():
        output.print(f"{word}: {meaning}")
    _print_heading("What this audit does not prove")
    for limit in LIMITS:
        output.print(f"- {limit}")
    _print_heading("Result")
    for note in audit.notes:
        _print_unbroken(f"Note: {note}")
    for finding in verdict.findings(audit):
        _print_unbroken("\n  ".join([f"{finding.heading}:", *finding.details]))
    _print_unbroken(audit.answer, style="bold")
    _print_unbroken(verdict.verdict(audit), style="green" if audit.ok else "red")


def _print_section(section: sections.Section) -> None:
    _print_heading(section.title)
    output.print(section.introduction)
    rows = [*section.rows, *filter(None, [section.total])]
    print_table(section.columns, ([_cell(cell) for cell in row] for row in rows))
    for row in rows:
        if isinstance(term := row[0], sections.Term):
            output.print(f"{term.name}: {term.meaning}")


def _cell(cell: object) -> object:
    return cell.name if isinstance(cell, sections.Term) else "" if cell is None else cell


def _print_heading(title: str) -> None:
    output.print(f"\n{title}", style="bold")


def _print_unbroken(text: str, style: str | None = None) -> None:
    """So that a path can be copied, and a sentence searched for."""
    output.print(text, style=style, soft_wrap=True)
