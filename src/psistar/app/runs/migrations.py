"""Runs of earlier formats, as they would be stored today. Each file is migrated as it is read.

A resumed run rewrites its files one by one, so a snapshot's own content says what format it has.
"""

import re
from typing import Any

from psistar.deep.core.snapshot import Snapshot

SINCE_FORMAT_1 = {"bc": {"teacher": False}, "cloning": {"teacher": False}, "sac": {"most_std": 3.0}}
SINCE_FORMAT_4 = {
    "bc": {"candidates": 1},
    "cloning": {"candidates": 1},
    "gail": {"goal_weight": 0.0, "action_weight": 1.0},
    "airl": {"attempts": 0},
    "sac": {"expert_share": 0, "reward_gradient": 0, "target_std": 0, "action_weight": 1, "value_scale": 1},
}
"""Settings that came later, with the values under which those runs go on as they began."""
RENAMED = {
    r"(^|judge\.|policy\.)encoder(?=\.(mean|scale)$)": r"\1normalizer",
    r"^judge\.": "selector.",
    r"^loop\.players\.": "algorithm.state.",
    r"^loop\.": "algorithm.",
    r"^labeller\.": "algorithm.labeller.",
}


def migrated_settings(settings: dict[str, Any]) -> dict[str, Any]:
    if settings["format"] == 1:
        _add(settings, SINCE_FORMAT_1)
    if settings["format"] < 3:
        budget, state_only = settings["budget"], bool(settings["demos"] and settings["demos"]["state_only"])
        if budget["stop_early"] is None:
            budget["stop_early"] = budget["steps"] is None and budget["seconds"] is None
        settings |= {"format": 3, "preset": None, "source": {}, "state_only": state_only}
        settings["random_steps"] = settings.pop("wander_steps")
        settings["learns_reward"] = settings["method"]["name"] == "airl"
    if settings["format"] < 4:  # these go on as they began: with every episode, and selecting as they did
        by = "likeness" if settings["demos"] else "return"
        settings |= {"format": 4, "keep_failed": True, "endings": None}
        settings["selection"] = {"name": "selection", "settings": {"by": by}}
        settings["stopping"] = {"name": "stopping", "settings": {}}
    if settings["format"] < 5:
        _add(settings, SINCE_FORMAT_4)
        settings |= {"format": 5, "add_reward": 0.0, "add_success": 0.0}
    return settings


def _add(settings: dict[str, Any], later: dict[str, Any]) -> None:
    for part in filter(None, map(settings.get, ("method", "learner", "cloning"))):
        part["settings"] |= later.get(part["name"], {})


def migrated_result(result: dict[str, Any]) -> dict[str, Any]:
    """Its verdict went by the distance alone, on the episodes that chose the policy."""
    if "verdict" in result or result.get("policy_steps") is None:
        return result
    if (distance := result["distance"]) is None:
        return result | {"verdict": f"The saved policy returned {result['task_return'] or 0:,.1f}."}
    match = "close" if distance < 0.02 else "rough" if distance < 0.1 else "poor"
    verdict = (
        f"By likeness alone, on the episodes that chose it, the match is {match} (occupancy distance "
        f"{distance:.3f}). `psistar eval` judges it on new ones, and by its goal."
    )
    return result | {"match": match, "verdict": verdict}


def migrated_policy(snapshot: Snapshot) -> Snapshot:
    arrays = snapshot.arrays
    for old, new in RENAMED.items():
        arrays = {re.sub(old, new, name): array for name, array in arrays.items()}
    return Snapshot(snapshot.facts, arrays)


def migrated_reward(snapshot: Snapshot, policy: Snapshot, method: dict[str, Any]) -> Snapshot:
    """It had no description of its own: the policy's and the method's settings served."""
    design = {name: method[name] for name in ("hidden", "activation", "network")}
    facts = policy.facts | {"architecture": design, "uses_actions": method["action_reward"]}
    return Snapshot(facts, migrated_policy(snapshot).arrays)


def migrated_checkpoint(snapshot: Snapshot, policy: Snapshot | None) -> Snapshot:
    facts, arrays = _since_format_2(snapshot, policy) if "loop" in snapshot.facts else snapshot
    if "verdict" in facts:
        return snapshot
    if best := facts["selector"]["best"]:
        estimate, episodes, length, earned, _, steps, noise = [*best, 0.0][:7]
        best = [episodes, length, earned, None, estimate, noise, None, None, steps]
    return Snapshot(
        facts | {"selector": facts["selector"] | {"best": best}, "clone": None, "verdict": None}, arrays
    )


def _since_format_2(snapshot: Snapshot, policy: Snapshot | None) -> Snapshot:
    """Its scales were those of the best policy, in the checkpoint or else in `policy`."""
    facts, arrays = migrated_policy(snapshot)
    facts = facts | {"algorithm": facts["loop"], "selector": facts["judge"], "stopped": None}
    if "labeller" in facts:  # DAgger was a learner without an adversary
        facts["algorithm"] |= {"labeller": facts["labeller"]}
        arrays = {name.replace("state.learner.", "state.", 1): array for name, array in arrays.items()}
    best = Snapshot({}, arrays).part("selector") or (policy.arrays if policy else {})
    return Snapshot(facts | {"evaluated_at": facts["checked_at"]}, best | arrays)
