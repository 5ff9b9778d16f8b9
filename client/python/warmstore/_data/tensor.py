"""The symbolic tensors that a traced function is called with."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .. import _dtypes, _frameworks, _native
from .._composite import SparseTensor, as_composite
from .._errors import InvalidArgumentError
from .._proto.warmstore_tensor_pb2 import DTYPE_STRING
from . import nest
from .graph import Node, Value, describe, integer
from .specs import PartialShape, specs_like

_LARGEST = 2**63 - 1
_LONGEST_LITERAL = 256


class UntraceableError(InvalidArgumentError, TypeError):
    """A function does something with a symbolic tensor that the server cannot do."""


class _NoSuchMemberError(UntraceableError, AttributeError):
    pass


def apply(op: str, *inputs: Any, **attributes: Any) -> "Tensor":
    return Tensor(Node(op, [as_value(value) for value in inputs], **attributes))


def _operator(op: str, swaps: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda self, other: apply(op, other, self) if swaps else apply(op, self, other)


def _refusal(what: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise UntraceableError(
            f"{what} cannot be traced, as the server runs the function and not Python; {remedy}"
        )

    return refuse


def _part(name: str) -> Any:
    return property(lambda self: apply("part", self, name=name))


class Tensor(Value):
    """Stands for a dense, sparse or ragged tensor of each element. It has Python's operators."""

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __hash__ = _refusal("a dict or set look-up", "use ws.gather or ws.lookup")

    __bool__ = _refusal(
        "an `if`, `and`, `or` or `not` on a value", "use ws.where(condition, a, b), or &, | and ~"
    )
    __len__ = _refusal("len()", "use ws.length")
    __iter__ = _refusal("a loop over a value", "index it, or use an op such as ws.reduce_sum")
    __index__ = __int__ = __float__ = _refusal(
        "turning a value into a Python number", "use ws.cast"
    )
    __array__ = __array_function__ = _refusal(
        "a NumPy call", "use an operator or an op such as ws.sqrt or ws.reduce_sum"
    )
    __format__ = _refusal("a value in an f-string", "join strings with +")
    # So that `array + tensor` comes to __radd__, while np.sqrt(tensor) comes to __array__.
    __array_priority__ = 100

    indices, values, dense_shape = _part("indices"), _part("values"), _part("dense_shape")
    row_splits, flat_values = _part("row_splits"), _part("flat_values")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise _NoSuchMemberError(
                f"a symbolic tensor has no `{name}`, as the server runs the function and not "
                "Python; use an op such as ws.cast, ws.split or ws.reduce_sum"
            )

    def __neg__(self) -> "Tensor":
        return apply("negative", self)

    def __abs__(self) -> "Tensor":
        return apply("abs", self)

    def __invert__(self) -> "Tensor":
        return apply("not", self)

    def __getitem__(self, index: Any) -> "Tensor":
        keys = index if isinstance(index, tuple) else (index,)
        split = next((place for place, key in enumerate(keys) if key is Ellipsis), len(keys))
        front, back = keys[:split], keys[split + 1 :]
        if len(keys) > 1 and any(isinstance(key, list) or getattr(key, "ndim", 0) for key in keys):
            raise UntraceableError("a list cannot be one of several indices; use ws.gather")
        # From the inside out, so that no index moves the axes of those that are still to come.
        result, axis = self, sum(key is not None for key in front)
        for key in reversed(front):
            axis -= key is not None
            result = _indexed(result, key, axis)
        axis = -1 - sum(key is not None for key in back)
        for key in back:
            axis += key is not None
            result = _indexed(result, key, axis)
        return result

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._spec().dtype
        return dtype

    @property
    def shape(self) -> PartialShape:
        """As far as it is known while tracing. `ws.shape` gives each element's."""
        shape: PartialShape = self._spec().shape
        return shape

    def _spec(self) -> Any:
        return specs_like(self, describe(Value(Node("from_list", [self]))).leaves)

    def __repr__(self) -> str:
        return "<tensor>"


def _indexed(tensor: Tensor, key: Any, axis: int) -> Tensor:
    if key is None:
        return apply("expand_dims", tensor, axis=axis)
    if key is Ellipsis:
        raise InvalidArgumentError("an index takes only one ellipsis")
    if not isinstance(key, slice):
        return apply("gather", tensor, key, axis=axis)
    step = integer(1 if key.step is None else key.step, "a slice's step") or 0
    first, last = (0, _LARGEST) if step > 0 else (_LARGEST, -_LARGEST)
    start, stop = first if key.start is None else key.start, last if key.stop is None else key.stop
    return apply("slice", tensor, start, stop, step=step, axis=axis)


def constant(value: Any, dtype: int | None = None) -> Tensor:
    """A copy of anything that NumPy can make an array of."""
    if isinstance(value, str | bytes) or (
        isinstance(value, list | tuple) and isinstance(_first_in(value), str | bytes)
    ):
        value = np.array(value, object)
    array = np.asarray(value, _dtypes.NUMPY[dtype]) if dtype else _frameworks.as_numpy(value)
    number = _dtypes.number_of(array.dtype)
    node = Node("constant", dtype=number, shape=list(array.shape))
    node.contents = (
        _native.encode_strings(array.ravel().tolist()) if number == DTYPE_STRING else array.copy()
    )
    return Tensor(node)


def _first_in(value: Any) -> Any:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return value


def _holds_values(value: Any) -> bool:
    return isinstance(value, Value) or (
        isinstance(value, list | tuple) and any(map(_holds_values, value))
    )


def _plain_numbers(value: Any) -> Tensor:
    """They are int32 or float32, unless they meet a tensor of another dtype."""
    array = np.asarray(value)
    if array.dtype.kind not in "if":
        return constant(array)
    if array.size <= _LONGEST_LITERAL:
        return apply("literal", value=array.ravel().tolist(), shape=list(array.shape))
    narrow = array.astype(np.int32 if array.dtype.kind == "i" else np.float32)
    return constant(narrow if array.dtype.kind == "f" or (narrow == array).all() else array)


def as_value(value: Any) -> Value:
    if isinstance(value, Value):
        return value
    if (parts := as_composite(value)) is not None:
        return apply("sparse" if isinstance(parts, SparseTensor) else "ragged", *parts)
    if _holds_values(value):
        return apply("stack", *value)
    if isinstance(value, range):
        value = list(value)
    if type(_first_in(value)) in (int, float, list):
        return _plain_numbers(value)
    return constant(os.fspath(value) if isinstance(value, os.PathLike) else value)


def as_element(element: Any) -> Any:
    return nest.map_leaves(as_value, element)
