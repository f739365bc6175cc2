"""An audit as one HTML file that loads nothing and runs nothing."""

from collections.abc import Iterable, Mapping
from html import escape
from importlib.resources import files
from pathlib import Path

from cil.runtime.errors import CilError
from cil.runtime.files import write_atomically
from cil.tools.audit import sections, verdict
from cil.tools.audit.report import Audit
from cil.tools.audit.sections import Row, Section, Term
from cil.tools.audit.wording import GLOSSARY, LIMITS

_DOCTYPE = "<!doctype html>"
_ANSWER_TONES = {False: "good", True: "bad", None: "doubt"}
_CHECK_TONES = {"Passed": "good", "Failed": "bad", "Uncertain": "doubt", "Not checked": "open"}


def check_destination(out: Path, audited: Path) -> None:
    if out.resolve().is_relative_to(audited.resolve()):
        raise CilError(f"--html {out} would change {audited}, which is being audited. Give --html another place.")
    if out.exists() and not (out.is_file() and _is_page_or_empty(out)):
        raise CilError(f"{out} exists and is not an HTML page, so it is left alone. Give --html a new file's name.")


def _is_page_or_empty(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_DOCTYPE)).lower() in (b"", _DOCTYPE.encode())


def write_page(audit: Audit, out: Path) -> None:
    write_atomically(out, render_page(audit).encode())


def render_page(audit: Audit) -> str:
    appendix = [_section(section, "h3") for section in sections.appendix(audit)]
    body = [
        _header(audit),
        _definitions("record", verdict.record(audit)),
        _findings(audit),
        _checks(audit),
        *(_section(section, "h2") for section in sections.overview(audit)),
        f"<h2>What this audit does not prove</h2>{_list(LIMITS)}",
        f"<h2>Words used in this report</h2>{_definitions('words', GLOSSARY)}",
        '<h2 class="appendix">Appendix for engineers</h2>' if appendix else "",
        *appendix,
    ]
    style = files("cil.tools.audit").joinpath("page.css").read_text("utf-8")
    return (
        f'{_DOCTYPE}\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>Storage audit of {escape(audit.full_path)}</title><style>\n{style}</style></head>\n<body><main>\n"
        + "\n".join(body)
        + "\n</main></body></html>\n"
    )


def _header(audit: Audit) -> str:
    return (
        f'<header class="{_ANSWER_TONES[audit.holds_images]}"><h1>{escape(audit.answer)}</h1>'
        f"<p>{escape(verdict.grounds(audit))}</p>"
        f'<p class="verdict {"good" if audit.ok else "bad"}">{verdict.verdict(audit)}</p>'
        '<p class="name">Storage audit</p></header>'
    )


def _findings(audit: Audit) -> str:
    def block(tone: str, heading: str, details: Iterable[str]) -> str:
        return f'<div class="finding {tone}"><h3>{escape(heading)}</h3>{_list(details)}</div>'

    problems = "".join(block("bad", finding.heading, finding.details) for finding in verdict.findings(audit))
    notes = block("doubt", "Worth knowing", audit.notes) if audit.notes else ""
    return f"<h2>Problems</h2>{problems}{notes}" if problems else notes


def _checks(audit: Audit) -> str:
    items = (
        f'<li><b class="{_CHECK_TONES[outcome]}">{outcome}</b> <span>{escape(claim)}.</span></li>'
        for claim, outcome in verdict.checks(audit)
    )
    return f'<h2>What was checked</h2><ul class="checks">{"".join(items)}</ul>'


def _section(section: Section, heading: str) -> str:
    return (
        f"<section><{heading}>{escape(section.title)}</{heading}><p>{escape(section.introduction)}</p>"
        f"{section.plot.html() if section.plot else ''}{_table(section)}</section>"
    )


def _list(items: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"


def _definitions(kind: str, meanings: Mapping[str, str]) -> str:
    items = (f"<dt>{escape(name)}</dt><dd>{escape(meaning)}</dd>" for name, meaning in meanings.items())
    return f'<dl class="{kind}">{"".join(items)}</dl>'


def _table(section: Section) -> str:
    by_column = zip(*section.rows, strict=True)
    kinds = ["number" if any(isinstance(cell, int | float) for cell in cells) else "text" for cells in by_column]
    columns = list(zip(map(escape, section.columns), kinds, strict=True))

    def line(row: Row, kind_of_row: str) -> str:
        values = (
            f'<td class="{kind}" data-column="{name}">{_cell(cell)}</td>'
            for (name, kind), cell in zip(columns[1:], row[1:], strict=True)
        )
        return f'<tr class="{kind_of_row}"><th scope="row">{_cell(row[0])}</th>{"".join(values)}</tr>'

    head = "".join(f'<th scope="col" class="{kind}">{name}</th>' for name, kind in columns)
    # The total is no <tfoot>, which would be printed on every page of a long table.
    rows = "".join(line(row, "item") for row in section.rows) + (line(section.total, "total") if section.total else "")
    return f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"


def _cell(cell: object) -> str:
    if isinstance(cell, Term):
        return f"{escape(cell.name)} <small>{escape(cell.meaning)}</small>"
    if isinstance(cell, int | float):
        return f"{cell:,.1f}" if isinstance(cell, float) else f"{cell:,}"
    return escape(str(cell or ""))
