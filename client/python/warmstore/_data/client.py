"""The part of `Client` that runs datasets."""

import collections
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

from .. import _calls, _native
from .._errors import InvalidArgumentError, raises_errors
from .._proto import warmstore_dataset_pb2 as dataset_pb2
from . import nest
from .graph import Serialized
from .iterator import Iterator, states_of
from .specs import Description, with_any_rows
from .stages import Stage

_SPLITS = {
    "element": dataset_pb2.SPLIT_ELEMENT,
    "batch": dataset_pb2.SPLIT_BATCH,
    "none": dataset_pb2.SPLIT_NONE,
}


def _serialized(dataset: Any) -> Serialized:
    if not isinstance(dataset, Stage):
        raise InvalidArgumentError(f"it takes a ws.Dataset, not a {type(dataset).__name__}")
    return Serialized(dataset)


class Datasets:
    def __init__(self, connection: _native.Connection, timeout: float | None) -> None:
        self._connection, self._timeout = connection, timeout
        self._iterators: weakref.WeakSet[Iterator] = weakref.WeakSet()
        self._made: collections.Counter[tuple[str, int]] = collections.Counter()

    @raises_errors
    def describe(self, dataset: Stage) -> Description:
        """Checks a dataset on the server, which also knows its files and stored tensors."""
        request = _serialized(dataset).request(dataset_pb2.IterateRequest(only_describe=True))
        response = _calls.call(
            self._connection, "DatasetService/Iterate", request, dataset_pb2.IterateResponse
        )
        return Description.of(dataset._element, response.description)

    @raises_errors
    def iterate(
        self,
        dataset: Stage,
        state: bytes | Sequence[bytes] | None = None,
        *,
        resume: tuple[str, str] | None = None,
        epoch: int = 0,
        group: str | None = None,
        rank: int = 0,
        world_size: int = 1,
        split: str = "element",
        drop_remainder: bool = False,
        allow_uneven: bool = False,
        check_files: bool = True,
        warn_unshuffled: bool = False,
    ) -> Iterator:
        """Runs a dataset on the server: from its start, from `state`, or `resume=(ref, name)`.

        Each `epoch` shuffles differently. The ranks of a `group`, which names one launch,
        share the elements: in turn (`split="element"`), a part of each ("batch"), or all see all
        ("none"). The state is every rank's, or one that stands for all, of any world size.
        An `epoch` after the state's own starts from its beginning, with the state's seeds.
        """
        if split not in _SPLITS:
            raise InvalidArgumentError(f"split is {split!r}, not one of {', '.join(_SPLITS)}")
        states = [] if state is None else states_of(state)
        if states and resume is not None:
            raise InvalidArgumentError("give `state` or `resume`, but not both")
        seat = group or "", rank
        member = dataset_pb2.Member(
            group=group, ordinal=self._made[seat], rank=rank, world_size=world_size
        )
        # A little early, so that the server's error, which names the missing rank, comes first.
        member.timeout_seconds = 0.8 * (self._timeout or 0)
        options = dataset_pb2.IterateRequest(
            epoch=epoch,
            member=member,
            split=_SPLITS[split],
            drop_remainder=drop_remainder,
            allow_uneven=allow_uneven,
            skip_file_check=not check_files,
        )
        origin = dataset_pb2.IterateRequest()
        if resume is not None:
            if isinstance(resume, str) or len(resume) != 2 or not resume[0]:
                raise InvalidArgumentError(f"resume is {resume!r}, not (ref, the iterator's name)")
            origin.resume_ref, origin.resume_name = resume
        request = _serialized(dataset).request(options)
        request.set_group(member.group)
        elements = _native.Elements(self._connection, request, _calls.request_of(origin), states)
        self._made[seat] += 1
        iterator = Iterator(self._connection, elements, dataset._element, member)
        if split == "batch":
            iterator.element_spec = nest.map_leaves(with_any_rows, iterator.element_spec)
        self._iterators.add(iterator)
        if warn_unshuffled and not iterator.description.is_shuffled:
            warnings.warn(
                "the training input is not shuffled; add shuffle or global_shuffle", stacklevel=3
            )
        return iterator

    def _new_subgroup(self, group: str, rank: int) -> str:
        """A group for a loader, whose iterators the ranks may open at different times."""
        seat = f"{group}/loader", rank
        self._made[seat] += 1
        return f"{seat[0]}-{self._made[seat]}"

    def _close_iterators(self) -> None:
        for iterator in list(self._iterators):
            iterator.close()
