"""What a traced function can call. Names and arguments are TensorFlow's."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from .._errors import InvalidArgumentError, raises_errors
from .._vocabulary import StoredVocabulary
from . import tensor
from .graph import integer
from .specs import dtype_number
from .tensor import Tensor, apply


def _unary(op: str) -> Callable[[Any], Tensor]:
    return lambda x: apply(op, x)


def _binary(op: str) -> Callable[[Any, Any], Tensor]:
    return lambda x, y: apply(op, x, y)


class _Reduction(Protocol):
    def __call__(self, x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor: ...


def _reduction(op: str) -> _Reduction:
    return lambda x, axis=None, keepdims=False: apply(
        op, x, axis=integer(axis, "axis"), keepdims=keepdims
    )


abs, exp, log, sqrt, floor = map(_unary, ("abs", "exp", "log", "sqrt", "floor"))
length, shape, logical_not = map(_unary, ("length", "shape", "not"))
minimum, maximum, equal, not_equal = map(_binary, ("minimum", "maximum", "equal", "not_equal"))
logical_and, logical_or = map(_binary, ("and", "or"))
reduce_sum, reduce_prod, reduce_mean = map(_reduction, ("reduce_sum", "reduce_prod", "reduce_mean"))
reduce_min, reduce_max = map(_reduction, ("reduce_min", "reduce_max"))
reduce_all, reduce_any = map(_reduction, ("reduce_all", "reduce_any"))


@raises_errors
def constant(value: Any, dtype: Any = None) -> Tensor:
    if dtype is not None:
        return tensor.constant(value, dtype_number(dtype))
    return Tensor(tensor.as_value(value)._node)


def where(condition: Any, x: Any, y: Any) -> Tensor:
    """Both `x` and `y` are computed."""
    return apply("where", condition, x, y)


@raises_errors
def cast(x: Any, dtype: Any) -> Tensor:
    return apply("cast", x, dtype=dtype_number(dtype))


def argmax(x: Any, axis: int = 0) -> Tensor:
    return apply("argmax", x, axis=integer(axis, "axis"))


def reshape(x: Any, shape: Any) -> Tensor:
    return apply("reshape", x, _as_shape(shape))


def expand_dims(x: Any, axis: int) -> Tensor:
    return apply("expand_dims", x, axis=integer(axis, "axis"))


def fill(dims: Any, value: Any) -> Tensor:
    return apply("fill", _as_shape(dims), value)


def _as_shape(lengths: Any) -> Any:
    if not isinstance(lengths, list | tuple):
        return lengths
    return [cast(n, "int64") if isinstance(n, Tensor) else integer(n, "a length") for n in lengths]


def concat(values: Sequence[Any], axis: int = 0) -> Tensor:
    return apply("concat", *values, axis=integer(axis, "axis"))


def stack(values: Sequence[Any]) -> Tensor:
    return apply("stack", *values)


def gather(x: Any, indices: Any, axis: int = 0) -> Tensor:
    return apply("gather", x, indices, axis=integer(axis, "axis"))


def to_dense(x: Any, default_value: Any = None) -> Tensor:
    """Of a sparse or ragged tensor."""
    return apply("to_dense", x, *([] if default_value is None else [default_value]))


def split(x: Any, sep: str | bytes | None = None) -> Tensor:
    """A string gives a vector, and a vector a ragged matrix. `sep` defaults to white space."""
    return apply("split", x, separator=sep)


@raises_errors
def to_number(x: Any, out_type: Any = "float32") -> Tensor:
    return apply("to_number", x, dtype=dtype_number(out_type))


@raises_errors
def decode_raw(x: Any, out_type: Any, little_endian: bool = True) -> Tensor:
    return apply("decode_raw", x, dtype=dtype_number(out_type), little_endian=little_endian)


def lookup(
    tokens: Any,
    vocabulary: StoredVocabulary,
    num_oov_buckets: int | None = None,
    default_value: int = -1,
) -> Tensor:
    """Each token's row in the vocabulary's tables, as int64.

    An unknown token gets a bucket by TensorFlow's hash, or `default_value` if there are none.
    Unless they are given, the buckets are those that were stored with the vocabulary.
    """
    if not isinstance(vocabulary, StoredVocabulary):
        raise InvalidArgumentError(
            f"lookup takes a ws.StoredVocabulary(ref, name), not a {type(vocabulary).__name__}; "
            "store it first, with client.save(name, {}, vocabularies={...})"
        )
    return apply(
        "lookup",
        tokens,
        ref=vocabulary.ref,
        name=vocabulary.name,
        num_oov_buckets=integer(num_oov_buckets, "num_oov_buckets"),
        default_value=integer(default_value, "default_value"),
    )
