"""The policy's forward pass is written against the array API, so run on ndonnx's arrays it gives its graph.

jax2onnx 0.20 would do, but takes 5 s to start, and leaves the process with a `jnp.cumsum` that refuses
a positional axis.
"""

import importlib.metadata
import json
from collections.abc import Callable, Sequence
from typing import Any

import jax
import ndonnx as ndx
import onnx
from spox.opset.ai.onnx import v21 as operators

from psistar.deep.policies.networks import Dense
from psistar.deep.policies.policy import Policy
from psistar.deep.policies.serialization import describe
from psistar.deep.rewards.saved import LearnedReward

BATCH = "batch"


class _PlainDense(Dense):
    """ndonnx guards each `@` against empty arrays by an If and 170 nodes, which slow an action by half."""

    def __call__(self, x: ndx.Array) -> ndx.Array:
        return ndx.asarray(operators.matmul(x.unwrap_spox(), self.weight.unwrap_spox())) + self.bias


def as_model[Model: Policy | LearnedReward](
    source: Model, inputs: Sequence[tuple[str, tuple, str]], answer: Callable[[Model, Any], dict[str, Any]]
) -> onnx.ModelProto:
    """Each input is a name, a shape without the batch axis, and a type. `answer` gives the named outputs."""

    def plain(part: Any) -> Any:
        return _PlainDense(part.weight, part.bias) if isinstance(part, Dense) else part

    traced = jax.tree.map(plain, jax.tree.map(ndx.asarray, source), is_leaf=lambda x: isinstance(x, Dense))
    given: Any = {
        name: ndx.argument(shape=(BATCH, *shape), dtype=getattr(ndx, dtype)) for name, shape, dtype in inputs
    }
    model = ndx.build(given, answer(traced, given))
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = BATCH  # a reshape to -1 loses the name
    model.producer_name, model.producer_version = "psistar", importlib.metadata.version("psistar")
    design = source.actor.architecture if isinstance(source, Policy) else source.architecture
    about = describe(source.normalizer, source.actions, design)
    onnx.helper.set_model_props(model, {"psistar": json.dumps(about)})
    return model
