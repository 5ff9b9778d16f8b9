"""How named lists of values, in a tf.train.Example or a JSON object, become tensors."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import InvalidArgumentError, raises_errors
from . import nest
from .graph import Node, Value
from .specs import dtype_number
from .tensor import Tensor, as_value, constant


class FixedLenFeature(NamedTuple):
    """A dense tensor of this shape. Without a default, it must be there."""

    shape: Sequence[int]
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of values of this shape. A batch is padded with `default_value`."""

    shape: Sequence[int]
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """A `SparseTensor`."""

    dtype: Any


class RaggedFeature(NamedTuple):
    """A vector, or of a batch a `RaggedTensor`."""

    dtype: Any


# In the order of their numbers. By name, so that TensorFlow's own classes do too.
_FORMS = ["FixedLenFeature", "FixedLenSequenceFeature", "VarLenFeature", "RaggedFeature"]


def parsing_node(
    op: str, source: Value, features: Mapping[str, Any], **attributes: Any
) -> tuple[Node, dict[str, Tensor]]:
    inputs = [source]
    for number, name in enumerate(sorted(features)):
        feature: Any = features[name]
        form = type(feature).__name__
        has_more = any(getattr(feature, extra, None) for extra in ("partitions", "value_key"))
        if form not in _FORMS or has_more:
            raise InvalidArgumentError(
                f"feature {name!r} is {feature!r}, and not a plain {', '.join(_FORMS)}"
            )
        dtype, default = dtype_number(feature.dtype), getattr(feature, "default_value", None)
        if default is not None:
            inputs.append(constant(default, dtype))
        settings = [
            _FORMS.index(form),
            dtype,
            getattr(feature, "allow_missing", False),
            0 if default is None else len(inputs) - 1,
        ]
        shape = getattr(feature, "shape", ())
        lengths = shape if np.iterable(shape) else [shape]
        attributes[f"feature{number}"] = [*settings, *map(operator.index, lengths)]
    count = len(features) if op == "parse_example" else 1
    node = Node(op, inputs, num_outputs=count, names=sorted(features), **attributes)
    return node, nest.pack(
        dict.fromkeys(features, 0), [Tensor(node, i) for i in range(len(features))]
    )


@raises_errors
def parse_example(serialized: Any, features: Mapping[str, Any]) -> dict[str, Tensor]:
    """Parses one tf.train.Example, or a vector of them."""
    return parsing_node("parse_example", as_value(serialized), features)[1]
