"""A pipeline as a graph of nodes, and as the message that the server takes."""

import copy
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .. import _native
from .._dtypes import Array
from .._errors import InvalidArgumentError
from .._proto import warmstore_dataset_pb2 as dataset_pb2

_ALIGNMENT = 16
_LARGEST_INLINE_BYTES = 1024


class Value:
    """One output of a node."""

    def __init__(self, node: "Node", index: int = 0) -> None:
        self._node, self._index = node, index

    def _rebound(self, node: "Node", index: int) -> Self:
        """Another output, of the same kind."""
        other = copy.copy(self)
        other._node, other._index = node, index
        return other


class Function(NamedTuple):
    arguments: "Arguments"
    results: Sequence[Value]


class Node:
    """An attribute is an int, float, str or bytes, a list of those, or None to leave it out."""

    def __init__(
        self,
        op: str,
        inputs: Sequence[Value] = (),
        functions: Sequence[Function] = (),
        num_outputs: int = 1,
        **attributes: Any,
    ) -> None:
        self.op, self.inputs, self.functions = op, inputs, functions
        self.num_outputs, self.attributes = num_outputs, attributes
        self.contents: Array | None = None  # Of a constant.
        # The arguments that it depends on. It is computed outside every function that it can be.
        self.free: frozenset[Arguments] = _free_in(inputs).union(
            *(_free_in(f.results) - {f.arguments} for f in functions)
        )


class Arguments(Node):
    """Those of one traced function. `source` is a dataset of such arguments, if there is one."""

    def __init__(self, count: int, source: Value | None) -> None:
        super().__init__("", num_outputs=count)
        self.source = source
        self.free = frozenset({self}) | (source._node.free if source else set())


def _free_in(values: Iterable[Value]) -> frozenset[Arguments]:
    return frozenset().union(*(value._node.free for value in values))


class Serialized:
    """The Function that returns a dataset, and the payloads that its large constants lie in."""

    def __init__(self, dataset: Value) -> None:
        if dataset._node.free:
            raise InvalidArgumentError("a value of one traced function is used outside it")
        self.payloads: list[Any] = []
        self._size = 0
        message = dataset_pb2.Function()
        self._write(Function(Arguments(0, None), [dataset]), message, is_outermost=True)
        self.graph = message.SerializeToString()

    def _write(
        self, function: Function, out: dataset_pb2.Function, is_outermost: bool = False
    ) -> list[Value]:
        """Returns the values that it captures."""
        nodes: dict[Node, list[list[Value]]] = {}
        messages: dict[Node, dataset_pb2.Node] = {}
        captures: dict[tuple[Node, int], Value] = {}
        # Without recursion, as a pipeline can be longer than Python's stack.
        pending = [(value, False) for value in reversed(function.results)]
        while pending:
            value, is_ready = pending.pop()
            node = value._node
            if is_ready:
                out.nodes.append(messages.pop(node))
                nodes[node] = nodes.pop(node)
            elif not is_outermost and function.arguments not in node.free:
                captures[node, value._index] = value
            elif node is not function.arguments and node not in nodes:
                message = messages[node] = self._message_of(node)
                nodes[node] = [
                    self._write(inner, message.functions.add()) for inner in node.functions
                ]
                needed = [*node.inputs, *(value for captured in nodes[node] for value in captured)]
                pending += [(value, True), *((other, False) for other in reversed(needed))]

        out.num_arguments = function.arguments.num_outputs
        outputs = [(function.arguments, index) for index in range(out.num_arguments)]
        order = [
            *outputs,
            *captures,
            *((node, i) for node in nodes for i in range(node.num_outputs)),
        ]
        numbers = {output: number for number, output in enumerate(order)}

        def numbers_of(values: Iterable[Value]) -> list[int]:
            return [numbers[value._node, value._index] for value in values]

        for (node, captured), message in zip(nodes.items(), out.nodes, strict=True):
            message.inputs.extend(numbers_of(node.inputs))
            for inner, values in zip(message.functions, captured, strict=True):
                inner.captures.extend(numbers_of(values))
        out.results.extend(numbers_of(function.results))
        return list(captures.values())

    def _message_of(self, node: Node) -> dataset_pb2.Node:
        message = dataset_pb2.Node(op=node.op)
        for name, value in (node.attributes | self._place(node.contents)).items():
            for item in [] if value is None else value if isinstance(value, list) else [value]:
                _append(item, message.attributes[name])
        return message

    def _place(self, contents: Array | None) -> dict[str, Any]:
        if contents is None:
            return {}
        if contents.nbytes <= _LARGEST_INLINE_BYTES:
            return {"bytes": contents.tobytes()}
        offset, padding = self._size, bytes(-contents.nbytes % _ALIGNMENT)
        self.payloads += [contents, padding]
        self._size += contents.nbytes + len(padding)
        return {"offset": offset, "size": contents.nbytes}

    def request(self, options: dataset_pb2.IterateRequest) -> _native.Request:
        request = _native.Request()
        request.add_message(options.SerializeToString())
        request.add_array([options.PIPELINE_FIELD_NUMBER], self.graph)
        request.add_payloads(self.payloads)
        return request


def _append(item: Any, attribute: dataset_pb2.Attribute) -> None:
    if isinstance(item, str | bytes):
        attribute.texts.append(item.encode() if isinstance(item, str) else item)
    elif isinstance(item, float | np.floating):
        attribute.reals.append(float(item))
    else:
        attribute.ints.append(int(item) if isinstance(item, np.bool_) else operator.index(item))


def integer(value: Any, what: str) -> int | None:
    """For an attribute that cannot be a float, or depend on an element. None stays None."""
    try:
        return None if value is None else operator.index(value)
    except TypeError:
        raise InvalidArgumentError(f"{what} must be an integer, not {value!r}") from None


def describe(dataset: Value) -> dataset_pb2.DatasetDescription:
    """Checks it as the server would. One within a function is checked within that."""
    while dataset._node.free:
        innermost = max(dataset._node.free, key=lambda arguments: len(arguments.free))
        if innermost.source is None:
            raise InvalidArgumentError(
                "within a reducer, dtypes and shapes are not known while tracing"
            )
        dataset = Value(Node("flat_map", [innermost.source], [Function(innermost, [dataset])]))
    return dataset_pb2.DatasetDescription.FromString(
        _native.describe_pipeline(Serialized(dataset).graph)
    )
