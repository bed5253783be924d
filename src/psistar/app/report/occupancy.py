"""Where the expert spends its time, beside where the saved policy does."""

import io
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.ticker import MaxNLocator
from PIL import Image
from scipy.ndimage import gaussian_filter

from psistar.app.report.formatting import counted, without_folders
from psistar.app.report.plots import EXPERT, LEARNER, Picture, as_source, data_url, new_axes
from psistar.app.report.runs import Record
from psistar.app.runs.folder import read_policy
from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.policies.serialization import scales_of
from psistar.demos import Demos, leaves
from psistar.errors import InputError

MAX_ROWS, MAX_VALUES = 4000, 5_000_000
"""Each side is drawn from a sample of its rows, within both limits."""
MAX_DOTS = 400
MAX_COLUMNS = 6
MAX_BARS = 100
SIDES = (("Expert", EXPERT), ("Learner", LEARNER))


class Column(NamedTuple):
    name: str
    sides: list[np.ndarray]
    """The expert's values, then the learner's if it was played."""
    discrete: bool

    @property
    def difference(self) -> float:
        """The Kolmogorov-Smirnov statistic: the widest gap between the two cumulative distributions."""
        everywhere = np.concatenate(self.sides)
        shares = [np.searchsorted(np.sort(side), everywhere, "right") / len(side) for side in self.sides]
        return float(np.abs(shares[0] - shares[-1]).max())


@dataclass
class Occupancy:
    caption: str
    maps: list[Picture] = field(default_factory=list)
    images: list[Picture] = field(default_factory=list)
    columns: list[Picture] = field(default_factory=list)
    column_count: int = 0


def occupancy(run: Record) -> Occupancy:
    try:
        return _occupancy(run)
    except InputError as error:  # a file that is damaged or too large need not cost the rest of the page
        return Occupancy(f"It cannot be drawn: {without_folders(str(error))}")


def _occupancy(run: Record) -> Occupancy:
    if run.demos is None:
        why = (
            "The demonstrations are missing from the run's folder"
            if run.imitates
            else "This run had no expert"
        )
        return Occupancy(f"{why}, so there is nothing to compare with.")
    if not run.folder.policy.exists():
        return Occupancy("The run has no policy yet.")
    # Not the whole policy, whose network may be the user's own code.
    normalizer, scaler = scales_of(read_policy(run.folder.policy))
    records = [demos for demos in (run.demos, run.played) if demos is not None]
    samples = [_sample(demos, len(normalizer.mean)) for demos in records]

    columns = [
        column
        for leaf in normalizer.specs
        if leaf.kind != "image"
        for column in _columns(leaf, [sample[leaf.path] for sample, _ in samples], run.demos.columns)
    ]
    images = [leaf for leaf in normalizer.specs if leaf.kind == "image"]
    if images or len(columns) > 2:
        plane, share = principal_plane([normalizer(sample) for sample, _ in samples])
        caption = f"The standardised states on their two principal axes ({share:.0%} of the variance)"
        sources = _maps(plane)
    elif len(columns) == 2:
        across, up = columns
        caption = f"The states, with {across.name} across and {up.name} up"
        plane = [np.column_stack(pair) for pair in zip(across.sides, up.sides, strict=True)]
        sources = _maps(plane, in_own_units=True)
    else:
        caption = f"The share of time spent at each value of {columns[0].name}"
        sources = [_histogram(columns[0], only=side) for side in range(len(samples))]
    caption += ", on one scale." if run.played else ". The policy was never played."
    maps = [
        Picture(name, source, _extent(demos))
        for (name, _), source, demos in zip(SIDES, sources, records, strict=False)
    ]

    if run.demos.actions is not None:
        columns += _columns(scaler.spec, [actions for _, actions in samples], run.demos.action_columns)
    shown = sorted(columns, key=lambda column: -column.difference)[:MAX_COLUMNS]
    averages = [
        Picture(f"{name}'s average {leaf.path}", _average_image(leaf, sample[leaf.path]))
        for leaf in images
        for (name, _), (sample, _) in zip(SIDES, samples, strict=False)
    ]
    return Occupancy(caption, maps, averages, [Picture(c.name, _histogram(c)) for c in shown], len(columns))


def principal_plane(sides: list[np.ndarray]) -> tuple[list[np.ndarray], float]:
    """Each side on the two axes of greatest variance, to which both count equally, and their share of it."""
    centre = np.mean([side.mean(axis=0) for side in sides], axis=0)
    pooled = np.concatenate([(side - centre) / math.sqrt(len(side)) for side in sides])
    # Subspace iteration: an image has too many columns for a whole decomposition.
    basis = np.random.default_rng(0).standard_normal((pooled.shape[1], 12), np.float32)
    for _ in range(6):
        basis = np.linalg.qr(pooled.T @ (pooled @ basis)).Q
    _, spread, rotation = np.linalg.svd(pooled @ basis, full_matrices=False)
    axes = np.pad(basis @ rotation[:2].T, ((0, 0), (0, 2 - len(rotation[:2]))))
    total = float((pooled**2).sum())
    share = float((spread[:2] ** 2).sum()) / total if total else 1.0
    return [(side - centre) @ axes for side in sides], share


