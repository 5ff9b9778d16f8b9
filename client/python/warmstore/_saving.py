"""Builds the messages of a Save stream."""

import functools
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _calls, _dtypes, _frameworks, _native, _structure
from ._calls import MESSAGE_BYTES
from ._data.iterator import Position, states_of
from ._dtypes import Array
from ._errors import InvalidArgumentError
from ._proto import warmstore_bundle_pb2 as bundle_pb2
from ._proto import warmstore_tensor_pb2 as tensor_pb2
from ._sliced import Sliced
from ._vocabulary import VocabularyLike, add_vocabularies, described

Payload = Array | bytes | Callable[[], Array | bytes]

# More than the declaration of a tensor or a slice takes, apart from its name.
_DECLARATION_BYTES = 128


class SaveStream:
    """Borrows the tensors that it is given until its request has been sent, or has `copy` them."""

    def __init__(
        self,
        first: bundle_pb2.SaveRequest | None = None,
        copy: Callable[[list[Payload]], list[Payload]] = list,
    ) -> None:
        self.request = _native.Request()
        self._message = bundle_pb2.SaveRequest() if first is None else first
        self._copy = copy
        self._message_bytes = 0
        self._payloads: list[Payload] = []
        self._ties = _frameworks.Ties()

    def add_state(self, state: object) -> None:
        tensors, structure = _structure.flatten(state)
        self.add_tensors(tensors)
        if structure is not None:
            self.add_blob("", tensor_pb2.KIND_STRUCTURE, structure.SerializeToString())

    def add_tensors(self, tensors: Iterable[tuple[str, Any]]) -> None:
        for name, tensor in tensors:
            declaration = self._declare(name)
            try:
                if isinstance(tensor, Sliced):
                    self._add_sliced(declaration, tensor)
                else:
                    self._add_whole(declaration, name, tensor)
            except InvalidArgumentError as error:
                raise InvalidArgumentError(f"{name!r}: {error}") from None

    def add_row_updates(self, updates: Mapping[str, tuple[object, object]]) -> None:
        for name, (given_ids, given_rows) in updates.items():
            ids = _frameworks.as_ids(given_ids, f"the rows to update in {name!r}")
            rows = _frameworks.as_numpy(given_rows)
            if rows.shape[:1] != ids.shape or rows.dtype not in _dtypes.PLAIN_NUMBERS:
                raise InvalidArgumentError(
                    f"{name!r}: {len(ids)} ids need as many rows of numbers, "
                    f"not {rows.dtype} of shape {rows.shape}"
                )
            declaration = self._declare(name)
            declaration.updates_rows = True
            declaration.info.dtype = _dtypes.PLAIN_NUMBERS[rows.dtype]  # type: ignore[assignment]
            declaration.info.shape.extend(rows.shape)
            if (ids[1:] < ids[:-1]).any():
                order = ids.argsort()
                ids, rows = ids[order], rows.take(order, axis=0)
            self._payloads += [ids, rows]

    def add_blob(self, name: str, kind: tensor_pb2.TensorKind, contents: bytes) -> None:
        info = self._declare(name).info
        info.kind, info.dtype = kind, tensor_pb2.DTYPE_UINT8
        info.shape.append(len(contents))
        self._payloads.append(contents)

    def add_files(self, files: Mapping[str, bytes | str]) -> None:
        for name, contents in files.items():
            data = contents.encode() if isinstance(contents, str) else bytes(memoryview(contents))
            self.add_blob(name, tensor_pb2.KIND_FILE, data)

    def add_iterators(self, iterators: Mapping[str, Position]) -> None:
        for name, position in iterators.items():
            states = states_of(position)
            parts = dict(part for state in states for part in _native.stored_parts(name, state))
            if sum("/rank-" in part for part in parts) != len(states):
                raise InvalidArgumentError(f"two positions of {name!r} are of one rank")
            for part, contents in parts.items():
                self.add_blob(part, tensor_pb2.KIND_ITERATOR, contents)

    def add_vocabularies(self, vocabularies: Mapping[str, VocabularyLike]) -> None:
        for name, given in vocabularies.items():
            vocabulary = described(given)
            declaration = self._message.vocabulary
            declaration.name = name
            declaration.layout.leading_rows = vocabulary.leading_rows or 0
            declaration.layout.oov_buckets = vocabulary.oov_buckets or 0
            for tensor, axis in vocabulary.indexes:
                declaration.layout.indexes.add(tensor=tensor, axis=axis)
            self.flush()
            field = bundle_pb2.SaveRequest.TOKENS_FIELD_NUMBER
            add_vocabularies(self.request, {field: vocabulary}, for_model=True)

    def flush(self) -> None:
        self.request.add_message(self._message.SerializeToString())
        self.request.add_payloads(self._copy(self._payloads))
        self._message, self._message_bytes, self._payloads = bundle_pb2.SaveRequest(), 0, []

    def commit(self) -> _native.Request:
        self.flush()
        self._message.commit = True
        self.flush()
        return self.request

    def _declare(self, name: str) -> bundle_pb2.TensorDeclaration:
        if self._message_bytes > MESSAGE_BYTES // 4:  # A character takes up to four bytes.
            self.flush()
        self._message_bytes += len(name) + _DECLARATION_BYTES
        declaration = self._message.tensors.add()
        declaration.info.name = name
        return declaration

    def _add_whole(self, declaration: bundle_pb2.TensorDeclaration, name: str, tensor: Any) -> None:
        framework = _owner_of(tensor)
        info = declaration.info
        dtype, shape = framework.describe(tensor)
        info.dtype = dtype  # type: ignore[assignment]
        info.shape.extend(shape)
        original = self._ties.first_name_of(framework, tensor, name)
        if original and original != name:
            info.alias_of = original
        elif dtype == tensor_pb2.DTYPE_STRING:
            declaration.slices.add(byte_size=self._add_strings(framework.to_numpy(tensor)))
        else:
            self._add_elements(framework, tensor)

    def _add_sliced(self, declaration: bundle_pb2.TensorDeclaration, tensor: Sliced) -> None:
        if not tensor.parts:
            raise InvalidArgumentError("ws.Sliced needs at least one part")
        info = declaration.info
        info.shape.extend(tensor.shape)
        self._message_bytes += len(tensor.parts) * _DECLARATION_BYTES
        for offset, part in tensor.parts:
            framework = _owner_of(part)
            dtype, shape = framework.describe(part)
            if info.dtype not in (0, dtype):
                names = _dtypes.NAMES[info.dtype], _dtypes.NAMES[dtype]
                raise InvalidArgumentError("its parts are of both {} and {}".format(*names))
            info.dtype = dtype  # type: ignore[assignment]
            piece = declaration.slices.add(box=box_at(offset, shape))
            if dtype == tensor_pb2.DTYPE_STRING:
                piece.byte_size = self._add_strings(framework.to_numpy(part))
            else:
                self._add_elements(framework, part)

    def _add_elements(self, framework: _frameworks.Framework, tensor: Any) -> None:
        memory = framework.memory(tensor)
        # A tensor that must be copied is copied when its turn comes, so one copy exists at a time.
        self._payloads.append(
            functools.partial(framework.to_numpy, tensor) if memory is None else memory
        )

    def _add_strings(self, strings: Array) -> int:
        encoding = _native.encode_strings(strings.ravel().tolist())
        self._payloads.append(encoding)
        return encoding.size


