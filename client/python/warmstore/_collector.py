"""Collects batches of outputs into one version."""

import contextlib
import queue
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from types import TracebackType
from typing import Any, Self

import numpy as np

from . import _frameworks, _structure
from ._composite import RaggedTensor, SparseTensor, as_composite
from ._errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    raises_errors,
)
from ._saving import SaveStream
from ._sliced import Sliced
from ._writer import Writer

_BATCHES_AHEAD = 4
_OPEN = -1  # As a first length, means as far as the parts reach.


class _Dense:
    """A leaf of every batch. `place` gives the parts to save, and `finish` the last of them."""

    def __init__(self, name: str, first: Any) -> None:
        self.name, self.empty, self.end = name, first[:0].copy(), 0
        self.is_hollow = 0 in first.shape[1:]  # The server cannot count rows that have no bytes.

    def place(self, rows: Any, offset: int) -> Any:
        if not isinstance(rows, np.ndarray) or (rows.dtype, rows.shape[1:]) != (
            self.empty.dtype,
            self.empty.shape[1:],
        ):
            raise InvalidArgumentError(
                f"{self.name!r} has rows of {self.empty.dtype} {self.empty.shape[1:]} in the "
                "first batch, and others now"
            )
        self.end = max(self.end, offset + len(rows))
        if self.is_hollow:
            return None
        return Sliced((_OPEN, *rows.shape[1:]), [((offset, *[0] * (rows.ndim - 1)), rows)])

    def finish(self) -> Any:
        if self.is_hollow:
            return self.empty.reshape(self.end, *self.empty.shape[1:])
        return self.place(self.empty, 0)


class _Sparse:
    def __init__(self, name: str, first: SparseTensor) -> None:
        self.name, self.shape, self.size = name, np.array([0, *first.dense_shape[1:]], np.int64), 0
        self.indices, self.values = _Dense(name, first.indices), _Dense(name, first.values)

    def place(self, rows: Any, offset: int) -> Any:
        if not isinstance(rows, SparseTensor) or list(rows.dense_shape[1:]) != list(self.shape[1:]):
            raise InvalidArgumentError(
                f"{self.name!r} has sparse rows of shape {self.shape[1:].tolist()} in the first "
                "batch, and others now"
            )
        rows.indices[:, 0] += offset
        parts = (
            self.indices.place(rows.indices, self.size),
            self.values.place(rows.values, self.size),
        )
        self.shape[0] += rows.dense_shape[0]
        self.size += len(rows.values)
        return SparseTensor(*parts, None)

    def finish(self) -> Any:
        return SparseTensor(self.indices.finish(), self.values.finish(), self.shape)


class _Ragged:
    def __init__(self, name: str, first: RaggedTensor) -> None:
        self.name, self.size = name, 0
        self.values, self.splits = _column(name, first.values), _Dense(name, first.row_splits)

    def place(self, rows: Any, offset: int) -> Any:
        if not isinstance(rows, RaggedTensor):
            raise InvalidArgumentError(
                f"{self.name!r} is ragged in the first batch, and is not now"
            )
        parts = (
            self.values.place(rows.values, self.size),
            self.splits.place(rows.row_splits[1:] + self.size, offset + 1),
        )
        self.size += _length(rows.values)
        return RaggedTensor(*parts)

    def finish(self) -> Any:
        return RaggedTensor(self.values.finish(), self.splits.place(np.zeros(1, np.int64), 0))


def _column(name: str, first: Any) -> Any:
    kind = (
        _Sparse
        if isinstance(first, SparseTensor)
        else _Ragged
        if isinstance(first, RaggedTensor)
        else _Dense
    )
    return kind(name, first)


def _copied(leaf: Any) -> Any:
    parts = as_composite(leaf)
    if isinstance(parts, SparseTensor):
        shape = np.array(parts.dense_shape, np.int64)
        indices = np.array(parts.indices, np.int64).reshape(-1, len(shape))
        values = _copied(parts.values)
        if len(indices) != len(values) or ((indices < 0) | (indices >= shape)).any():
            raise InvalidArgumentError(
                f"a sparse tensor needs an index within {shape.tolist()} for each of its values"
            )
        return SparseTensor(indices, values, shape)
    if isinstance(parts, RaggedTensor):
        values, splits = _copied(parts.values), np.array(parts.row_splits, np.int64)
        if [*splits[:1], *splits[-1:]] != [0, _length(values)] or (np.diff(splits) < 0).any():
            raise InvalidArgumentError(
                f"a ragged tensor's row_splits must ascend from 0 to {_length(values)}"
            )
        return RaggedTensor(values, splits)
    array = _frameworks.as_numpy(leaf)
    if array.ndim == 0:
        raise InvalidArgumentError("a batch's tensors need a first axis, but one is a scalar")
    return array.astype(object if array.dtype.kind in "SUT" else array.dtype)


def _length(leaf: Any) -> int:
    if isinstance(leaf, SparseTensor):
        return int(leaf.dense_shape[0])
    return len(leaf.row_splits) - 1 if isinstance(leaf, RaggedTensor) else len(leaf)


