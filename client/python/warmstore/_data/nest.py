"""Elements: tuples and dicts of leaves. As in tf.data, a list is one leaf, and None is empty."""

import itertools
import operator
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .._composite import RaggedTensor, SparseTensor
from .._errors import InvalidArgumentError
from .._structure import check_depth

Builder = Callable[[Sequence[Any]], Any]


def _children(node: Any) -> list[tuple[Any, Any]] | None:
    """In the order in which they flatten, or None for a leaf."""
    if isinstance(node, Mapping):
        return sorted(node.items(), key=operator.itemgetter(0))
    if isinstance(node, tuple) and not isinstance(node, SparseTensor | RaggedTensor):
        return list(enumerate(node))
    return [] if node is None else None


def _with_paths(node: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    check_depth(len(path), "an element")
    children = _children(node)
    if children is None:
        yield path, node
    for key, child in children or ():
        label = node._fields[key] if hasattr(node, "_fields") else key
        yield from _with_paths(child, (*path, label))


def flatten(element: Any) -> list[Any]:
    return [leaf for _, leaf in _with_paths(element)]


def names(element: Any) -> list[str]:
    """As Keras names a model's inputs."""
    paths = [path or (0,) for path, _ in _with_paths(element)]
    return [
        "input_" * isinstance(path[0], int)
        + "_".join(str(key + 1 if isinstance(key, int) else key) for key in path)
        for path in paths
    ]


def builder(template: Any, leaves: Iterator[Builder]) -> Builder:
    """What makes an element like `template`, with each leaf made by the next of `leaves`."""
    children = _children(template)
    if children is None:
        return next(leaves)
    parts = {key: builder(child, leaves) for key, child in children}
    if isinstance(template, Mapping):
        pairs = [(key, parts[key]) for key in template]
        if isinstance(template, OrderedDict):
            return lambda flat: OrderedDict((key, part(flat)) for key, part in pairs)
        return lambda flat: {key: part(flat) for key, part in pairs}
    if template is None:
        return lambda flat: None
    make = getattr(template, "_make", tuple)
    return lambda flat: make([part(flat) for part in parts.values()])


def pack(template: Any, leaves: Sequence[Any]) -> Any:
    return builder(template, map(operator.itemgetter, itertools.count()))(leaves)


def map_leaves(function: Callable[[Any], Any], element: Any) -> Any:
    return pack(element, [function(leaf) for leaf in flatten(element)])


def flatten_like(template: Any, given: Any, what: str) -> list[Any]:
    """What `given` holds for each of the template's leaves. None stands for all below it."""
    children = _children(template)
    if children is None:
        return [given]
    if given is None:
        return [None] * len(flatten(template))
    others = _children(tuple(given) if isinstance(given, list) else given)
    if others is None or [key for key, _ in others] != [key for key, _ in children]:
        raise InvalidArgumentError(f"{what} is not nested as the elements are: {given!r}")
    return [
        leaf
        for (_, child), (_, other) in zip(children, others, strict=True)
        for leaf in flatten_like(child, other, what)
    ]