def _sample(demos: Demos, width: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    rows = _some_rows(len(demos), min(MAX_ROWS, max(50, MAX_VALUES // width)))
    actions = np.zeros(0) if demos.actions is None else demos.actions[rows]
    return {path: leaf[rows] for path, leaf in leaves(demos.observations).items()}, actions


def _some_rows(total: int, most: int) -> np.ndarray:
    """At random, since an even spacing could fall in step with a gait."""
    return np.random.default_rng(0).choice(total, min(total, most), replace=False)


def column_names(leaf: ArraySpec, given: tuple[str, ...]) -> tuple[str, ...]:
    """The file's own, if they are for this leaf."""
    if len(given) == (count := math.prod(leaf.shape)):
        return given
    return tuple(leaf.path + (str(list(index)) if count > 1 else "") for index in np.ndindex(leaf.shape))


def _columns(leaf: ArraySpec, sides: list[np.ndarray], given: tuple[str, ...]) -> list[Column]:
    names = column_names(leaf, given)
    tables = [side.reshape(-1, len(names)).astype(float) for side in sides]
    return [
        Column(name, [table[:, i] for table in tables], leaf.kind == "choice") for i, name in enumerate(names)
    ]


def _extent(demos: Demos) -> str:
    steps = counted(len(demos), "step")
    return f"{steps} of {counted(len(demos.episodes), 'episode')}" if demos.episodes else steps


def _span(sides: list[np.ndarray], margin: float) -> tuple[float, float]:
    low, high = float(min(side.min() for side in sides)), float(max(side.max() for side in sides))
    room = margin * (high - low) if high - low > 1e-6 * abs(high) else 0.5 * (abs(high) or 1.0)
    return low - room, high + room


def _maps(sides: list[np.ndarray], in_own_units: bool = False) -> list[str]:
    """Smoothed densities, with one set of contours for all sides, under a sample of the points."""
    spans = [_span([side[:, axis] for side in sides], 0.14) for axis in (0, 1)]
    counts = [np.histogramdd(side, bins=64, range=spans)[0] / len(side) for side in sides]
    heights = [np.sqrt(gaussian_filter(each, 2.2)).T for each in counts]
    levels = np.linspace(0.1, 1.001, 8) * np.max(heights)
    sources = []
    for (_, colour), points, height in zip(SIDES, sides, heights, strict=False):
        axes = new_axes(3.0, 2.7, *((0.5, 0.3) if in_own_units else (0.2, 0.1)))
        shades = LinearSegmentedColormap.from_list("", [to_rgba(colour, 0.07), to_rgba(colour, 0.75)])
        axes.contourf(height, levels, cmap=shades, extent=(*spans[0], *spans[1]), origin="lower")
        dots = points[_some_rows(len(points), MAX_DOTS)]
        axes.plot(*dots.T, "o", color=colour, markersize=1.7, markeredgewidth=0, alpha=0.8)
        axes.set(xlim=spans[0], ylim=spans[1])
        axes.spines[:].set_visible(False)
        axes.tick_params(labelleft=in_own_units, labelbottom=in_own_units)
        axes.grid()
        sources.append(as_source(axes))
    return sources


def _histogram(column: Column, only: int | None = None) -> str:
    """Both sides in one small picture, or `only` one side in a large one."""
    axes = new_axes(2.2, 1.15, 0.2, 0.25) if only is None else new_axes(3.0, 2.0, 0.2, 0.25)
    values = np.concatenate(column.sides)
    bars = column.discrete and np.ptp(values) < MAX_BARS
    if bars:
        edges = np.arange(values.min() - 0.5, values.max() + 1)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    else:
        edges = np.linspace(*_span(column.sides, 0.0), 21)
    shares = [np.histogram(side, edges)[0] / len(side) for side in column.sides]
    shown = range(len(shares)) if only is None else [only]
    for place, side in enumerate(shown):
        colour, width = SIDES[side][1], 0.7 / len(shown)
        if bars:
            axes.bar(
                edges[:-1] + 0.15 + place * width, shares[side], width, align="edge", color=colour, alpha=0.7
            )
        else:
            axes.stairs(shares[side], edges, fill=True, color=colour, alpha=0.2)
            axes.stairs(shares[side], edges, color=colour, linewidth=1.2)
    axes.set(ylim=(0, 1.05 * np.max(shares)), yticks=[])
    return as_source(axes)


def _average_image(leaf: ArraySpec, images: np.ndarray) -> str:
    average = leaf.flatten(images).mean(axis=0).reshape(leaf.layout)
    pixels = average if leaf.layout[2] == 3 else average.mean(axis=2)
    encoded = io.BytesIO()
    Image.fromarray(pixels.round().astype(np.uint8)).save(encoded, "PNG")
    return data_url("image/png", encoded.getvalue())
