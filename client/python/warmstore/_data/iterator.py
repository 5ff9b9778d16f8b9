"""A running dataset."""

import collections
import contextlib
import operator
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from .. import _calls, _dtypes, _frameworks, _native
from .._composite import RaggedTensor, SparseTensor
from .._errors import (
    AbortedError,
    Error,
    InvalidArgumentError,
    OutOfRangeError,
    ResourceExhaustedError,
    raises_errors,
)
from .._proto import warmstore_dataset_pb2 as dataset_pb2
from .._proto.warmstore_tensor_pb2 import DTYPE_INT64, DTYPE_STRING
from . import nest
from .specs import Description


class StageTime(NamedTuple):
    """`seconds` leaves out the time in the stage's inputs."""

    stage: str
    elements: int
    seconds: float


@runtime_checkable
class HasState(Protocol):
    def state(self) -> bytes: ...


# An iterator or its state, or those of several ranks.
Position = HasState | bytes | Sequence[HasState | bytes]


def states_of(position: Position) -> list[bytes]:
    if isinstance(position, bytes | bytearray | memoryview):
        return [bytes(position)]
    if isinstance(position, list | tuple):
        if not position:
            raise InvalidArgumentError(
                "an empty list is no position; give an iterator or its state"
            )
        return [state for one in position for state in states_of(one)]
    if not isinstance(position, HasState):
        raise InvalidArgumentError(
            f"a {type(position).__name__} has no exact position, as one that works ahead does not "
            "know what has been trained on; use client.iterate or ws.torch.DataLoader"
        )
    return [position.state()]


def _leaf_builder(leaf: dataset_pb2.LeafSpec, dtypes: list[int]) -> nest.Builder:
    """Adds the dtypes of the leaf's arrays."""
    first = len(dtypes)
    dtypes += [leaf.dtype] + [DTYPE_INT64] * (
        2 if leaf.kind == dataset_pb2.LEAF_SPARSE else leaf.ragged_rank
    )
    if leaf.kind == dataset_pb2.LEAF_SPARSE:
        return lambda arrays: SparseTensor(arrays[first + 1], arrays[first], arrays[first + 2])
    levels = range(len(dtypes) - 1, first, -1)

    def ragged(arrays: Sequence[Any]) -> Any:
        result = arrays[first]
        for level in levels:
            result = RaggedTensor(result, arrays[level])
        return result

    return ragged if levels else operator.itemgetter(first)


