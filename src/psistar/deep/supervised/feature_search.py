"""Finding a planner's inputs and anchors in the demonstrations, never by a column's name or place."""

import math

import numpy as np

from psistar.deep.data.problem import Problem
from psistar.deep.policies.features import Columns, Features
from psistar.deep.policies.recipe import Recipe
from psistar.demos.columns import spread_rows
from psistar.demos.goal_terms import course
from psistar.demos.suspicions import closest_columns

ALIGNED, CORRELATED = 0.4, 0.8
"""How much of its columns' spread a relation may keep: between episodes at some moment, or throughout."""
MAX_RELATIONS, MAX_COLUMNS, SAMPLED_ROWS, SAMPLED_EPISODES = 48, 200, 2000, 32
AIMED_TERMS = 8
PERIODS = (2 * math.pi, 360.0)
TARGET = 0.5
"""An action that stays within this share of its standard deviation of a column is a target for it."""


def find_features(problem: Problem, states: np.ndarray, first: np.ndarray, recipe: Recipe) -> Features:
    """`states` (N, columns) are normalised, and `first` marks the rows that follow no other."""
    mean, scale = problem.normalizer.mean, problem.normalizer.scale
    raw, following = states * scale + mean, np.flatnonzero(~first)
    moves = states[following] - states[following - 1]
    sample = following[spread_rows(len(following), SAMPLED_ROWS)]
    used, periods = np.ptp(states, axis=0) > 0, _periods(raw, moves * scale)
    used &= ~_lagging(raw[sample - 1], raw[sample], raw.std(axis=0))
    used |= not used.any()  # a network needs an input
    angles, columns = np.flatnonzero(used & (periods > 0)), np.flatnonzero(used & (periods == 0))
    radians = 2 * math.pi / periods[angles]
    typical = np.sqrt((moves[:, columns] ** 2).mean(axis=0)) if len(moves) else np.zeros(len(columns))
    real = np.concatenate([np.full(spec.width, spec.kind == "real") for spec in problem.normalizer.specs])
    plus, minus = _related(problem, raw, columns[real[columns] & recipe.relations][:MAX_COLUMNS])
    differences = raw[:, plus] - raw[:, minus]
    std = differences.std(axis=0)
    return Features(
        Columns.of(columns, 1 / np.where(typical > 0, typical, np.inf)),
        Columns.of(plus, scale[plus] / std, (mean[plus] - mean[minus]) / std),
        Columns.of(minus, scale[minus] / std),
        np.median(differences / std, axis=0).astype(np.float32),
        Columns.of(angles, scale[angles] * radians, mean[angles] * radians),
        _goal_columns(problem) if recipe.hindsight else (Columns.of(), Columns.of()),
    )


def can_aim(problem: Problem) -> bool:
    """Whether there is one goal to aim for, whose columns are those of the states."""
    goal, real = problem.goal, [spec.path for spec in problem.normalizer.specs if spec.kind == "real"]
    return bool(goal and len(goal.ends) == 1 and list(goal.widths) == real)


def _goal_columns(problem: Problem) -> tuple[Columns, Columns]:
    assert problem.goal
    plus, minus, centre, tolerance, _ = map(np.array, zip(*problem.goal.ends[0][:AIMED_TERMS], strict=True))
    mean, scale = (np.r_[each, 0] for each in (problem.normalizer.mean, problem.normalizer.scale))
    return (
        Columns.of(plus, scale[plus] / tolerance, (mean[plus] - mean[minus] - centre) / tolerance),
        Columns.of(minus.clip(0), scale[minus] / tolerance),
    )


