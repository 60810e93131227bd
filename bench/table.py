"""Prints results as Markdown tables, a row at a time."""

from collections.abc import Sequence


class Table:
    def __init__(self, title: str, columns: Sequence[str], first_width: int = 36):
        self._widths = [first_width, *(max(len(column), 8) for column in columns[1:])]
        print(f"\n{title}\n")
        self.add(*columns)
        self.add(*("-" * width for width in self._widths))

    def add(self, label: str, *cells: str) -> None:
        first, *widths = self._widths
        padded = (cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        print(f"| {' | '.join([label.ljust(first), *padded])} |", flush=True)


def against(ratio: float, target: float) -> str:
    """A ratio, marked if it is over its target."""
    return f"{ratio:.3f}{'' if ratio <= target else ' MISSED'}"