class Iterator:
    """Yields a dataset's elements as NumPy values. Made by `Client.iterate`. Thread-safe."""

    def __init__(
        self,
        connection: _native.Connection,
        elements: _native.Elements,
        template: Any,
        member: dataset_pb2.Member,
    ) -> None:
        self._connection, self._elements, self._member = connection, elements, member
        opening = dataset_pb2.IterateResponse.FromString(elements.opening())
        self.description = Description.of(template, opening.description)
        self.element_spec = self.description.element_spec
        self.epoch = opening.start.epoch
        numbers: list[int] = []
        self._build = nest.builder(
            template, iter([_leaf_builder(leaf, numbers) for leaf in opening.description.leaves])
        )
        self._dtypes = [
            None if number == DTYPE_STRING else _dtypes.NUMPY[number] for number in numbers
        ]
        self._lock = threading.RLock()
        self._exchange_lock = threading.Lock()
        self._last_exchange: dataset_pb2.ExchangeRequest | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._lock:
            arrays = self._elements.next(self._dtypes)
        if arrays is None:
            raise StopIteration
        return self._build(arrays)

    def get_next(self) -> Any:
        """The next element. At the end, raises `OutOfRangeError`."""
        try:
            return next(self)
        except StopIteration:
            raise OutOfRangeError("the iterator has ended") from None

    def get_next_as_optional(self) -> Any:
        """The next element, or at the end None."""
        return next(self, None)

    @property
    def global_rows(self) -> int | None:
        """Under split="batch", how many rows the last element has on all the ranks together."""
        with self._lock:
            return self._elements.global_rows()

    def state(self) -> bytes:
        """The position after the elements that it has yielded. It makes no call."""
        return self._mark().state()

    def _mark(self) -> _native.Mark:
        with self._lock:
            return self._elements.mark()

    def stats(self) -> list[StageTime]:
        """What each stage has done on the server, which works ahead."""
        times = dataset_pb2.IterateResponse.FromString(self._elements.times()).times
        return [StageTime(time.stage, time.elements, time.seconds) for time in times]

    def to_devices(
        self, devices: Sequence[Any], place: Callable[[Any, Any], Any], prefetch: int = 1
    ) -> "DeviceIterator":
        """Yields `place(element, device)` for each device in turn, `prefetch` rounds ahead."""
        return DeviceIterator(self, devices, place, prefetch)

    @raises_errors
    def all_reduce(self, value: Any, op: str = "sum") -> Any:
        """The "sum", "mean", "min" or "max" of every rank's small nested tensors."""
        if op not in ("sum", "mean", "min", "max"):
            raise InvalidArgumentError(f"the op is {op!r}, not sum, mean, min or max")
        return self._exchange(value, op)

    @raises_errors
    def all_gather(self, value: Any) -> Any:
        """Every rank's small nested tensors, stacked on a new first axis."""
        return self._exchange(value, "gather")

    def _exchange(self, value: Any, op: str) -> Any:
        try:
            tensors = _encoded(value)
        except Exception:
            with contextlib.suppress(Error):  # It takes part, so that the other ranks fail too.
                self._next_round("a value that cannot be sent", [])
            raise
        response = self._next_round(op, tensors)
        return nest.pack(value, [_decoded(tensor) for tensor in response.tensors])

    def _next_round(
        self, op: str, tensors: list[dataset_pb2.SmallTensor]
    ) -> dataset_pb2.ExchangeResponse:
        with self._exchange_lock:
            before = self._last_exchange
            request = self._last_exchange = dataset_pb2.ExchangeRequest(
                member=self._member,
                round=0 if before is None else before.round + 1,
                op=op,
                tensors=tensors,
                id=int.from_bytes(os.urandom(8)),
            )
            while True:
                try:
                    return self._ask(request)
                except AbortedError:
                    if before is None:
                        raise
                # A restart has cost another rank the answer that this one has had.
                with contextlib.suppress(InvalidArgumentError, ResourceExhaustedError):
                    self._ask(before)

    def _ask(self, request: dataset_pb2.ExchangeRequest) -> dataset_pb2.ExchangeResponse:
        sent = _calls.request_of(request)
        sent.set_group(request.member.group)
        return _calls.call(
            self._connection, "DatasetService/Exchange", sent, dataset_pb2.ExchangeResponse
        )

    def close(self) -> None:
        """Frees it on the server, as its end or dropping it does. It keeps its state."""
        self._elements.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _encoded(value: Any) -> list[dataset_pb2.SmallTensor]:
    tensors = []
    for name, leaf in zip(nest.names(value), nest.flatten(value), strict=True):
        array = _frameworks.as_numpy(leaf)
        dtype: Any = _dtypes.number_of(array.dtype)
        if dtype == DTYPE_STRING:
            contents = _native.encode_strings(array.ravel().tolist()).tobytes()
        else:
            contents = array.astype(_dtypes.NUMPY[dtype], copy=False).tobytes()
        tensors.append(
            dataset_pb2.SmallTensor(name=name, dtype=dtype, shape=array.shape, contents=contents)
        )
    if (size := sum(tensor.ByteSize() for tensor in tensors)) > 2 * _calls.MESSAGE_BYTES:
        raise ResourceExhaustedError(
            f"the tensors take {size} bytes, over the limit of 1 MiB; this is for metrics, not "
            "gradients"
        )
    return tensors


def _decoded(tensor: dataset_pb2.SmallTensor) -> Any:
    if tensor.dtype == DTYPE_STRING:
        return _dtypes.decode_strings(np.frombuffer(tensor.contents, np.uint8), tuple(tensor.shape))
    return (
        np.frombuffer(tensor.contents, _dtypes.NUMPY[tensor.dtype]).reshape(tensor.shape).copy()[()]
    )


class DeviceIterator:
    """Made by `Iterator.to_devices`. Its state leaves out what it has only placed."""

    def __init__(
        self,
        iterator: Iterator,
        devices: Iterable[Any],
        place: Callable[[Any, Any], Any],
        prefetch: int,
    ) -> None:
        devices = list(devices)
        if not devices or prefetch < 0:
            raise InvalidArgumentError(
                "it takes at least one device, and a prefetch that is not negative"
            )
        self._iterator, self._place = iterator, place
        self._devices = collections.deque(devices)
        self._unplaced: list[Any] = []  # If `place` raises, the next call tries again.
        self._depth = prefetch * len(devices)
        self._ahead: collections.deque[tuple[Any, _native.Mark, int | None]] = collections.deque()
        self._mark = iterator._mark()
        self.global_rows: int | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        while len(self._ahead) <= self._depth:
            try:
                self._unplaced = self._unplaced or [next(self._iterator)]
            except (Error, StopIteration):
                if self._ahead:  # It comes again, after the elements before it.
                    break
                self._mark = self._iterator._mark()
                raise
            placed = self._place(self._unplaced[0], self._devices[0])
            self._unplaced.clear()
            self._devices.rotate(-1)
            self._ahead.append((placed, self._iterator._mark(), self._iterator.global_rows))
        placed, self._mark, self.global_rows = self._ahead.popleft()
        return placed

    def state(self) -> bytes:
        return self._mark.state()
