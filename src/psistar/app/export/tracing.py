"""An array that writes down, as ONNX nodes, what is done to it.

The policy's forward pass is written against `x.__array_namespace__()`, so run on these it gives its graph.
Each array carries a sample, on which NumPy works out the shape and type of every result.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper

OPSET = 18
BATCH = "batch"


@dataclass(eq=False)
class Traced:
    """An input, a constant, or the result of one ONNX operator."""

    sample: np.ndarray
    operator: str
    operands: Sequence["Traced"] = ()
    attributes: dict[str, Any] = field(default_factory=dict)

    __array_ufunc__ = None  # so that NumPy leaves `array + traced` to us

    def __array_namespace__(self) -> type["Operators"]:
        return Operators

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The batch's size is withheld, so that it cannot end up in the graph."""
        return (None, *self.sample.shape[1:])

    def __add__(self, other: Any) -> "Traced":
        return _binary("Add", np.add, self, other)

    def __sub__(self, other: Any) -> "Traced":
        return _binary("Sub", np.subtract, self, other)

    def __mul__(self, other: Any) -> "Traced":
        return _binary("Mul", np.multiply, self, other)

    def __truediv__(self, other: Any) -> "Traced":
        return _binary("Div", np.divide, self, other)

    def __pow__(self, other: Any) -> "Traced":
        return _binary("Pow", np.power, self, other)

    def __matmul__(self, other: Any) -> "Traced":
        return _binary("MatMul", np.matmul, self, other)

    def __eq__(self, other: Any) -> "Traced":  # type: ignore[override]
        return _binary("Equal", np.equal, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __getitem__(self, key: tuple[slice, slice]) -> "Traced":
        """`x[:, start:stop]`."""
        rows, columns = key
        assert rows == slice(None)
        bounds = [_integers([each]) for each in columns.indices(self.sample.shape[1])]
        return Traced(self.sample[key], "Slice", [self, *bounds[:2], _integers([1]), bounds[2]])


class Operators:
    """The part of the array API that the forward pass uses."""

    @staticmethod
    def astype(x: Traced, dtype: Any) -> Traced:
        if x.sample.dtype == dtype:
            return x
        return Traced(x.sample.astype(dtype), "Cast", [x], {"to": _onnx_type(dtype)})

    @staticmethod
    def reshape(x: Traced, shape: Sequence[int]) -> Traced:
        assert shape[0] == -1
        if tuple(shape[1:]) == x.shape[1:]:
            return x
        return Traced(x.sample.reshape(shape), "Reshape", [x, _integers(shape)])

    @staticmethod
    def permute_dims(x: Traced, axes: Sequence[int]) -> Traced:
        if list(axes) == sorted(axes):
            return x
        return Traced(x.sample.transpose(axes), "Transpose", [x], {"perm": list(axes)})

    @staticmethod
    def concat(parts: Sequence[Traced], axis: int) -> Traced:
        if len(parts) == 1:
            return parts[0]
        return Traced(np.concat([part.sample for part in parts], axis), "Concat", parts, {"axis": axis})

    @staticmethod
    def pad(x: Traced, widths: Sequence[tuple[int, int]]) -> Traced:
        before, after = zip(*widths, strict=True)
        return Traced(np.pad(x.sample, widths), "Pad", [x, _integers(before + after)])

    @staticmethod
    def argmax(x: Traced, axis: int, keepdims: bool) -> Traced:
        sample = x.sample.argmax(axis, keepdims=keepdims).astype(np.int64)
        return Traced(sample, "ArgMax", [x], {"axis": axis, "keepdims": int(keepdims)})

    @staticmethod
    def mean(x: Traced, axis: int, keepdims: bool) -> Traced:
        sample = x.sample.mean(axis, keepdims=keepdims)
        return Traced(sample, "ReduceMean", [x, _integers([axis])], {"keepdims": int(keepdims)})

    @staticmethod
    def tanh(x: Traced) -> Traced:
        return Traced(np.tanh(x.sample), "Tanh", [x])

    @staticmethod
    def round(x: Traced) -> Traced:
        return Traced(np.round(x.sample), "Round", [x])

    @staticmethod
    def maximum(x: Traced, y: Any) -> Traced:
        return _binary("Max", np.maximum, x, y)

    @staticmethod
    def minimum(x: Traced, y: Any) -> Traced:
        return _binary("Min", np.minimum, x, y)


def placeholder(shape: tuple[int, ...], dtype: Any) -> Traced:
    """A batch of any size, each row of which has this shape."""
    return Traced(np.zeros((1, *shape), dtype), "Input")


def as_model(inputs: dict[str, Traced], output_name: str, output: Traced) -> onnx.ModelProto:
    """The graph that leads to `output`. What was computed beside it is left out."""
    names = {id(array): name for name, array in inputs.items()}
    unused = (name for number in itertools.count() if (name := f"t{number}") not in inputs)
    nodes, constants = [], []

    def write(array: Traced) -> str:
        if id(array) not in names:
            operands = [write(operand) for operand in array.operands]
            names[id(array)] = name = output_name if array is output else next(unused)
            if array.operator == "Constant":
                constants.append(onnx.numpy_helper.from_array(array.sample, name))
            else:
                nodes.append(helper.make_node(array.operator, operands, [name], **array.attributes))
        return names[id(array)]

    write(output)
    declared = [_declare(name, array) for name, array in inputs.items()]
    graph = helper.make_graph(nodes, "policy", declared, [_declare(output_name, output)], constants)
    # The oldest file version that has this opset, since a runtime refuses files newer than itself.
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    onnx.checker.check_model(model, full_check=True)
    return model


def _binary(operator: str, function: Callable[[Any, Any], Any], *operands: Any) -> Traced:
    """ONNX promotes no types, so both sides are given the one that NumPy would compute in."""
    samples = [each.sample if isinstance(each, Traced) else each for each in operands]
    dtype = np.result_type(*samples)
    alike = [
        Operators.astype(each, dtype) if isinstance(each, Traced) else _constant(each, dtype)
        for each in operands
    ]
    return Traced(function(*(each.sample for each in alike)), operator, alike)


def _constant(value: Any, dtype: Any) -> Traced:
    return Traced(np.asarray(value, dtype), "Constant")


def _integers(values: Iterable[int]) -> Traced:
    return _constant(list(values), np.int64)


def _declare(name: str, array: Traced) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _onnx_type(array.sample.dtype), [BATCH, *array.shape[1:]])


def _onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
