"""Reads tensors, boxes and rows of one version."""

import operator
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from . import _calls, _dtypes, _frameworks, _native
from ._dtypes import Array, Shape
from ._errors import InvalidArgumentError
from ._proto import warmstore_bundle_pb2 as bundle_pb2
from ._proto.warmstore_tensor_pb2 import Box, TensorInfo

_MANY = 2000


class Reading:
    """Selections that one call fetches. It reads the version that was shown, or fails."""

    def __init__(self, connection: _native.Connection, version: bundle_pb2.VersionInfo) -> None:
        self._connection = connection
        self._request = _native.Request()
        self._message = bundle_pb2.ReadRequest(ref=_calls.ref_of(version), version_id=version.id)
        self._message_bytes = 0
        self._targets: list[Array | None] = []
        self._allocator = _dtypes.Allocator()
        self._string_shapes: list[Shape] = []

    def add(self, info: TensorInfo, box: Box | None = None, into: Array | None = None) -> int:
        """Returns the result's index. `into` must be contiguous and of the right size."""
        if self._message_bytes > _calls.MESSAGE_BYTES // 4:  # A character takes up to four bytes.
            self._flush()
        name = info.name
        self._message_bytes += len(name) + 32
        self._message.selections.add(name=name, kind=info.kind, box=box)
        if into is None:
            return self._add_target(info.dtype, tuple(info.shape if box is None else box.size))
        self._targets.append(into)
        return len(self._targets) - 1

    def add_all(self, infos: Iterable[TensorInfo]) -> None:
        """In place of `add`, for all the version's arrays that are no aliases."""
        self._message.all_arrays = True
        for info in infos:
            self._add_target(info.dtype, tuple(info.shape))

    def gather(self, info: TensorInfo, rows: Array) -> Array:
        self._message.selections.add(name=info.name, kind=info.kind)
        self._message.gather = True
        self._request.add_array([bundle_pb2.ReadRequest.ROWS_FIELD_NUMBER], rows)
        self._add_target(info.dtype, (len(rows), *info.shape[1:]))
        return self.fetch()[0]

    def fetch(self) -> list[Array]:
        if not self._targets:
            return []
        self._flush()
        reply = _native.Reply()
        reply.add_targets(self._targets)
        self._connection.call("BundleService/Read", self._request, reply)
        strings = map(_dtypes.decode_strings, reply.take_buffers(), self._string_shapes)
        return [next(strings) if target is None else target for target in self._targets]

    def fetch_as(self, framework: _frameworks.Framework) -> list[Any]:
        arrays = [target for target in self._targets if target is not None]
        is_worth_a_thread = framework.wraps_arrays and len(arrays) == len(self._targets) >= _MANY
        if not (is_worth_a_thread and threading.main_thread().is_alive()):  # None starts at exit.
            return list(map(framework.from_numpy, self.fetch()))
        # Wrapping small arrays takes as long as filling them, so both go on at once.
        with ThreadPoolExecutor(1) as pool:
            wrapping = pool.submit(lambda: [framework.from_numpy(a) for a in arrays])
            self.fetch()
        return wrapping.result()

    def _add_target(self, dtype: int, shape: Shape) -> int:
        target = self._allocator.allocate(dtype, shape)
        if target is None:
            self._string_shapes.append(shape)
        self._targets.append(target)
        return len(self._targets) - 1

    def _flush(self) -> None:
        self._request.add_message(self._message.SerializeToString())
        self._message, self._message_bytes = bundle_pb2.ReadRequest(), 0


def read_one(
    connection: _native.Connection,
    version: bundle_pb2.VersionInfo,
    info: TensorInfo,
    box: Box | None = None,
) -> Array:
    reading = Reading(connection, version)
    reading.add(info, box)
    return reading.fetch()[0]


def split_index(index: Any, name: str, shape: Sequence[int]) -> tuple[Box, tuple[Any, ...]]:
    """The box that a NumPy index touches, and the index to apply to that box."""
    keys = list(index) if isinstance(index, tuple) else [index]
    ellipses = [place for place, key in enumerate(keys) if key is Ellipsis]
    spare_axes = len(shape) - (len(keys) - len(ellipses))
    if spare_axes < 0 or len(ellipses) > 1:
        raise InvalidArgumentError(f"{name!r} has shape {tuple(shape)}, so {index} is no index")
    place = ellipses[0] if ellipses else len(keys)
    keys[place : place + 1] = [slice(None)] * spare_axes

    box = Box()
    rest: list[Any] = []
    for axis, (key, length) in enumerate(zip(keys, shape, strict=True)):
        if isinstance(key, slice):
            span = range(*key.indices(length))
            rest.append(slice(None, None, span.step))
        elif isinstance(key, bool) or not isinstance(key, int | np.integer):
            raise InvalidArgumentError(
                f"read takes integers, slices and ..., not {type(key).__name__}; "
                "gather takes a list of rows"
            )
        elif -length <= key < length:
            position = operator.index(key) % length
            span = range(position, position + 1)
            rest.append(0)
        else:
            raise InvalidArgumentError(
                f"index {key} is out of range for axis {axis} of {name!r}, of length {length}"
            )
        box.start.append(min(span[0], span[-1]) if span else 0)
        box.size.append(abs(span[-1] - span[0]) + 1 if span else 0)
    return box, (*rest, Ellipsis)
