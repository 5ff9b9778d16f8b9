import contextlib
from collections.abc import Sequence
from types import TracebackType
from typing import Self

from . import _calls, _native
from ._data.iterator import Position
from ._errors import Error, FailedPreconditionError, InvalidArgumentError, raises_errors
from ._proto import warmstore_bundle_pb2 as bundle_pb2
from ._saving import SaveStream
from ._sliced import Sliced


class Writer:
    """One rank's part of a version. Made by `Client.writer`, for one thread at a time.

    Each put has sent its tensors when it returns. Leaving the block waits for the whole commit,
    after which `ref` is set. Leaving it by an exception fails every rank.
    """

    def __init__(self, connection: _native.Connection, first: bundle_pb2.SaveRequest) -> None:
        self.ref: str | None = None
        opening = _calls.request_of(first)
        first.writer.only_asks = True
        self._call: _native.OpenCall | None = connection.begin(
            "BundleService/SavePart", opening, first.SerializeToString()
        )

    @raises_errors
    def put(
        self,
        name: str,
        tensor: object,
        offset: Sequence[int] | None = None,
        shape: Sequence[int] | None = None,
    ) -> None:
        """Sends a whole tensor or a plain value, or the part at `offset` of a tensor of `shape`.

        What several ranks send alike is stored once.
        """
        if shape is not None:
            tensor = Sliced(shape, [([0] * len(shape) if offset is None else offset, tensor)])
        elif offset is not None:
            raise InvalidArgumentError(f"{name!r}: an offset needs the whole tensor's shape")
        self.put_state({name: tensor})

    @raises_errors
    def put_state(self, state: object) -> None:
        """Sends nested state, as `Client.save` takes it, with `ws.Sliced` for this rank's parts."""
        stream = SaveStream()
        stream.add_state(state)
        self.send(stream)

    @raises_errors
    def put_rows(self, name: str, ids: object, rows: object) -> None:
        """Changes some rows of the base's tensor."""
        stream = SaveStream()
        stream.add_row_updates({name: (ids, rows)})
        self.send(stream)

    @raises_errors
    def put_iterator(self, name: str, iterator: Position) -> None:
        """Sends this rank's position as it is now, for `iterate(resume=(ref, name))`."""
        stream = SaveStream()
        stream.add_iterators({name: iterator})
        self.send(stream)

    def send(self, stream: SaveStream) -> None:
        stream.flush()
        self._open_call().send(stream.request)

    def commit(self) -> str:
        """Waits until every rank has finished and the version is durable, and returns its ref."""
        answer = self._end(bundle_pb2.SaveRequest(commit=True))
        self.ref = _calls.ref_of(bundle_pb2.SaveResponse.FromString(answer).version)
        return self.ref

    def abort(self, reason: str = "it gave up") -> None:
        """Fails the save on every rank."""
        with contextlib.suppress(Error):
            self._end(bundle_pb2.SaveRequest(abort=ascii(reason)[1:-1][:500] or "it gave up"))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            self.abort(f"it raised {error!r}")
        elif self._call is not None:
            self.commit()

    def _open_call(self) -> _native.OpenCall:
        if self._call is None:
            raise FailedPreconditionError("the writer has already committed or aborted")
        return self._call

    def _end(self, last: bundle_pb2.SaveRequest) -> bytes:
        call, self._call = self._open_call(), None
        call.send(_calls.request_of(last))
        return call.finish(_native.Reply())
