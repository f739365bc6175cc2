"""An audit as one HTML file that loads nothing and runs nothing."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from cil.runtime.errors import CilError
from cil.runtime.files import write_atomically
from cil.tools.audit import plots, views
from cil.tools.audit.report import Audit

MOST_BARS = 30
_DOCTYPE = "<!doctype html>"
_STYLE = """
:root { color-scheme: light dark; --ink: #1c2430; --soft: #5b6675; --rule: #d9dee5; --bar: #3b74c4; --paper: #fff }
@media (prefers-color-scheme: dark) { :root { --ink: #e6e9ee; --soft: #9aa5b4; --rule: #39414d; --paper: #161a20 } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 52rem;
  margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 } h2 { margin: 2.2rem 0 .6rem; font-size: 1.2rem }
p, li { overflow-wrap: anywhere } .soft, figcaption, th { color: var(--soft) }
.passed, .failed { padding: .7rem 1rem; border-radius: 6px; color: #fff; font-weight: 600 }
.passed { background: #1d7445 } .failed { background: #b3261e }
.wide { overflow-x: auto } table { border-collapse: collapse; width: 100% }
th, td { padding: .25rem .6rem; text-align: left; border-bottom: 1px solid var(--rule) }
.number { text-align: right; font-variant-numeric: tabular-nums }
figure { margin: 0 0 1rem } svg text { font-size: 12px; fill: var(--ink) }
svg rect { fill: var(--bar) } svg line { stroke: var(--rule) }
"""
_MEANING = (
    "A pass shows that each file is one that cil writes, with the bytes that it wrote, and that the store holds only "
    "the tensors listed here. It is no formal privacy guarantee: centres and heads are computed from images, and a "
    "centre with one image behind it is a feature of that image. Checksums are not signatures."
)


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
    figures = _figures(audit) if audit.model_hash else {}
    identity = f"{audit.path} · {audit.method} · store {audit.model_hash}" if audit.model_hash else audit.path
    body = [
        f'<h1>Storage audit</h1><p class="soft">{escape(identity)}</p>',
        f'<p class="{"passed" if audit.ok else "failed"}">{views.verdict(audit)}</p>',
        _list(views.remarks(audit)),
        *(f"<h2>{table.title}</h2>{figures.get(table.title, '')}{_table(table)}" for table in views.tables(audit)),
        f"<h2>What this shows</h2><p>{_MEANING}</p>",
    ]
    return (
        f'{_DOCTYPE}\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>Storage audit of {escape(audit.path)}</title><style>{_STYLE}</style></head>\n<body>\n"
        + "\n".join(body)
        + "\n</body></html>\n"
    )


def _figures(audit: Audit) -> dict[str, str]:
    """The plot that goes above each table, by the table's title."""
    ranked = sorted(audit.classes, key=lambda item: -item.bytes)
    parts = [(item.name, item.bytes) for item in ranked[:MOST_BARS]]
    rest = {
        f"({len(ranked) - MOST_BARS} more classes)": sum(item.bytes for item in ranked[MOST_BARS:]),
        "(background)": audit.background_bytes,
        "(shared)": audit.shared_bytes,
        "(header)": audit.header_bytes,
    }
    return {
        "By class": plots.bars("Bytes in the store", [*parts, *(item for item in rest.items() if item[1])]),
        "By step": plots.columns("Tensor bytes after each step", [step.tensor_bytes for step in audit.steps]),
        "Against keeping images": plots.bars("Bytes", list(views.compared_sizes(audit).items())),
    }


def _list(items: Iterable[str]) -> str:
    lines = "".join(f"<li>{escape(item)}</li>" for item in items)
    return f"<ul>{lines}</ul>" if lines else ""


def _table(table: views.Table) -> str:
    numeric = [any(isinstance(cell, int | float) for cell in column) for column in zip(*table.rows, strict=True)]

    def line(tag: str, cells: Iterable[object]) -> str:
        opening = [f'<{tag} class="number">' if right else f"<{tag}>" for right in numeric]
        texts = (f"{start}{escape(_text(cell))}</{tag}>" for start, cell in zip(opening, cells, strict=True))
        return f"<tr>{''.join(texts)}</tr>"

    rows = "".join(line("td", row) for row in table.rows)
    return f'<div class="wide"><table>{line("th", table.columns)}{rows}</table></div>'


def _text(cell: object) -> str:
    return f"{cell:,.1f}" if isinstance(cell, float) else f"{cell:,}" if isinstance(cell, int) else str(cell or "")
