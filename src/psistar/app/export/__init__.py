"""A policy as an ONNX file, which runs without psistar, JAX or Python."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from psistar.app.runs.folder import PathLike, RunFolder, read_policy
from psistar.app.runs.loading import Run, load_policy
from psistar.deep.policies.policy import Policy
from psistar.demos.guards import require
from psistar.errors import InputError
from psistar.files import refuse_existing, refuse_folder, replacing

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


def export_onnx(policy: Policy | Run | PathLike, out: PathLike, overwrite: bool = False) -> Path:
    """Write a policy's most likely actions as ONNX, with its normalizer and action bounds inside.

    Args:
        policy: A policy, a run, a run's folder or a policy.safetensors.
        out: The file to write.
        overwrite: Replace it if it exists.
    """
    path = Path(out).expanduser()
    refuse_folder(path, "policy.onnx")
    refuse_existing(path, overwrite)
    require("ndonnx", "onnx")
    from psistar.app.export.graph import as_model

    policy = exportable(policy)
    inputs, output = ports(policy)
    model = as_model(policy, inputs, output.name)
    with replacing(path) as draft:
        draft.write_bytes(model.SerializeToString())
    return path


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


def ports(policy: Policy) -> tuple[list[Port], Port]:
    """One input per leaf of the observation, and the action."""
    # The policy rounds its input to float32 first of all, and many runtimes have no other kind of float.
    inputs = [
        Port(spec.path, spec.shape, "float32" if np.dtype(spec.dtype).kind == "f" else spec.dtype)
        for spec in policy.normalizer.specs
    ]
    name = "action"
    while any(port.name == name for port in inputs):
        name = f"next_{name}"
    return inputs, Port(name, policy.actions.spec.shape, policy.actions.spec.dtype)
