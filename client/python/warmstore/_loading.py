"""Rebuilds a version's saved structure, or fills the caller's."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

from . import _calls, _dtypes, _frameworks, _native, _structure
from ._errors import InvalidArgumentError, NotFoundError
from ._proto import warmstore_tensor_pb2 as tensor_pb2
from ._reading import Reading, read_one
from ._saving import box_at
from ._sliced import Sliced

# Gives a part of the result, once the bytes have been fetched.
Pending = Callable[[], Any]


class Loading:
    """One load. Every check is made before the first byte is fetched."""

    def __init__(self, connection: _native.Connection, ref: str, framework: str) -> None:
        self._connection = connection
        self._framework = _frameworks.named(framework)
        shown = _calls.show(connection, ref)
        self.version = shown.version
        self._arrays: dict[str, tensor_pb2.TensorInfo] = {}
        self._structure: tensor_pb2.Value | None = None
        for info in shown.tensors:
            if info.kind == tensor_pb2.KIND_ARRAY:
                self._arrays[info.name] = info
            elif info.kind == tensor_pb2.KIND_STRUCTURE:
                encoding = read_one(connection, self.version, info).tobytes()
                self._structure = tensor_pb2.Value.FromString(encoding)
        self._originals = {info.alias_of for info in self._arrays.values()}
        self._reading = Reading(connection, self.version)
        self._results: list[Any] = []
        self._places: dict[str, int] = {}  # Of new tensors among the results.
        self._filled: defaultdict[str, _frameworks.Ties] = defaultdict(_frameworks.Ties)

    def everything(self) -> Any:
        stored = {name: info for name, info in self._arrays.items() if not info.alias_of}
        self._reading.add_all(stored.values())
        tensors = dict(zip(stored, self._reading.fetch_as(self._framework), strict=True))
        if len(stored) < len(self._arrays):
            tensors = {name: tensors[info.alias_of or name] for name, info in self._arrays.items()}
        return tensors if self._structure is None else self.outline(tensors.__getitem__)

    def named(self, names: Iterable[str]) -> dict[str, Any]:
        places = {name: self._plan_new(name) for name in names}
        return self._finish(lambda: {name: self._results[at] for name, at in places.items()})  # type: ignore[no-any-return]

    def into(self, state: Any) -> Any:
        if _structure.is_tensor(state) or _structure.children_of(state) is None:
            raise InvalidArgumentError(
                f"`into` must be a dict, list or tuple of tensors, not {type(state).__name__}"
            )
        if isinstance(state, MutableMapping) and not state:
            state.update(self.everything())
            return state
        return self._finish(self._plan(state, None, 0))

    def outline(self, tensor_named: Callable[[str], Any]) -> Any:
        """The saved structure, with stand-ins for its tensors."""
        if self._structure is None:
            return {name: tensor_named(name) for name in self._arrays}
        return _structure.decode(self._structure, tensor_named)

    def plan_value(self, name: str) -> Pending:
        return self._plan_replacement(None, name)

    def fetch(self) -> None:
        self._results = self._reading.fetch()
        if self._framework is not _frameworks.NUMPY:
            for place in self._places.values():
                self._results[place] = self._framework.from_numpy(self._results[place])

    def _finish(self, result: Pending) -> Any:
        self.fetch()
        return result()

    def info(self, name: str) -> tensor_pb2.TensorInfo:
        if name not in self._arrays:
            # The server says what is missing, and suggests near names.
            _calls.show(self._connection, _calls.ref_of(self.version), [name])
        return self._arrays[name]

    def _plan_new(self, name: str) -> int:
        """Tied tensors come back as one object, as they were saved."""
        info = self.info(name)
        original = info.alias_of or name
        if original not in self._places:
            self._places[original] = self._reading.add(info)
        return self._places[original]

    def _plan_saved(self, value: tensor_pb2.Value) -> Pending:
        places: dict[str, int] = {}
        _structure.decode(value, lambda name: places.setdefault(name, self._plan_new(name)))
        return lambda: _structure.decode(value, lambda name: self._results[places[name]])

    def _plan(self, node: Any, name: str | None, depth: int) -> Pending:
        _structure.check_depth(depth, name)
        if name is not None and _structure.is_tensor(node):
            return self.plan_tensor(node, name)
        children = _structure.children_of(node)
        if name is not None and (not children or self._is_plain_sequence(node)):
            return self._plan_replacement(node, name)
        plans = [
            (key, self._plan(child, _structure.child_name(name, key), depth + 1))
            for key, child in children or ()
        ]
        return lambda: _structure.with_children(node, [(key, plan()) for key, plan in plans])

    @staticmethod
    def _is_plain_sequence(node: object) -> bool:
        """Such a sequence is one value, whose saved length may differ."""
        plain = int | float | str | bytes
        return type(node) in (list, tuple) and all(isinstance(item, plain) for item in node)  # type: ignore[attr-defined]

    def _plan_replacement(self, node: object, name: str) -> Pending:
        """A plain value or an empty container becomes whatever was saved in its place."""
        if name in self._arrays:
            return self._plan_saved(tensor_pb2.Value(tensor=name))
        saved = self._saved_nodes.get(name)
        if saved is None:
            raise NotFoundError(f"{_calls.ref_of(self.version)} has no value named {name!r}")
        if _structure.children_of(node) == [] and not _structure.children_of(
            _structure.decode(saved)
        ):
            return lambda: node  # Keeps the class of an empty named tuple.
        return self._plan_saved(saved)

    @functools.cached_property
    def _saved_nodes(self) -> dict[str | None, tensor_pb2.Value]:
        return {} if self._structure is None else dict(_structure.walk(self._structure))

    def plan_tensor(self, tensor: Any, name: str) -> Pending:
        info = self.info(name)
        try:
            if not isinstance(tensor, Sliced):
                return self._plan_fill(tensor, info, None)
            _check_shape(tuple(tensor.shape), info)
            parts = [(at, self._plan_fill(part, info, at)) for at, part in tensor.parts]
            return lambda: Sliced(tensor.shape, [(at, part()) for at, part in parts])
        except InvalidArgumentError as error:
            label = f"{name!r} in {_calls.ref_of(self.version)}"
            raise InvalidArgumentError(f"{label}: {error}") from None

    def _plan_fill(self, tensor: Any, info: tensor_pb2.TensorInfo, offset: Any) -> Pending:
        framework = _frameworks.owner_of(tensor)
        if framework is None:
            raise InvalidArgumentError(f"a part is a {type(tensor).__name__}, not a tensor")
        dtype, shape = framework.describe(tensor)
        if dtype != info.dtype:
            raise InvalidArgumentError(
                f"it is {_dtypes.NAMES[info.dtype]}, but its target is {_dtypes.NAMES[dtype]}"
            )
        box = None if offset is None else box_at(offset, shape)
        if box is None:
            _check_shape(shape, info)
        elif any(o < 0 or o + n > end for o, n, end in zip(offset, shape, info.shape, strict=True)):
            raise InvalidArgumentError(
                f"a part of shape {tuple(shape)} at {tuple(offset)} lies outside "
                f"{tuple(info.shape)}"
            )
        framework.check_assignable(tensor)

        memory = framework.memory(tensor)
        if memory is None:
            place = self._reading.add(info, box)
            return lambda: framework.assign(tensor, self._results[place])
        original = info.alias_of or info.name
        is_shared = box is None and original in self._originals
        if not (is_shared and self._filled[original].first_name_of(framework, tensor, "filled")):
            self._reading.add(info, box, memory)
        return lambda: tensor


def _check_shape(shape: _dtypes.Shape, info: tensor_pb2.TensorInfo) -> None:
    if shape != tuple(info.shape):
        raise InvalidArgumentError(
            f"it has shape {tuple(info.shape)}, but its target {tuple(shape)}"
        )
