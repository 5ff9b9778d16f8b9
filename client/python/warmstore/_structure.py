"""Nested state, as named tensors plus one Value that holds the nesting and the plain values.

A tensor's name is the keys that lead to it, joined by "/".
"""

import functools
import sys
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import Any

import numpy as np

from . import _frameworks
from ._composite import RaggedTensor, SparseTensor
from ._errors import InvalidArgumentError
from ._proto.warmstore_tensor_pb2 import Value
from ._sliced import Sliced

MAX_DEPTH = 32

Children = list[tuple[Any, Any]]


def is_tensor(node: object) -> bool:
    return _frameworks.owner_of(node) is not None or isinstance(node, Sliced)


def child_name(parent: str | None, key: object) -> str:
    return str(key) if parent is None else f"{parent}/{key}"


def children_of(node: Any) -> Children | None:
    """(key, child) pairs, or None for a leaf."""
    if isinstance(node, Mapping):
        return list(node.items())
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return list(zip(node._fields, node, strict=True))
    if isinstance(node, list | tuple):
        return list(enumerate(node))
    pytree = _as_pytree(node)
    return pytree[0] if pytree else None


def with_children(node: Any, children: Children) -> Any:
    """`node` with other children: itself if it is mutable, and else a new one of its type."""
    values = [child for _, child in children]
    if isinstance(node, MutableMapping | MutableSequence):
        for key, child in children:
            node[key] = child
        return node
    if isinstance(node, Mapping):
        return type(node)(dict(children))  # type: ignore[call-arg]
    if isinstance(node, tuple):
        return type(node)(*values) if hasattr(node, "_fields") else tuple(values)
    pytree = _as_pytree(node)
    assert pytree
    return pytree[1].unflatten(values)


def _as_pytree(node: object) -> tuple[Children, Any] | None:
    """The top level of a class that is registered with JAX."""
    jax = sys.modules.get("jax")
    if jax is None or node is None or isinstance(node, int | float | str | bytes):
        return None
    pairs, definition = jax.tree_util.tree_flatten_with_path(node, lambda part: part is not node)
    if pairs and not pairs[0][0]:
        return None
    return [(jax.tree_util.keystr(path, simple=True), part) for path, part in pairs], definition


def check_depth(depth: int, name: str | None) -> None:
    if depth > MAX_DEPTH:
        raise InvalidArgumentError(f"{name!r} is nested over the limit of {MAX_DEPTH} levels")


def flatten(state: object) -> tuple[Iterable[tuple[str, Any]], Value | None]:
    """The named tensors, and their nesting unless it is one dict of tensors by name."""
    if isinstance(state, Mapping) and all(
        type(key) is str and is_tensor(value) for key, value in state.items()
    ):
        return state.items(), None
    if is_tensor(state) or children_of(state) is None:
        raise InvalidArgumentError(
            f"state must be a dict, list or tuple of tensors, not {type(state).__name__}"
        )
    tensors: list[tuple[str, Any]] = []
    structure = Value()
    _encode(state, structure, None, tensors, 0)
    return tensors, structure


def encode_plain(node: object, out: Value, name: str) -> None:
    """For metadata, where a scalar tensor stands for its number."""
    _encode(node, out, name, None, 0)


def _encode(
    node: Any, out: Value, name: str | None, tensors: list[tuple[str, Any]] | None, depth: int
) -> None:
    check_depth(depth, name)
    if is_tensor(node) and not isinstance(node, np.str_ | np.bytes_):
        if tensors is not None and name is not None:
            out.tensor = name
            tensors.append((name, node))
            return
        node = _frameworks.as_numpy(node).tolist()
    children = children_of(node)
    if children is None:
        _encode_leaf(node, out, name)
    elif isinstance(node, list | tuple):
        sequence = out.list if isinstance(node, list) else out.tuple
        sequence.SetInParent()
        sequence.field_names.extend(getattr(node, "_fields", ()))
        for key, child in children:
            _encode(child, sequence.items.add(), child_name(name, key), tensors, depth + 1)
    else:
        out.dict.SetInParent()
        for key, child in children:
            _encode(key, out.dict.keys.add(), name, None, depth + 1)
            _encode(child, out.dict.values.add(), child_name(name, key), tensors, depth + 1)


def _encode_leaf(node: object, out: Value, name: str | None) -> None:
    if isinstance(node, bool):
        out.boolean = node
    elif isinstance(node, int) and -(2**63) <= node < 2**63:
        out.integer = node
    elif isinstance(node, int):
        out.big_integer = str(int(node))
    elif isinstance(node, float):
        out.real = node
    elif isinstance(node, str):
        out.text = node
    elif isinstance(node, bytes):
        out.data = bytes(node)
    elif node is not None:
        raise InvalidArgumentError(
            f"{name!r} is a {type(node).__name__}; only tensors, dicts, lists, tuples, numbers, "
            "str, bytes and None can be saved"
        )


def decode(value: Value, tensor_named: Callable[[str], Any] = str) -> Any:
    kind = value.WhichOneof("kind")
    if kind == "tensor":
        return tensor_named(value.tensor)
    if kind == "dict":
        pairs = zip(value.dict.keys, value.dict.values, strict=True)
        return {decode(key): decode(child, tensor_named) for key, child in pairs}
    if kind == "list":
        return [decode(item, tensor_named) for item in value.list.items]
    if kind == "tuple":
        items = [decode(item, tensor_named) for item in value.tuple.items]
        fields = tuple(value.tuple.field_names)
        return _named_tuple(fields)(*items) if fields else tuple(items)
    if kind == "big_integer":
        return int(value.big_integer)
    return getattr(value, kind) if kind else None


@functools.cache
def _named_tuple(fields: tuple[str, ...]) -> Any:
    known: dict[tuple[str, ...], Any] = {
        kind._fields: kind for kind in (SparseTensor, RaggedTensor)
    }
    return known.get(fields) or namedtuple("Saved", fields, rename=True)


def walk(value: Value, name: str | None = None) -> Iterator[tuple[str | None, Value]]:
    """Every node with its name."""
    yield name, value
    sequence = value.tuple if value.HasField("tuple") else value.list
    keys = map(decode, value.dict.keys) if value.HasField("dict") else sequence.field_names
    children = value.dict.values or sequence.items
    for key, child in zip(keys or range(len(children)), children, strict=True):
        yield from walk(child, child_name(name, key))
