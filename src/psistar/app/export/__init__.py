"""A policy or a reward as an ONNX file, which runs without psistar, JAX or Python."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from psistar.app.runs.folder import PathLike, RunFolder, read_policy
from psistar.app.runs.loading import Run, load_policy
from psistar.deep.core.arrays import is_double
from psistar.deep.envs.masks import MASK
from psistar.deep.policies.policy import Policy
from psistar.deep.rewards.saved import LearnedReward
from psistar.demos.guards import require
from psistar.errors import InputError
from psistar.files import refuse_existing, refuse_folder, replacing

STATE, ACTION_MASK = "episode/", "allowed_actions"
OWN_NETWORK = (
    "this policy has a network of your own, and only psistar's networks can be written as ONNX. "
    "Train without `network`, or deploy it in Python with psistar.load_policy."
)


class Port(NamedTuple):
    """An input or the output of the graph. Its shape leaves out the batch axis."""

    name: str
    shape: tuple[int, ...]
    dtype: str

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, ('batch', *self.shape)))}]"


def export_onnx(
    policy: Policy | LearnedReward | Run | PathLike, out: PathLike, overwrite: bool = False
) -> Path:
    """Write a policy's most likely actions as ONNX, with its normalizer and action bounds inside.

    A policy with state or with action masks also gets the file `episode_file(out)`, which is the one to use.

    Args:
        policy: A policy, a run, a run's folder or a policy.safetensors; or a learned reward, to write that.
        out: The file to write.
        overwrite: Replace it if it exists, and replace or remove its `episode_file`.
    """
    path = Path(out).expanduser()
    refuse_folder(path, "policy.onnx")
    refuse_existing(path, overwrite)
    require("ndonnx", "onnx")
    if isinstance(policy, LearnedReward):
        return _export_reward(policy, path)
    refuse_existing(episode_file(path), overwrite)
    from psistar.app.export.graph import as_model

    policy = exportable(policy)
    (inputs, output), more = ports(policy), episode_ports(policy)
    models = {path: as_model(policy, inputs, lambda policy, given: {output.name: policy.act(given)})}

    def step(policy: Policy, given: dict[str, Any]) -> dict[str, Any]:
        state = {name.removeprefix(STATE): each for name, each in given.items() if name.startswith(STATE)}
        action, state = policy.step(given | {MASK: given.get(ACTION_MASK)}, state)
        return {output.name: action} | {f"next_{STATE}{name}": each for name, each in state.items()}

    if more:
        models[episode_file(path)] = as_model(policy, [*inputs, *more], step)
        why = "this policy's action masks" if policy.actions.masked else "this policy's state"
        logging.getLogger("psistar").warning("Use %s, since %s lacks %s.", episode_file(path), path.name, why)
    for file, model in models.items():
        with replacing(file) as draft:
            draft.write_bytes(model.SerializeToString())
    if not more:  # that of an earlier policy would be deployed for this one
        episode_file(path).unlink(missing_ok=True)
    return path


def _export_reward(reward: LearnedReward, path: Path) -> Path:
    from psistar.app.export.graph import as_model

    if reward.architecture.network is not None:
        raise InputError("this reward has a network of your own, and only psistar's can be written as ONNX.")
    inputs, outputs = reward_ports(reward)

    def paid(reward: LearnedReward, given: dict[str, Any]) -> dict[str, Any]:
        rewards = reward.of_inputs(reward.inputs(given, given[inputs[-1].name]))
        return {outputs[0].name: rewards, outputs[1].name: reward.after_termination(rewards)}

    with replacing(path) as draft:
        draft.write_bytes(as_model(reward, inputs, paid).SerializeToString())
    return path


def reward_ports(reward: LearnedReward) -> tuple[list[Port], list[Port]]:
    """The observation and any action; the step's reward, and that of each step after it if it terminates."""
    inputs, action = ports(reward)
    outputs = [Port(_unused(name, inputs), (), "float32") for name in ("reward", "absorbing_reward")]
    return inputs + [action] * reward.uses_actions, outputs


def episode_file(out: Path) -> Path:
    return out.with_stem(f"{out.stem}-episode")


def episode_ports(policy: Policy) -> list[Port]:
    """The further inputs of that file. Each part of the state is also an output, with `next_` before it."""
    state = policy.initial_state(1)
    mask = [Port(ACTION_MASK, (sum(policy.actor.sizes),), "bool")] * policy.actions.masked
    return [*(Port(STATE + name, each.shape[1:], str(each.dtype)) for name, each in state.items()), *mask]


def exportable(source: Policy | Run | PathLike) -> Policy:
    """The policy, unless its network is the user's own. That is seen before any of their code is imported."""
    if isinstance(source, Policy | Run):
        policy = source.policy if isinstance(source, Run) else source
        if policy.actor.architecture.network is not None:
            raise InputError(OWN_NETWORK)
        return policy
    folder = RunFolder(source)
    file = folder.path if folder.path.is_file() else folder.policy
    if file.is_file() and read_policy(file).facts["architecture"]["network"]:
        raise InputError(OWN_NETWORK)
    return load_policy(source)


def ports(policy: Policy | LearnedReward) -> tuple[list[Port], Port]:
    """One input per leaf of the observation, and the action."""
    # Most policies round their input to float32 first of all, and many runtimes have no other kind of float.
    narrows = not is_double(policy.normalizer.mean)
    inputs = [
        Port(spec.path, spec.shape, "float32" if narrows and np.dtype(spec.dtype).kind == "f" else spec.dtype)
        for spec in policy.normalizer.specs
    ]
    return inputs, Port(_unused("action", inputs), policy.actions.spec.shape, policy.actions.spec.dtype)


def _unused(name: str, taken: list[Port]) -> str:
    while any(port.name == name for port in taken):
        name = f"next_{name}"
    return name
