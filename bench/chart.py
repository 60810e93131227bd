"""Collects the run's ratios to the peers, and draws them."""

from html import escape
from pathlib import Path

from table import against

_LEFT, _UNIT, _ROW = 380, 300, 24
_bars: list[tuple[str, float, float]] = []


def record(label: str, ratio: float, target: float) -> None:
    """`ratio` is our time or memory over the best peer's."""
    _bars.append((label, ratio, target))
    print(f"{label}: {against(ratio, target)} of the best peer's; the target is {target:.3f}")


def write(path: Path) -> None:
    bottom = _ROW * (len(_bars) + 1)
    width = _LEFT + _UNIT * max([1, *(ratio for _, ratio, _ in _bars)]) + 60

    def mark(ratio: float, top: int, end: int, colour: str) -> str:
        return f'<path d="M{_LEFT + _UNIT * ratio:.0f} {top}V{end}" stroke="{colour}"/>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + _ROW}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="16">Shorter is better. A black tick marks each target.</text>',
        f'<text x="{_LEFT + _UNIT}" y="16" text-anchor="middle">the best peer</text>',
        mark(1, _ROW, bottom, "gray"),
    ]
    for row, (label, ratio, target) in enumerate(_bars, 1):
        y, colour = row * _ROW, "#4c8dc9" if ratio <= target else "#e08a3c"
        parts += [
            f'<text x="{_LEFT - 8}" y="{y + 16}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{_LEFT}" y="{y + 4}" width="{_UNIT * ratio:.0f}" height="16"'
            f' fill="{colour}"/>',
            mark(target, y + 2, y + _ROW - 2, "black"),
        ]
    path.write_text("\n".join([*parts, "</svg>\n"]))
