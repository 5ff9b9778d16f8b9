"""Saves that go on while training does."""

import atexit
import os
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future

from . import _native
from ._dtypes import Array
from ._saving import Payload


class Snapshots:
    """Memory for copies of tensors. It is kept between saves, as fresh memory is much slower."""

    def __init__(self) -> None:
        self._rooms: list[Array] = []
        self._used = 0

    def reuse(self) -> None:
        del self._rooms[self._used :]
        self._used = 0

    def copy(self, payloads: list[Payload]) -> list[Payload]:
        """Payloads with the same bytes, which their tensors' owner cannot change."""
        copies: list[Payload] = []
        borrowed: list[Array | bytes] = []
        for payload in payloads:
            if callable(payload):  # It makes a copy of its own.
                copies += [*self._concatenate(borrowed), payload()]
                borrowed = []
            else:
                borrowed.append(payload)
        return [*copies, *self._concatenate(borrowed)]

    def _concatenate(self, parts: list[Array | bytes]) -> list[Array]:
        size = sum(len(part) if isinstance(part, bytes) else part.nbytes for part in parts)
        if size == 0:
            return []
        if self._used == len(self._rooms) or self._rooms[self._used].size != size:
            self._rooms[self._used : self._used + 1] = [_native.allocate(size)]
        room = self._rooms[self._used]
        self._used += 1
        _native.concatenate(parts, room)
        return [room]


class PendingSave(Future[str]):
    """A future that knows whether anyone has seen it fail."""

    def result(self, timeout: float | None = None) -> str:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        _unseen.pop(self, None)
        return error


# The saves whose outcome nobody has seen and is not yet success, and the process that made each.
_unseen: dict[PendingSave, int] = {}


class BackgroundSaves:
    """One client's saves, one at a time."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._snapshots = Snapshots()
        self._last: PendingSave | None = None

    def start(self, prepare: Callable[[Snapshots], Callable[[], str]]) -> PendingSave:
        """`prepare` takes the snapshot, and returns what saves it."""
        with self._lock:
            self.settle()
            self._snapshots.reuse()
            save = prepare(self._snapshots)
            future = self._last = PendingSave()
            future.set_running_or_notify_cancel()
            _unseen[future] = os.getpid()
            try:
                threading.Thread(target=_run, args=(save, future), daemon=False).start()
            except RuntimeError:  # There are too many threads, or Python is ending.
                _run(save, future)
            return future

    def settle(self) -> None:
        """Waits for the last save, and raises its failure unless that has been seen."""
        last = self._last
        if last is not None and _unseen.get(last) == os.getpid() and (error := last.exception()):
            error.add_note("This is the failure of an earlier save_async.")
            raise error

    def release_memory(self) -> None:
        self._snapshots = Snapshots()


def _run(save: Callable[[], str], future: PendingSave) -> None:
    try:
        ref = save()
    except BaseException as error:
        future.set_exception(error)
    else:
        _unseen.pop(future, None)
        future.set_result(ref)


@atexit.register
def _fail_for_unseen_errors() -> None:
    ours = [future for future, process in list(_unseen.items()) if process == os.getpid()]
    errors = [error for future in ours if (error := future.exception())]
    for error in errors:
        print("warmstore: a save_async failed, and nothing looked at its result", file=sys.stderr)
        traceback.print_exception(error)
    if errors:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)  # An exit handler has no other way to set the status.
