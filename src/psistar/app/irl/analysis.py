"""From the options to a result: the problem, its fit, held-out choices and a counterfactual."""

import inspect
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args

from psistar import tabular
from psistar.app.irl import problems, results
from psistar.app.irl.columns import Columns
from psistar.app.irl.options import Method, Options, Settings, WhatIf
from psistar.app.irl.problems import Problem
from psistar.app.irl.results import IrlResult
from psistar.errors import InputError
from psistar.tabular.choices import Choices, Record
from psistar.tabular.counterfactuals import position
from psistar.tabular.entropy import is_costly, suits_newton
from psistar.tabular.validation import FOLDS, require_folds

LOGIT = "max-causal-entropy"
UNTIL_ESTIMATED = 0.9


def irl(choices: Any = None, **options: Any) -> IrlResult:
    """`psistar irl` from Python. Each table may also be a data frame, a dict of columns or an array.

    The keywords are the command's flags, and `what_if` is a dict of its own. Nothing is saved without `out`.

        ps.irl(frame, features=costs, discount=0.95, subject="bus", what_if={"weights": {"price": "1.5x"}})
    """
    what_if = dict(options.pop("what_if", None) or {})
    if isinstance(weights := what_if.get("weights"), Mapping):
        what_if["weights"] = [f"{name}={value}" for name, value in weights.items()]
    parts = {"columns": _taken(Columns, options), "settings": _taken(Settings, options)}
    given = _taken(
        Options, options | {"choices": choices, "what_if": _taken(WhatIf, what_if, True)} | parts, True
    )
    result = analyse(given)
    for note in result.problem.notes:
        logging.getLogger("psistar").warning("Note: %s", note)
    if given.out is not None:
        result.save(given.out, given.overwrite)
    return result


def _taken(kind: Any, options: dict[str, Any], whole: bool = False) -> Any:
    """A dataclass of its own options, which are removed. One value stands for a list of it."""
    own = {each.name: each.default for each in fields(kind)}
    for name in options.keys() - own if whole else ():
        raise InputError(f"irl has no option {name!r}. See `psistar irl --help`.")
    given = {name: options.pop(name) for name in own.keys() & options}
    given = {name: value for name, value in given.items() if value is not None}
    for name in (name for name in given if own[name] == ()):
        values = given[name] if isinstance(given[name], list | tuple) else [given[name]]
        given[name] = tuple(values if name == "bins" else map(str, values))
    return kind(**given)


def analyse(options: Options) -> IrlResult:
    solve, settings = _solver(options)
    takes_features = "features" in inspect.signature(solve).parameters
    if options.folds:
        require_folds(options.folds, options.seed)
    if options.out is not None:
        what_if = options.what_if
        inputs = options.choices, options.features, options.transitions, what_if.features, what_if.transitions
        results.check_destination(Path(options.out), options.overwrite, inputs)
    problem = _on_world(options) if options.world else _on_tables(options, takes_features)
    if options.method == "max-entropy":
        problem = _with_an_end(problem)
    if takes_features:
        settings |= {"features": problem.features, "names": problem.names}
    changes = _changes(options.what_if, problem)

    model = solve(mdp=problem.mdp, expert=problem.expert, **settings)
    result = IrlResult(problem, model, _held_out(options, problem, model))
    if not options.what_if:
        return result
    discount = result.fits[0].mdp.discount if options.what_if.discount is None else options.what_if.discount
    changes["mdp"] = changes.get("mdp", result.fits[0].mdp).replace(discount=discount)
    return replace(
        result, counterfactuals=tuple(tabular.counterfactual(fit, **changes) for fit in result.fits)
    )


def _solver(options: Options) -> tuple[Callable[..., Any], dict[str, Any]]:
    if options.method not in get_args(Method):
        raise InputError(f"There is no method {options.method!r}. Use one of {', '.join(get_args(Method))}.")
    settings = {name: value for name, value in vars(options.settings).items() if value is not None}
    solve, where = getattr(tabular, options.method.replace("-", "_")), f"to --method {options.method}"
    models: dict[str, tuple[bool, Any, dict[str, Any]]] = {
        "--discount estimate": (options.discount == "estimate", tabular.estimate_discount, {}),
        "--types": (options.types not in (None, 1), tabular.latent_types, {"types": options.types}),
        "--phases": (options.phases not in (None, 1), tabular.reward_phases, {"phases": options.phases}),
    }
    asked = [name for name, (wanted, *_) in models.items() if wanted]
    if asked[1:]:
        raise InputError(f"{asked[0]} and {asked[1]} do not go together. Fit one at a time.")
    if options.method != LOGIT:
        _refuse(where, folds=options.folds or None)
        for name in asked:
            raise InputError(f"{name} does not apply {where}.")
    for name in asked:
        _, solve, own = models[name]
        settings, where = settings | own | ({"seed": options.seed} if own else {}), f"to {name}"
    parameters = inspect.signature(solve).parameters
    _refuse(where, **{name: True for name in settings if name not in parameters})
    if "features" not in parameters:
        _refuse(where, per_state=options.per_state or None, what_if=options.what_if or None)
    return solve, settings


