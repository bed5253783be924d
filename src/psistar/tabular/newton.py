"""Minimising a smooth loss over the weights: by Newton's method, or by L-BFGS where they are many."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from psistar.tabular.chain import EndlessError
from psistar.tabular.objectives import Likelihood, Objective, moved

LOSS_NOISE = 1e-10
REFIT_TOLERANCE, REFIT_STEPS = 1e-8, 50


def maximised(point: Likelihood, max_steps: int = REFIT_STEPS) -> tuple[Likelihood, bool]:
    """The likelihood's maximum from a good start, and whether it was reached."""
    steps = itertools.count()
    last = newton(point, lambda each: each.error <= REFIT_TOLERANCE or next(steps) >= max_steps)
    assert isinstance(last, Likelihood)
    return last, last.error <= REFIT_TOLERANCE


def newton(point: Objective, done: Callable[[Objective], bool]) -> Objective:
    """Newton steps within a trust region, until `done` holds or no step helps. `done` must cap the steps.

    Lengths are measured in weights times their features' magnitudes.
    """
    scale, radius = point.agent.features.magnitudes, 4.0
    while not done(point):
        curvatures, axes = np.linalg.eigh(point.curvature / np.outer(scale, scale))
        curvatures, slopes = abs(curvatures), axes.T @ (point.gradient / scale)
        # Along an axis that changes nothing, the slope is rounding error.
        slopes[(curvatures < 1e-14 * curvatures.max()) & (abs(slopes) < 1e-11)] = 0
        for _ in range(30):
            step = _step_within(radius, slopes, curvatures)
            promised = -(slopes @ step + curvatures @ step**2 / 2)
            try:
                trial = moved(point, point.agent.weights + axes @ step / scale)
                gained = point.loss - trial.loss + LOSS_NOISE * abs(point.loss)
            except EndlessError:
                gained = -np.inf
            if gained > 0.75 * promised:
                radius = max(radius, 2.5 * float(np.linalg.norm(step)))
            elif not gained > 0.25 * promised:
                radius = float(np.linalg.norm(step)) / 4
            if gained > 0.1 * promised > 0:
                point = trial
                break
        else:
            break
    return point


def _step_within(radius: float, slopes: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """The least damped Newton step that is no longer than `radius`."""
    if not (radius > 0 and slopes.any()):
        return np.zeros_like(slopes)
    dampings = np.linalg.norm(slopes) / radius * 2.0 ** np.arange(-40, 1, 0.5)
    steps = -slopes / (curvatures + dampings[:, None])
    return steps[np.argmax(np.linalg.norm(steps, axis=1) <= radius)]


def lbfgs(point: Objective, done: Callable[[Objective], bool]) -> Objective:
    """As `newton`, from gradients alone."""
    scale, latest = point.agent.features.magnitudes, point

    def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal latest
        try:
            latest = moved(latest, scaled / scale)
        except EndlessError:
            return point.loss + 1 + abs(point.loss), np.zeros_like(scaled)
        return latest.loss, latest.gradient / scale

    def accept(intermediate_result: Any) -> None:
        nonlocal point
        point = latest
        if done(point):
            raise StopIteration

    if not done(point):
        limits: Any = {"ftol": 0, "gtol": 0, "maxcor": 30, "maxiter": 10**6, "maxfun": 10**6}
        start = point.agent.weights * scale
        optimize.minimize(
            loss_and_gradient, start, jac=True, method="L-BFGS-B", callback=accept, options=limits
        )
    return point
