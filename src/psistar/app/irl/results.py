"""A result as text and as files."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from psistar import tabular
from psistar.app.irl.problems import Problem
from psistar.app.spreadsheet import as_csv
from psistar.errors import InputError
from psistar.files import replacing

FILES = ("summary.txt", "weights.csv", "policy.csv", "history.csv", "result.npz", "result.png")


def check_destination(out: Path, overwrite: bool, inputs: Iterable[Path | None]) -> None:
    for path in filter(None, inputs):
        if path.name in FILES and path.resolve().parent == out.resolve():
            raise InputError(f"The results would replace {path}, which is an input. Choose another --out.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. --out takes the name of a folder.")
    if not overwrite and out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Choose another --out, or pass --overwrite.")


def fresh_folder() -> Path:
    """Claim the folder after the last of runs/irl-1, runs/irl-2, ..."""
    taken = [path.name.removeprefix("irl-") for path in Path("runs").glob("irl-*")]
    folder = Path("runs") / f"irl-{max(map(int, filter(str.isdecimal, taken)), default=0) + 1}"
    folder.mkdir(parents=True)
    return folder


def describe(problem: Problem, fit: tabular.Fit) -> str:
    blocks = [fit.summary(), *problem.notes]
    if (reward := problem.mdp.reward) is not None:
        mdp = problem.mdp
        policies = fit.policy, tabular.plan(mdp, reward).policy, mdp.uniform_policy()
        found, best, random = (mdp.start @ tabular.evaluate(mdp, policy, reward) for policy in policies)
        blocks.append(
            f"Under the world's true reward, which the method never saw, this policy is worth {found:.4g}; "
            f"the best, {best:.4g}; a random one, {random:.4g}."
        )
    return "\n\n".join(blocks)


def save(out: Path, problem: Problem, fit: tabular.Fit, summary: str) -> None:
    """Write `FILES`. Nothing in `out` is touched until all of them are ready."""
    from psistar.app.irl.plots import draw

    rho, features = fit.occupancy(), fit.names or None
    by_pair = _given(reward=fit.reward, probability=fit.policy, occupancy=rho)
    at_first_step = {name: values[0] if values.ndim == 3 else values for name, values in by_pair.items()}
    states, actions = np.nonzero(fit.mdp.available)
    weights = _given(feature=features, weight=fit.weights, stderr=fit.stderr, score_stderr=fit.score_stderr)
    tables = {
        "policy.csv": {
            "state": np.array(problem.states.names)[states],
            "action": np.array(problem.actions)[actions],
            **{name: values[states, actions] for name, values in at_first_step.items()},
        },
        "history.csv": fit.history,
        "weights.csv": weights,
    }
    arrays = _given(
        states=problem.states.names,
        actions=problem.actions,
        features=features,
        weights=fit.weights,
        covariance=fit.covariance,
        reward=fit.reward,
        policy=fit.policy,
        occupancy=rho,
        converged=fit.converged,
    )
    archive, picture = io.BytesIO(), io.BytesIO()
    np.savez_compressed(archive, **arrays)
    draw(problem, fit.method, at_first_step).savefig(picture, format="png", dpi=110)
    contents = {
        "summary.txt": f"{summary}\n".encode(),
        "result.npz": archive.getvalue(),
        "result.png": picture.getvalue(),
    }
    for name, table in tables.items():
        if table:
            contents[name] = as_csv(list(table), zip(*table.values(), strict=True))

    out.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        if name in contents:
            with replacing(out / name) as path:
                path.write_bytes(contents[name])
        else:
            (out / name).unlink(missing_ok=True)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
