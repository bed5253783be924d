"""Matplotlib figures as pictures for the page.

Titles and legends are written in HTML around them, so a user's text never reaches matplotlib.
"""

import base64
import colorsys
import io
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

MUTED, RULE = "#66707f", "#e4e7ec"
EXPERT, LEARNER = "#d9730d", "#2563c9"
GROUP_COLOURS = (LEARNER, "#c2317e", "#0f8f7d", "#7a4fd0", "#8a6116", "#2aa3d6", "#d03b32", "#596579")

STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "psistar",
    "font.size": 9,
    "xtick.major.pad": 5,
    "ytick.major.pad": 6,
    "font.sans-serif": ["Inter", "Helvetica Neue", "Segoe UI", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.edgecolor": "#c5cad3",
    "axes.axisbelow": True,
    "grid.color": RULE,
    "lines.solid_capstyle": "round",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), MUTED),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.spines.left"), False),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size", "xtick.minor.size", "ytick.minor.size"), 0),
}


class Picture(NamedTuple):
    title: str
    source: str
    """A data URL."""
    caption: str = ""


def new_axes(width: float, height: float, left: float, bottom: float) -> Axes:
    """All in inches. Fixed margins line the pictures up, and are much faster than fitted ones."""
    figure, edge = Figure((width, height)), 0.1
    axes = figure.add_axes(
        (left / width, bottom / height, 1 - (left + 2 * edge) / width, 1 - (bottom + edge) / height)
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5 if width > 3 else 4, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(_tick)
    return axes


def as_source(axes: Axes) -> str:
    drawn = io.BytesIO()
    blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    axes.figure.savefig(drawn, format="svg", dpi=160, metadata=blank, transparent=True)  # type: ignore[union-attr]
    return data_url("image/svg+xml", drawn.getvalue())


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def group_colour(index: int) -> str:
    if index < len(GROUP_COLOURS):
        return GROUP_COLOURS[index]
    return to_hex(colorsys.hls_to_rgb(0.382 * index % 1, 0.3 + 0.15 * (index % 3), 0.6))


def _tick(value: float, position: float) -> str:
    unit, suffix = next(((u, s) for u, s in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if abs(value) >= u), (1, ""))
    return f"{value / unit:.8g}{suffix}".replace("-", "−")
