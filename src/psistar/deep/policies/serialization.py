"""A policy as plain data, and back."""

import dataclasses
from typing import Any

import numpy as np

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.core.snapshot import Snapshot, named_arrays, with_arrays
from psistar.deep.core.usercode import Code
from psistar.deep.policies.action_scaler import ActionScaler
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.deep.policies.policy import Policy


def describe(
    normalizer: ObservationNormalizer, actions: ActionScaler, design: Architecture
) -> dict[str, Any]:
    return {
        "observations": [dataclasses.asdict(spec) for spec in normalizer.specs],
        "action": dataclasses.asdict(actions.spec),
        "architecture": design.as_json(),
    }


def scales_of(snapshot: Snapshot) -> tuple[ObservationNormalizer, ActionScaler]:
    specs = tuple(map(ArraySpec.from_json, snapshot.facts["observations"]))
    return (
        ObservationNormalizer(specs, **snapshot.part("normalizer")),
        ActionScaler(ArraySpec.from_json(snapshot.facts["action"]), **snapshot.part("actions")),
    )


def policy_snapshot(policy: Policy) -> Snapshot:
    facts = describe(policy.normalizer, policy.actions, policy.actor.architecture)
    return Snapshot(facts, named_arrays(policy))


def restored_policy(snapshot: Snapshot, network: Code) -> Policy:
    design = Architecture.from_json(snapshot.facts["architecture"], network)
    return with_arrays(Policy.create(np.random.default_rng(0), *scales_of(snapshot), design), snapshot.arrays)
