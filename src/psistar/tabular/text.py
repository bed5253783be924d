"""Figures and tables for summaries."""

from collections.abc import Sequence


def figure(value: float) -> str:
    return f"{value + 0.0:.4f}" if value == 0 or 0.01 <= abs(value) < 1e6 else f"{value:.3e}"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = (
        "  ".join([name.ljust(first), *map(str.rjust, cells, others, strict=True)]) for name, *cells in rows
    )
    return "\n".join(map(str.rstrip, lines))
