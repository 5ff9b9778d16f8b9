"""A data loader, and plug-ins for torch.distributed.checkpoint.

    dcp.save(state, storage_writer=ws.torch.StorageWriter(client, "run", step=9))
    dcp.load(state, storage_reader=ws.torch.StorageReader(client, "run"))

The version has the state's own nesting, so `client.load` reads it too, and a version from
`client.save` can be loaded here.
"""

import dataclasses
import io
import threading
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.planner import LoadItemType, WriteItemType
from torch.distributed.checkpoint.staging import BlockingAsyncStager
from torch.distributed.checkpoint.storage import WriteResult

from . import _dtypes, _structure
from ._client import Client
from ._data.iterator import Position, states_of
from ._data.torch_loader import DataLoader, IterableDataset
from ._errors import FailedPreconditionError, InvalidArgumentError
from ._loading import Loading
from ._sliced import Sliced
from ._vocabulary import VocabularyLike
from ._writer import Writer

__all__ = ["DataLoader", "IterableDataset", "StorageReader", "StorageWriter"]

_Path = tuple[str | int, ...]


def _done(value: object) -> Any:
    future = torch.futures.Future()
    future.set_result(value)
    return future


def _name_of(path: _Path) -> str:
    return "/".join(map(str, path))


def _nested(path: _Path, leaf: object) -> Any:
    """State that holds only `leaf`. The server merges it with the rest, whose places are None."""
    for key in reversed(path):
        leaf = [*[None] * key, leaf] if isinstance(key, int) else {key: leaf}
    return leaf


class _Plugin:
    """What DCP asks of readers and writers alike."""

    def reset(self, checkpoint_id: object = None) -> None:
        if checkpoint_id is not None:
            raise InvalidArgumentError("the plug-in names its version; leave checkpoint_id out")

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: object) -> bool:
        return False


