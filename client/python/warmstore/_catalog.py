"""The calls that move no tensors."""

import builtins

from google.protobuf.message import Message

from . import _calls, _info, _native
from ._errors import DataLossError, InvalidArgumentError, NotFoundError, raises_errors
from ._proto import warmstore_bundle_pb2 as bundle_pb2
from ._proto import warmstore_upkeep_pb2 as upkeep_pb2


class Catalog:
    """The part of `Client` that lists versions and looks after them."""

    def __init__(self, connection: _native.Connection) -> None:
        self._connection = connection

    @raises_errors
    def list(self, name: str = "") -> builtins.list[_info.Version]:
        """The versions of one bundle or of all, by name and then step."""
        request = bundle_pb2.ListRequest(name=name)
        found = _calls.call(
            self._connection, "BundleService/List", request, bundle_pb2.ListResponse
        )
        return [_info.version_from(version) for version in found.versions]

    @raises_errors
    def info(self, ref: str) -> _info.VersionInfo:
        """A version's tensors, vocabularies, files and metadata."""
        return _info.info_from(_calls.show(self._connection, ref))

    @raises_errors
    def latest(self, name: str) -> str | None:
        """The ref of the bundle's highest step, or None if it has no version."""
        try:
            return _calls.ref_of(_calls.show(self._connection, name, version_only=True).version)
        except NotFoundError:
            return None

    @raises_errors
    def delete(self, ref: str) -> None:
        """Removes "NAME@STEP". Reads that are under way still finish."""
        request = bundle_pb2.DeleteRequest(ref=ref)
        try:
            request.version_id = _calls.show(self._connection, ref, version_only=True).version.id
        except DataLossError:
            request.ClearField("version_id")  # A damaged version cannot be shown, only deleted.
        _calls.call(self._connection, "BundleService/Delete", request, bundle_pb2.DeleteResponse)

    @raises_errors
    def verify(self, ref: str = "") -> builtins.list[_info.Damage]:
        """Checks every byte of one version or of all, and lists what is damaged."""
        request = bundle_pb2.VerifyRequest(ref=ref)
        found = _calls.call(
            self._connection, "BundleService/Verify", request, bundle_pb2.VerifyResponse
        )
        return [_info.Damage(damage.ref, damage.tensor, damage.message) for damage in found.damage]

    @raises_errors
    def diff(self, old_ref: str, new_ref: str) -> builtins.list[_info.Difference]:
        """The tensors that are not the same in both versions."""
        request = bundle_pb2.DiffRequest(old_ref=old_ref, new_ref=new_ref)
        found = _calls.call(
            self._connection, "BundleService/Diff", request, bundle_pb2.DiffResponse
        )
        return [_info.difference_from(difference) for difference in found.differences]

    @raises_errors
    def rewind(self, ref: str) -> builtins.list[str]:
        """Sets the steps after `ref` aside, so that training can redo them.

        Returns their new refs, such as "run~1@9", which can be read, deleted or restored.
        """
        return self._move("UpkeepService/Rewind", upkeep_pb2.RewindRequest(ref=ref))

    @raises_errors
    def restore(self, ref: str) -> builtins.list[str]:
        """Brings back what was set aside: all of "run~1", or one version of it."""
        return self._move("UpkeepService/Restore", upkeep_pb2.RestoreRequest(ref=ref))

    @raises_errors
    def set_retention(
        self,
        name: str,
        *,
        keep_last: int | None = None,
        keep_every: int | None = None,
        keep_best: int | None = None,
        metric: str = "",
        higher_is_better: bool = False,
    ) -> None:
        """From now on deletes the bundle's versions that none of these keeps.

        `metric` is a key of the metadata. The highest step, the version saved last and pinned
        ones always stay. With no count given, all stay.
        """
        if 0 in (keep_last, keep_every, keep_best):
            raise InvalidArgumentError("a count to keep is at least 1; leave it out for no rule")
        rule = upkeep_pb2.Retention(
            keep_last=keep_last,
            keep_every=keep_every,
            keep_best=keep_best,
            metric=metric,
            higher_is_better=higher_is_better,
        )
        self._retain(upkeep_pb2.RetainRequest(ref=name, retention=rule))

    @raises_errors
    def retention(self, name: str) -> _info.Retention:
        found = self._retain(upkeep_pb2.RetainRequest(ref=name))
        rule = found.retention
        counts = rule.keep_last or None, rule.keep_every or None, rule.keep_best or None
        return _info.Retention(*counts, rule.metric, rule.higher_is_better, [*found.pinned_steps])

    @raises_errors
    def pin(self, ref: str) -> None:
        """Keeps "NAME@STEP" from being deleted, by retention or by hand."""
        self._retain(upkeep_pb2.RetainRequest(ref=ref, pinned=True))

    @raises_errors
    def unpin(self, ref: str) -> None:
        self._retain(upkeep_pb2.RetainRequest(ref=ref, pinned=False))

    def gc(self) -> int:
        """Gives back all unused space now, and returns how many bytes that was."""
        request, kind = upkeep_pb2.CollectRequest(), upkeep_pb2.CollectResponse
        return _calls.call(self._connection, "UpkeepService/Collect", request, kind).freed_bytes

    def repair(self) -> dict[str, str]:
        """Mends damaged versions or sets them aside, and says by ref what it did."""
        request, kind = upkeep_pb2.RepairRequest(), upkeep_pb2.RepairResponse
        done = _calls.call(self._connection, "UpkeepService/Repair", request, kind)
        return {action.ref: action.message for action in done.actions}

    def _move(self, method: str, request: Message) -> builtins.list[str]:
        moved = _calls.call(self._connection, method, request, bundle_pb2.ListResponse)
        return [_calls.ref_of(version) for version in moved.versions]

    def _retain(self, request: upkeep_pb2.RetainRequest) -> upkeep_pb2.RetainResponse:
        kind = upkeep_pb2.RetainResponse
        return _calls.call(self._connection, "UpkeepService/Retain", request, kind)