def _periods(raw: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """A column wraps if it fills its range, and either creeps or jumps across all of it. The others get 0."""
    spans, periods = np.ptp(raw, axis=0), np.zeros(raw.shape[1])
    jumps, leaps = ((abs(moves) > share * spans).sum(axis=0) for share in (0.75, 0.25))
    for column in np.flatnonzero((jumps > 1) & (jumps == leaps)):
        if np.histogram(raw[:, column], 8)[0].all():
            usual = [period for period in PERIODS if 0.9 * period < spans[column] < 1.001 * period]
            periods[column] = usual[0] if usual else spans[column] + np.median(abs(moves[:, column]))
    return periods


def _lagging(before: np.ndarray, after: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Columns that only repeat another a step later. Beside it, they would give the last action away."""
    if not len(before):
        return np.zeros(len(std), bool)
    sources, _ = closest_columns(after[:200], before[:200])
    copied = abs(after - before[:, sources]).max(axis=0) <= 1e-3 * std
    return copied & (abs(after - before).max(axis=0) > 1e-3 * std)


def _related(problem: Problem, raw: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of columns whose difference varies much less than they do, the tightest first."""
    i, j = np.triu_indices(len(columns), 1)
    x = raw[spread_rows(len(raw), SAMPLED_ROWS)][:, columns].astype(float)
    covariance = (centred := x - x.mean(axis=0)).T @ centred / len(x)
    std = np.sqrt(np.diag(covariance))
    kept = np.sqrt(np.maximum(1 - 2 * covariance[i, j] / (std[i] ** 2 + std[j] ** 2 + 1e-30), 0))
    distinct, best = kept > 1e-3, np.full(len(columns), np.inf)
    for side in (i, j):
        np.minimum.at(best, side[distinct], kept[distinct])
    looseness = np.where((kept < CORRELATED) & (kept == best[i]) & (kept == best[j]), kept, np.inf)
    if (episodes := problem.demos and problem.demos.episodes) and len(episodes) > 2:
        some = spread_rows(len(episodes), SAMPLED_EPISODES)
        bounds = zip(episodes.first_rows[some], episodes.last_rows[some] + 1, strict=True)
        courses = np.array([course(raw[start:stop])[:, columns] for start, stop in bounds])
        own = _spread(courses)
        least = np.minimum(own[:, i], own[:, j])
        varied = least > 0.05 * np.maximum(std[i], std[j])
        shares = _spread(courses[..., i] - courses[..., j]) / np.where(varied, least, np.nan)
        aligned = np.sort(shares, axis=0)[1]  # at two moments, since one may be chance
        looseness = np.fmin(looseness, np.where(distinct & (aligned < ALIGNED), aligned, np.inf))
    chosen = np.argsort(looseness, kind="stable")[: min(MAX_RELATIONS, np.isfinite(looseness).sum())]
    return columns[i[chosen]], columns[j[chosen]]


def _spread(courses: np.ndarray) -> np.ndarray:
    return abs(courses - np.median(courses, axis=0)).mean(axis=0)


def find_anchor(
    problem: Problem, states: np.ndarray, actions: np.ndarray, ahead: np.ndarray
) -> tuple[Columns, np.ndarray]:
    """What each encoded action is measured from, and in what unit. `ahead` are the rows of their chunks."""
    scaler, (mean, scale) = problem.actions, (problem.normalizer.mean, problem.normalizer.scale)
    if scaler.spec.kind == "choice":
        return Columns.of([0] * scaler.spec.width, 0), np.ones(scaler.spec.width, np.float32)
    rows, radius = spread_rows(len(states), SAMPLED_ROWS), (scaler.high - scaler.low) / 2
    wanted = (actions[rows] + 1) * radius + scaler.low
    nearest, errors = closest_columns(wanted, states[rows] * scale + mean)
    target, radius = errors < TARGET * wanted.std(axis=0), np.where(radius > 0, radius, 1)
    least, most = actions.min(axis=0), actions.max(axis=0)
    offset = np.where(target, (mean[nearest] - scaler.low) / radius - 1, (least + most) / 2)
    anchor = Columns.of(nearest, target * scale[nearest] / radius, offset)
    reach = (actions[ahead[rows]] - anchor(states[rows])[:, None]).std(axis=(0, 1))
    return anchor, (np.where(target, reach, (most - least) / 2) + 1e-6).astype(np.float32)
