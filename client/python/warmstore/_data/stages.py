"""What every dataset has, and the tracing of the functions that its stages call."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

from .._errors import InvalidArgumentError
from . import nest
from .graph import Arguments, Function, Node, Value, describe
from .specs import Description
from .tensor import Tensor, UntraceableError, as_element, as_value

# In a dataset's template, stands for any tensor.
LEAF = Tensor(Node(""))


class Stage(Value):
    """A dataset. `_element` is nested as its elements are, with a value of each leaf's kind."""

    def __init__(self, node: Node, element: Any) -> None:
        super().__init__(node)
        self._element = element

    @classmethod
    def _of(
        cls,
        op: str,
        element: Any,
        *inputs: Any,
        functions: Sequence[Function] = (),
        **attributes: Any,
    ) -> Self:
        return cls(
            Node(op, [as_value(value) for value in inputs], functions, **attributes), element
        )

    def _then(
        self, op: str, *inputs: Any, functions: Sequence[Function] = (), **attributes: Any
    ) -> Self:
        """A stage whose elements are nested as these are."""
        return self._of(op, self._element, self, *inputs, functions=functions, **attributes)

    def _trace(self, function: Callable[..., Any]) -> tuple[Function, Any]:
        return trace(function, self._element, self)

    @property
    def element_spec(self) -> Any:
        """Nested as the elements are, with a spec for each leaf."""
        return self._describe().element_spec

    @property
    def leaf_names(self) -> list[str]:
        """As leaves flatten: dict keys sorted, and positions as input_1, input_2 and so on."""
        return nest.names(self._element)

    def cardinality(self) -> int:
        """How many elements there are, or `ws.INFINITE_CARDINALITY` or `ws.UNKNOWN_CARDINALITY`."""
        return self._describe().cardinality

    def is_shuffled(self) -> bool:
        """Whether a shuffle lies on the elements' way, even inside a flat_map or interleave."""
        return self._describe().is_shuffled

    def plan(self) -> str:
        """The stages as the server runs them, one on each line."""
        return self._describe().plan

    def _describe(self) -> Description:
        return Description.of(self._element, describe(self))

    def __iter__(self) -> NoReturn:
        raise UntraceableError(
            "a dataset runs on a server; use client.iterate(dataset), or within a function "
            "flat_map or batch"
        )

    def __repr__(self) -> str:
        return f"<dataset of {self._element!r}>"


def trace(function: Callable[..., Any], element: Any, source: Stage | None) -> tuple[Function, Any]:
    """Calls `function` on symbols, and returns its graph and result. A plain tuple is unpacked."""
    leaves = nest.flatten(element)
    arguments = Arguments(len(leaves), source)
    given = nest.pack(element, [leaf._rebound(arguments, i) for i, leaf in enumerate(leaves)])
    result = function(*given) if type(given) is tuple else function(given)
    result = as_element(tuple(result) if isinstance(result, list) else result)
    return Function(arguments, nest.flatten(result)), result


def element_of(result: Any, what: str) -> Any:
    """The template of a dataset that a function has returned."""
    if not isinstance(result, Stage):
        raise InvalidArgumentError(f"{what} must return a dataset, not {result!r}")
    return result._element


def outline(element: Any) -> Any:
    """Equal for elements that are nested alike."""
    return nest.map_leaves(
        lambda leaf: [outline(leaf._element)] if isinstance(leaf, Stage) else "tensor", element
    )


def shared_element(elements: Sequence[Any], op: str) -> Any:
    first = outline(elements[0]) if len(elements) > 1 else None
    for other in elements[1:]:
        if outline(other) != first:
            raise InvalidArgumentError(
                f"{op} takes elements that are nested alike, not {elements[0]!r} and {other!r}"
            )
    return elements[0]