def _map(function: Callable[[str, Any], Any], node: Any, name: str | None = None) -> Any:
    """A list of numbers is one leaf."""
    is_leaf = as_composite(node) is not None or (
        isinstance(node, list) and np.isscalar(next(iter(node), 0))
    )
    children = None if is_leaf else _structure.children_of(node)
    if children is None:
        return {"outputs": function("outputs", node)} if name is None else function(name, node)
    mapped = {
        key: _map(function, child, _structure.child_name(name, key)) for key, child in children
    }
    return (
        mapped if isinstance(node, Mapping) else getattr(node, "_make", type(node))(mapped.values())
    )


class Collector:
    """Made by `Client.collector`, for one thread. Leaving the block commits, and sets `ref`.

    Batches are copied, and sent in the background. The next call raises a failure or stall there.
    """

    def __init__(self, writer: Writer, num_rows: int | None, timeout: float) -> None:
        self.ref: str | None = None
        self._writer, self._num_rows, self._timeout = writer, num_rows, timeout
        self._template: Any = None
        self._columns: dict[str, Any] = {}
        self._end = self._end_in_order = 0
        self._early: dict[int, dict[str, Any]] = {}
        self._jobs: queue.Queue[Callable[[], str | None]] = queue.Queue(_BATCHES_AHEAD)
        self._outcome: Future[str] = Future()
        self._is_open = True
        self._is_abandoned = False
        threading.Thread(target=self._work, daemon=True).start()

    def append(self, batch: Any) -> None:
        """Writes nested dense, sparse or ragged tensors after the last row so far."""
        self.write(self._end, batch)

    @raises_errors
    def write(self, offset: int, batch: Any) -> None:
        """Writes from row `offset` on. A sparse or ragged batch is held until its turn."""
        leaves: dict[str, Any] = {}
        template = _map(lambda name, leaf: leaves.setdefault(name, _copied(leaf)), batch)
        if not self._columns:
            self._template, self._columns = (
                template,
                {name: _column(name, leaf) for name, leaf in leaves.items()},
            )
        lengths = {name: _length(leaf) for name, leaf in leaves.items()}
        if leaves.keys() != self._columns.keys() or len(set(lengths.values())) != 1:
            raise InvalidArgumentError(
                f"each batch needs {list(self._columns)} with as many rows each, not {lengths}"
            )
        end = offset + max(lengths.values())
        if offset < 0 or (self._num_rows is not None and end > self._num_rows):
            raise InvalidArgumentError(
                f"rows {offset} to {end} lie outside the {self._num_rows} rows"
            )
        if all(isinstance(column, _Dense) for column in self._columns.values()):
            self._send(leaves, offset)
        elif end > offset and (offset < self._end_in_order or offset in self._early):
            raise InvalidArgumentError(f"row {offset} is written twice")
        elif end > offset:
            self._early[offset] = leaves
        self._end = max(self._end, end)
        while (next_leaves := self._early.get(self._end_in_order)) is not None:
            self._send(next_leaves, self._end_in_order)
            del self._early[self._end_in_order]
            self._end_in_order += max(map(_length, next_leaves.values()))

    def _send(self, leaves: dict[str, Any], offset: int) -> None:
        stream = SaveStream()
        stream.add_tensors(
            _structure.flatten(
                {name: self._columns[name].place(leaf, offset) for name, leaf in leaves.items()}
            )[0]
        )
        self._submit(lambda: self._writer.send(stream))

    @raises_errors
    def commit(self) -> str:
        """Waits until the version is durable, and returns its ref."""
        try:
            if not self._columns or self._early or self._num_rows not in (None, self._end):
                raise InvalidArgumentError(
                    f"nothing is written at row {self._end_in_order if self._early else self._end}"
                )
            last = _map(lambda name, _: self._columns[name].finish(), self._template)
            self._submit(lambda: self._writer.put_state(last))
            self._submit(self._writer.commit)
            self.ref = self._outcome.result(self._timeout)
            return self.ref
        except TimeoutError:
            raise self._stall() from None
        finally:
            self._close()

    def abort(self) -> None:
        """Saves nothing, unless it has committed."""
        self._is_abandoned = True
        self._close()

    def _close(self) -> None:
        self._is_open = False
        with contextlib.suppress(queue.Full):
            self._jobs.put_nowait(lambda: None)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            self.abort()
        elif self.ref is None and not self._is_abandoned:
            self.commit()

    def _stall(self) -> DeadlineExceededError:
        self._close()
        return DeadlineExceededError(f"the server has taken nothing for {self._timeout} seconds")

    def _submit(self, job: Callable[[], str | None]) -> None:
        if self._outcome.done():
            self._outcome.result()
        if not self._is_open:
            raise FailedPreconditionError("the collector has already committed or aborted")
        try:
            self._jobs.put(job, timeout=self._timeout)
        except queue.Full:
            raise self._stall() from None

    def _work(self) -> None:
        # After a failure it goes on taking jobs, so that no caller waits for room.
        for job in iter(self._jobs.get, None):
            if not self._is_open:
                break
            try:
                if not self._outcome.done() and (ref := job()) is not None:
                    self._outcome.set_result(ref)
            except Exception as error:
                self._outcome.set_exception(error)
        self._writer.abort()