def _discount(options: Options) -> float | None:
    if isinstance(options.discount, str) and options.discount != "estimate":
        raise InputError(f"The discount is a number from 0 to 1, or 'estimate', not {options.discount!r}.")
    return UNTIL_ESTIMATED if isinstance(options.discount, str) else options.discount


def _on_world(options: Options) -> Problem:
    own = ("features", "transitions", "terminal", "untried", "bins")
    _refuse("to a --world", per_state=options.per_state or None, **{n: getattr(options, n) for n in own})
    tables = {f"what_if.{name}": getattr(options.what_if, name) for name in own[:2]}
    _refuse("to a --world", **tables)
    problem = problems.from_world(str(options.world), options.size, _discount(options), options.horizon)
    if options.choices is not None:
        _refuse("when choices are given", episodes=options.episodes)
        return problems.with_choices(problem, options)
    if options.episodes is None and options.method != "max-entropy":
        return problem
    assert not isinstance(problem.expert, Record)
    episodes = 100 if options.episodes is None else options.episodes
    return replace(problem, expert=tabular.sample(problem.mdp, problem.expert, episodes, seed=options.seed))


def _on_tables(options: Options, takes_features: bool) -> Problem:
    if options.choices is None:
        raise InputError("Give a table of choices, or a --world. See `psistar irl --help`.")
    _refuse("without a --world", size=options.size, episodes=options.episodes)
    if options.transitions is not None:
        _refuse("where --transitions are given", untried=options.untried)
    if (discount := _discount(options)) is None and options.horizon is None:
        raise InputError(
            "Give --discount (such as 0.95, or the word estimate) or --horizon: the reward behind the "
            "choices depends on how far ahead the chooser looks."
        )
    per_state = takes_features and (options.per_state or options.features is None)
    return problems.from_tables(options, 1 if discount is None else discount, per_state)


def _refuse(where: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and not (isinstance(value, tuple) and not value):
            raise InputError(f"--{name.replace('_', '-')} does not apply {where}.")


def _with_an_end(problem: Problem) -> Problem:
    """The model of 2008 has no discount, so where nothing ends, the longest episode is its horizon."""
    mdp, record = problem.mdp, problem.expert
    if mdp.horizon is not None or mdp.terminal.any() or not isinstance(record, Record) or not record.episodes:
        return problem
    horizon = int(record.episodes.steps.max())
    note = f"This model has no discount, so the longest episode, of {horizon:,} steps, is its horizon."
    return replace(problem, mdp=mdp.replace(horizon=horizon), notes=(*problem.notes, note))


def _changes(what_if: WhatIf, problem: Problem) -> dict[str, Any]:
    """Arguments of `counterfactual`, checked before the fit."""
    changes: dict[str, Any] = {"weights": {}, "factors": {}}
    for word in what_if.weights:
        if not (parts := re.fullmatch(r"(.+)=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(x?)", word, re.I)):
            raise InputError(f"--what-if.weights takes NAME=VALUE or NAME=FACTORx, and not {word!r}.")
        position(parts[1].strip(), problem.names)
        changes["factors" if parts[3] else "weights"][parts[1].strip()] = float(parts[2])
    if what_if.discount is not None:
        problem.mdp.replace(discount=what_if.discount)
    return changes | problem.changes


def _held_out(options: Options, problem: Problem, model: Any) -> tabular.HeldOut | None:
    fit, folds = model if isinstance(model, tabular.Fit) else model.pooled, options.folds
    if options.method != LOGIT or folds == 0:
        return None
    if not isinstance(problem.expert, Record):
        _refuse("without recorded choices", folds=folds)
        return None
    assert fit.features
    if not suits_newton(fit.mdp, fit.features):
        _refuse("to a model of this size", folds=folds)
        return None
    enough = Choices.within(fit.mdp, problem.expert).total >= 2 * FOLDS
    if folds is None and (is_costly(fit.mdp, fit.features) or not enough):
        return None
    return tabular.held_out(model, problem.expert, folds=folds or FOLDS, seed=options.seed)
