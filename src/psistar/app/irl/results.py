"""A result as text and as files."""

import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from psistar import tabular
from psistar.app.irl.problems import Problem
from psistar.app.spreadsheet import as_csv
from psistar.errors import InputError
from psistar.files import replacing

TABLES = ("weights", "policy", "history", "membership", "profile", "held_out", "what_if")
FILES = ("summary.txt", *(f"{name}.csv" for name in TABLES), "result.npz", "result.png")

Columns = Mapping[str, Any]


def check_destination(out: Path, overwrite: bool, inputs: Iterable[Any] = ()) -> None:
    for path in (Path(each) for each in inputs if isinstance(each, str | os.PathLike)):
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


@dataclass(frozen=True, eq=False, repr=False)
class IrlResult:
    """What `psistar irl` found. Printed, it is the summary."""

    problem: Problem
    model: tabular.Fit | tabular.LatentClasses
    held_out: tabular.HeldOut | None = None
    counterfactuals: tuple[tabular.Counterfactual, ...] = ()
    """One for each of `fits`, if one was asked for."""

    @property
    def fits(self) -> tuple[tabular.Fit, ...]:
        """One, or one for each type or phase."""
        return (self.model,) if isinstance(self.model, tabular.Fit) else self.model.fits

    @property
    def titles(self) -> list[str]:
        if isinstance(self.model, tabular.Fit):
            return [""]
        return [f"{self.model.kind} {number + 1}" for number in range(len(self.fits))]

    def summary(self) -> str:
        blocks = [self.model.summary(), *([self.held_out.summary()] if self.held_out else [])]
        for title, fit, changed in zip(self.titles, self.fits, self.counterfactuals, strict=False):
            heading = f"What if{title and ', for '}{title}: each action's share of the discounted choices"
            blocks.append(f"{heading}\n{changed.table(self.problem.actions)}")
            if _has_loose_weights(fit):
                blocks.append("Some weights are not identified, and other values could give another change.")
        blocks.append("\n".join(self.problem.notes))
        if (reward := self.problem.mdp.reward) is not None and isinstance(self.model, tabular.Fit):
            mdp = self.problem.mdp
            policies = self.model.policy, tabular.plan(mdp, reward).policy, mdp.uniform_policy()
            found, best, random = (mdp.start @ tabular.evaluate(mdp, policy, reward) for policy in policies)
            blocks.append(
                f"Under the world's true reward, which the method never saw, this policy is worth "
                f"{found:.4g}; the best, {best:.4g}; a random one, {random:.4g}."
            )
        return "\n\n".join(filter(None, blocks))

    __repr__ = summary

    @property
    def tables(self) -> dict[str, Columns]:
        """Those that `save` writes, by name. `pandas.DataFrame` takes each."""
        model, held_out, profile = self.model, self.held_out, self.fits[0].profile
        tables: dict[str, Columns] = {"history": model.history}
        tables["weights"] = self._stacked(map(_weights, self.fits))
        tables["policy"] = self._stacked(map(self._policy, range(len(self.fits))))
        tables["what_if"] = self._stacked(
            _given(
                action=self.problem.actions, share=each.shares_before, after=each.shares, stderr=each.stderr
            )
            for each in self.counterfactuals
        )
        if isinstance(model, tabular.LatentClasses):
            chances = dict(zip(self.titles, model.membership.T, strict=True))
            tables["membership"] = {model.units.kind: model.units.labels} | chances
        if profile:
            tables["profile"] = {
                "discount": profile.discounts,
                "log_likelihood": profile.log_likelihoods,
                "converged": profile.converged,
                **{f"weight of {name}": profile.weights[:, k] for k, name in enumerate(self.problem.names)},
            }
        if held_out:
            figures = {"log_likelihood": held_out.log_likelihoods, "stderr_of_difference": held_out.stderr}
            tables["held_out"] = {"model": [*held_out.stderr]} | {
                k: [*v.values()] for k, v in figures.items()
            }
        return {name: tables[name] for name in TABLES if tables.get(name)}

    def save(self, out: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Nothing in `out` is touched until all the files are ready."""
        from psistar.app.irl.plots import draw

        check_destination(out := Path(out), overwrite)
        archive, picture = io.BytesIO(), io.BytesIO()
        np.savez_compressed(archive, **self._arrays())
        panels = dict(zip(self.titles, map(self._at_first_step, range(len(self.fits))), strict=True))
        loose = any(map(_has_loose_weights, self.fits))
        title = self.fits[0].method + " (some weights are not identified: this reward is one of many)" * loose
        draw(self.problem, title, panels).savefig(picture, format="png", dpi=110)
        contents = {
            "summary.txt": f"{self}\n".encode(),
            "result.npz": archive.getvalue(),
            "result.png": picture.getvalue(),
        }
        for name, table in self.tables.items():
            contents[f"{name}.csv"] = as_csv(list(table), zip(*table.values(), strict=True))
        out.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            if name in contents:
                with replacing(out / name) as path:
                    path.write_bytes(contents[name])
            else:
                (out / name).unlink(missing_ok=True)

    @cached_property
    def _occupancies(self) -> list[np.ndarray]:
        return [fit.occupancy() for fit in self.fits]

    def _at_first_step(self, member: int) -> dict[str, np.ndarray]:
        fit = self.fits[member]
        by_pair = _given(reward=fit.reward, probability=fit.policy, occupancy=self._occupancies[member])
        for changed in self.counterfactuals[member : member + 1]:
            by_pair |= {"probability_after": changed.policy, "occupancy_after": changed.occupancy}
        return {name: values[0] if values.ndim == 3 else values for name, values in by_pair.items()}

    def _policy(self, member: int) -> Columns:
        states, actions = np.nonzero(self.fits[member].mdp.available)
        return {
            "state": np.array(self.problem.states.names)[states],
            "action": np.array(self.problem.actions)[actions],
            **{name: values[states, actions] for name, values in self._at_first_step(member).items()},
        }

    def _stacked(self, each: Iterable[Columns]) -> Columns:
        """The classes' tables below each other, with a column that numbers them."""
        if len(tables := list(each)) < 2:
            return tables[0] if tables else {}
        shared = [name for name in tables[0] if all(name in table for table in tables)]
        numbers = np.repeat(1 + np.arange(len(tables)), [len(table[shared[0]]) for table in tables])
        joined = {name: np.concatenate([table[name] for table in tables]) for name in shared}
        return {self.titles[0].split()[0]: numbers} | joined

    def _arrays(self) -> dict[str, Any]:
        """With types or phases, those of a fit gain a first axis."""
        names = ("weights", "covariance", "model_covariance", "reward", "policy")
        own = {name: [getattr(fit, name) for fit in self.fits] for name in names}
        own = {name: each for name, each in own.items() if all(one is not None for one in each)}
        lone, model = isinstance(self.model, tabular.Fit), self.model
        return _given(
            states=self.problem.states.names,
            actions=self.problem.actions,
            features=self.fits[0].names or None,
            converged=model.converged,
            discount=self.fits[0].mdp.discount,
            shares=None if isinstance(model, tabular.Fit) else model.shares,
            **{
                name: each[0] if lone else each
                for name, each in (own | {"occupancy": self._occupancies}).items()
            },
        )


def _has_loose_weights(fit: tabular.Fit) -> bool:
    return fit.stderr is not None and bool(np.isinf(fit.stderr).any())


def _weights(fit: tabular.Fit) -> Columns:
    low, high = (None, None) if fit.intervals is None else fit.intervals.T
    return _given(
        feature=fit.names or None,
        weight=fit.weights,
        stderr=fit.stderr,
        score_stderr=fit.score_stderr,
        model_stderr=fit.model_stderr,
        low=low,
        high=high,
    )


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