class StorageWriter(_Plugin, dcp.StorageWriter, BlockingAsyncStager):  # type: ignore[misc]
    """Saves one version from all ranks. `ref` is set once it is durable.

    Without a step it takes the highest plus one. The positions of `iterators` are those at the call
    of `dcp.save` or `dcp.async_save`. The other arguments are `Client.writer`'s.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        step: int | None = None,
        *,
        base: str | None = None,
        vocabularies: Mapping[str, VocabularyLike] | None = None,
        metadata: Mapping[str, object] | None = None,
        files: Mapping[str, bytes | str] | None = None,
        iterators: Mapping[str, Position] | None = None,
        timeout: float | None = None,
    ) -> None:
        BlockingAsyncStager.__init__(self)
        self._iterators, self._trainer = iterators or {}, threading.get_ident()
        self._take_positions()
        self.ref: str | None = None
        self._client, self._name, self._step = client, name, step
        self._of_all: dict[str, Any] = {"base": base, "timeout": timeout}
        self._of_first: dict[str, Any] = {
            "vocabularies": vocabularies,
            "metadata": metadata,
            "files": files,
        }

    def _take_positions(self) -> None:
        self._positions = {name: states_of(it) for name, it in self._iterators.items()}

    def stage(self, state_dict: Any, **kwargs: Any) -> Any:
        self._take_positions()
        return super().stage(state_dict, **kwargs)

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if threading.get_ident() == self._trainer:  # On another, training has gone on meanwhile.
            self._take_positions()
        if not kwargs.get("use_collectives", True):
            raise InvalidArgumentError(
                "the ranks agree on a save through collectives; turn them on"
            )

    def prepare_local_plan(self, plan: Any) -> Any:
        return plan

    def prepare_global_plan(self, plans: list[Any]) -> list[Any]:
        step = self._client._next_step(self._name) if self._step is None else self._step
        shared = {"step": step, "world_size": len(plans), "attempt": uuid.uuid4().hex}
        return [
            dataclasses.replace(plan, storage_data=shared | {"rank": rank})
            for rank, plan in enumerate(plans)
        ]

    def write_data(self, plan: Any, planner: Any) -> Any:
        options = self._of_all | (self._of_first if plan.storage_data["rank"] == 0 else {})
        with self._client.writer(self._name, **plan.storage_data, **options) as writer:
            for item in plan.items:
                _put(writer, item, planner)
            for name, states in self._positions.items():
                writer.put_iterator(name, states)
        self.ref = writer.ref
        return _done([WriteResult(item.index, 0, None) for item in plan.items])

    def finish(self, metadata: Any, results: Any) -> None:
        """The version was committed as the last rank finished writing."""


def _put(writer: Writer, item: Any, planner: Any) -> None:
    path = getattr(planner, "mappings", {}).get(item.index.fqn, (item.index.fqn,))
    data = planner.resolve_data(item)
    if item.type != WriteItemType.BYTE_IO:
        leaf = Sliced(item.tensor_data.size, [(item.tensor_data.chunk.offsets, data)])
    elif item.index.fqn in getattr(planner, "state_dict", {}):
        leaf = planner.state_dict[item.index.fqn]
    else:
        leaf = torch.load(io.BytesIO(data.getvalue()), weights_only=True)
    writer.put_state(_nested(path, leaf))


@dataclasses.dataclass(frozen=True)
class _Stored:
    """Stands for a tensor in the saved structure."""

    name: str


def _leaves(node: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    """As DCP flattens state: it enters every dict, and lists that hold tensors or dicts."""

    def is_entered(value: Any) -> bool:
        return isinstance(value, dict) or (
            isinstance(value, list) and any(isinstance(v, _Stored) or is_entered(v) for v in value)
        )

    if not is_entered(node):
        yield path, node
        return
    for key, child in _structure.children_of(node) or ():
        yield from _leaves(child, (*path, str(key) if isinstance(node, dict) else key))


class StorageReader(_Plugin, dcp.StorageReader):  # type: ignore[misc]
    """Loads `ref` on any number of ranks, each of which reads only its own parts."""

    def __init__(self, client: Client, ref: str, step: int | None = None) -> None:
        self._client = client
        self._ref = ref if step is None else f"{ref}@{step}"

    def read_metadata(self, *args: Any, **kwargs: Any) -> Any:
        self._loading = Loading(self._client._connection, self._ref, "torch")
        leaves = {
            ".".join(map(str, p)): (p, leaf) for p, leaf in _leaves(self._loading.outline(_Stored))
        }
        self._leaves = leaves
        entries = {fqn: self._describe(leaf) for fqn, (_, leaf) in leaves.items()}
        return dcp.Metadata(entries, planner_data={fqn: path for fqn, (path, _) in leaves.items()})

    def _describe(self, leaf: object) -> Any:
        info = self._loading.info(leaf.name) if isinstance(leaf, _Stored) else None
        dtype = info and getattr(torch, _dtypes.NAMES[info.dtype], None)
        if info is None or dtype is None:
            return dcp.BytesStorageMetadata()
        size = torch.Size(info.shape)
        whole = dcp.ChunkStorageMetadata(torch.Size([0] * len(size)), size)
        return dcp.TensorStorageMetadata(dcp.metadata.TensorProperties(dtype), size, [whole])

    def set_up_storage_reader(self, metadata: Any, *args: Any, **kwargs: Any) -> None:
        self._entries = metadata.state_dict_metadata

    def prepare_local_plan(self, plan: Any) -> Any:
        return dataclasses.replace(plan, storage_data=self._loading.version.id)

    def prepare_global_plan(self, plans: list[Any]) -> list[Any]:
        if len({plan.storage_data for plan in plans}) > 1:
            raise FailedPreconditionError(f"the ranks found different versions as {self._ref}")
        return plans

    def read_data(self, plan: Any, planner: Any) -> Any:
        pending = [(item, self._plan(item, planner)) for item in plan.items]
        self._loading.fetch()
        for item, (target, result) in pending:
            if item.type == LoadItemType.BYTE_IO:
                # The planner only takes a value as the bytes of torch.save.
                torch.save(result(), encoded := io.BytesIO())
                planner.load_bytes(item, io.BytesIO(encoded.getvalue()))
                continue
            ((_, filled),) = result().parts
            if filled is not target:
                target.copy_(filled)
            planner.commit_tensor(item, target)
        return _done(None)

    def _plan(self, item: Any, planner: Any) -> tuple[Any, Any]:
        path, leaf = self._leaves[item.storage_index.fqn]
        if item.type == LoadItemType.BYTE_IO:
            return None, self._loading.plan_value(_name_of(path))
        entry = self._entries[item.storage_index.fqn]
        target = room = planner.resolve_tensor(item).detach()
        if target.dtype != entry.properties.dtype:  # DCP casts.
            room = torch.empty(target.shape, dtype=entry.properties.dtype)
        part = Sliced(entry.size, [(item.storage_offsets, room)])
        return target, self._loading.plan_tensor(part, leaf.name)