def _owner_of(tensor: object) -> _frameworks.Framework:
    framework = _frameworks.owner_of(tensor)
    if framework is None:
        raise InvalidArgumentError(f"it is a {type(tensor).__name__}, not a tensor")
    if isinstance(tensor, np.ma.MaskedArray):
        raise InvalidArgumentError("a masked array would lose its mask; save its data and its mask")
    return framework


def box_at(offset: Sequence[int], shape: Sequence[int]) -> tensor_pb2.Box:
    if len(offset) != len(shape):
        raise InvalidArgumentError(
            f"a part of shape {tuple(shape)} cannot lie at the offset {tuple(offset)}"
        )
    return tensor_pb2.Box(start=offset, size=shape)


def first_message(
    connection: _native.Connection,
    name: str,
    step: int | None,
    base: str | None,
    metadata: Mapping[str, object] | None,
) -> bundle_pb2.SaveRequest:
    message = bundle_pb2.SaveRequest(name=name, step=as_step(step), version_id=os.urandom(16))
    for key, value in (metadata or {}).items():
        _structure.encode_plain(value, message.metadata[key], key)
    if base is not None:
        version = _calls.show(connection, base, version_only=True).version
        message.base, message.base_id = _calls.ref_of(version), version.id
    return message


def as_step(step: int | None) -> int | None:
    """Takes a framework's scalar too."""
    return None if step is None else operator.index(step)
