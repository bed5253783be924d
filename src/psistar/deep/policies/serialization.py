"""A policy as plain data, and back."""

import dataclasses
from typing import Any

import numpy as np

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.core.snapshot import Snapshot, named_arrays, with_arrays
from psistar.deep.core.usercode import Code
from psistar.deep.policies.action_scaler import ActionScaler
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.features import Columns, Features
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.deep.policies.planner import Planner
from psistar.deep.policies.planning_policy import PlanningPolicy
from psistar.deep.policies.policy import Actor, Policy
from psistar.deep.policies.recipe import Recipe

PLANNERS = ("planner", "reflex")


def describe(
    normalizer: ObservationNormalizer, actions: ActionScaler, design: Architecture
) -> dict[str, Any]:
    return {
        "observations": [dataclasses.asdict(spec) for spec in normalizer.specs],
        "action": dataclasses.asdict(actions.spec),
        "architecture": design.as_json(),
        "masked": actions.masked,
    }


def scales_of(snapshot: Snapshot) -> tuple[ObservationNormalizer, ActionScaler]:
    specs = tuple(map(ArraySpec.from_json, snapshot.facts["observations"]))
    masked = snapshot.facts.get("masked", False)
    return (
        ObservationNormalizer(specs, **snapshot.part("normalizer")),
        ActionScaler(
            ArraySpec.from_json(snapshot.facts["action"]), **snapshot.part("actions"), masked=masked
        ),
    )


def policy_snapshot(policy: Policy) -> Snapshot:
    facts = describe(policy.normalizer, policy.actions, policy.actor.architecture)
    planners = {name: _describe(each) for name in PLANNERS if (each := getattr(policy, name, None))}
    return Snapshot(facts | planners, named_arrays(policy))


def restored_policy(snapshot: Snapshot, network: Code) -> Policy:
    design = Architecture.from_json(snapshot.facts["architecture"], network)
    return restored_like(snapshot, Policy.create(np.random.default_rng(0), *scales_of(snapshot), design))


def restored_like(snapshot: Snapshot, like: Policy) -> Policy:
    """`like` gives the plain part's structure."""
    facts, plain = snapshot.facts, (like.normalizer, like.actor, like.actions)
    planners = [_blank(facts[name], like.actions.spec.sizes) for name in PLANNERS if name in facts]
    return with_arrays(PlanningPolicy(*plain, *planners) if planners else Policy(*plain), snapshot.arrays)


def _describe(planner: Planner) -> dict[str, Any]:
    residual = planner.residual and planner.residual.architecture.as_json()
    return {
        "recipe": vars(planner.recipe),
        "architecture": planner.architecture.as_json(),
        "residual": residual,
    }


def _blank(facts: dict[str, Any], sizes: tuple[int, ...]) -> Planner:
    """Of the right structure, with arrays that are yet to be replaced."""
    rng, none, empty, residual = np.random.default_rng(0), Columns.of(), np.zeros(0), None
    if facts["residual"]:
        design = Architecture.from_json(facts["residual"], None)
        residual = Actor(design.build(rng, ((1,),), 1), empty, (), design)
    design, recipe = Architecture.from_json(facts["architecture"], None), Recipe(**facts["recipe"])
    return Planner(
        Features(none, none, none, empty, none, (none, none)),
        design.build(rng, ((1,),), 1),
        none,
        empty,
        residual,
        recipe,
        sizes,
        design,
    )
