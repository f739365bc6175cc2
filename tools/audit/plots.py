"""The report's plots, as inline SVG. Widths are percentages, so text keeps its size on a phone and on paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from cil.tools.audit.wording import size

_ROW, _BAR, _TEXT = 44, 14, 14  # pixels: from one bar to the next, a bar's thickness, a label's baseline
_THINNEST = 0.3  # percent, so that no bar vanishes
_HEIGHT, _TOP, _BOTTOM = 150, 22, 22
_WIDEST_COLUMN, _MOST_TICKS = 12, 10


@dataclass(frozen=True)
class Bar:
    name: str
    value: int
    label: str
    hollow: bool = False  # it shows something that is not there


@dataclass(frozen=True)
class Bars:
    """Labelled horizontal bars, on a linear scale from zero."""

    caption: str
    bars: Sequence[Bar]

    def html(self) -> str:
        most, parts = max([1, *(bar.value for bar in self.bars)]), []
        for index, bar in enumerate(self.bars):
            top, width = index * _ROW, max(100 * bar.value / most, _THINNEST)
            parts.append(
                f'<text y="{top + _TEXT}">{escape(bar.name)}</text>'
                f'<text class="amount" x="100%" y="{top + _TEXT}" text-anchor="end">{escape(bar.label)}</text>'
                f'<rect class="{"hollow" if bar.hollow else "filled"}" y="{top + _TEXT + 6}" width="{width:.2f}%" '
                f'height="{_BAR}" rx="2"/>'
            )
        return _figure(self.caption, len(self.bars) * _ROW, parts)


@dataclass(frozen=True)
class Columns:
    """A column for each step, numbered from 1."""

    caption: str
    sizes: Sequence[int]

    def html(self) -> str:
        most, base = max([1, *self.sizes]), _HEIGHT - _BOTTOM
        pitch, tick_every = min(100 / len(self.sizes), _WIDEST_COLUMN), (len(self.sizes) - 1) // _MOST_TICKS + 1
        parts = [f'<line x2="100%" y1="{level}" y2="{level}"/>' for level in (_TOP, base)]
        parts.append(f'<text class="amount" y="{_TOP - 6}">{size(most)}</text>')
        for index, value in enumerate(self.sizes):
            height = (base - _TOP) * value / most
            parts.append(
                f'<rect class="filled" x="{(index + 0.15) * pitch:.2f}%" y="{base - height:.1f}" '
                f'width="{0.7 * pitch:.2f}%" height="{height:.1f}">'
                f"<title>Step {index + 1}: {size(value)}</title></rect>"
            )
            if index % tick_every == 0:
                middle = (index + 0.5) * pitch
                parts.append(f'<text x="{middle:.2f}%" y="{base + 17}" text-anchor="middle">{index + 1}</text>')
        return _figure(self.caption, _HEIGHT, parts)


def _figure(caption: str, height: int, parts: Sequence[str]) -> str:
    return (
        f'<figure><svg width="100%" height="{height}" role="img" aria-label="{escape(caption)}">{"".join(parts)}</svg>'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
