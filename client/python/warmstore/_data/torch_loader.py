"""Datasets as PyTorch takes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .. import _frameworks
from .._client import Client
from .._composite import as_composite
from .._errors import FailedPreconditionError
from . import nest
from .iterator import DeviceIterator, Iterator
from .stages import Stage

_TORCH = _frameworks.named("torch")


def _as_torch(leaf: Any, device: Any) -> Any:
    """Strings stay as they are."""
    if (parts := as_composite(leaf)) is not None:
        return type(parts)(*(_as_torch(part, device) for part in parts))
    if isinstance(leaf, bytes) or leaf.dtype.hasobject:
        return leaf
    tensor = _TORCH.from_numpy(np.asarray(leaf))
    if device is None:
        return tensor
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def _place(element: Any, device: Any) -> Any:
    return nest.map_leaves(lambda leaf: _as_torch(leaf, device), element)


class DataLoader:
    """Yields a dataset's elements as PyTorch tensors, with a state that is exact.

    Each loop over it is the next epoch, and shuffles anew. Elements go to `devices` in turn,
    `prefetch` rounds ahead. The options are `Client.iterate`'s.
    """

    def __init__(
        self,
        client: Client,
        dataset: Stage,
        *,
        devices: Sequence[Any] = (),
        prefetch: int = 1,
        **options: Any,
    ) -> None:
        self._client, self._dataset = client, dataset
        self._devices = [torch.device(device) for device in devices] or [None]
        self._prefetch = prefetch if devices else 0
        self._origin: dict[str, Any] = {
            key: options.pop(key) for key in ("state", "resume", "epoch") if key in options
        }
        if options.get("group"):
            options["group"] = client._new_subgroup(options["group"], options.get("rank", 0))
        self._options = options
        self._running: tuple[Iterator, DeviceIterator] | None = None
        self._has_begun = False

    def _open(self) -> tuple[Iterator, DeviceIterator]:
        if self._running is None:
            iterator = self._client.iterate(self._dataset, **self._origin, **self._options)
            self._running = iterator, iterator.to_devices(self._devices, _place, self._prefetch)
        return self._running

    def _start_over(self, **origin: Any) -> None:
        if self._running is not None:
            self._running[0].close()
        self._origin, self._running, self._has_begun = origin, None, False

    def _next_epoch(self) -> None:
        self._start_over(state=self.state(), epoch=self.epoch + 1)

    def __iter__(self) -> Any:
        if self._has_begun:
            self._next_epoch()
        running = self._open()
        self._has_begun = True
        yield from running[1]
        if self._running is running:  # Or else a later loop has taken over.
            self._next_epoch()

    @property
    def iterator(self) -> Iterator:
        """That of the epoch at hand, for `stats`, `all_reduce` and `all_gather`."""
        return self._open()[0]

    @property
    def epoch(self) -> int:
        """The one at hand. Once a loop has ended, that is the next."""
        return self.iterator.epoch

    @property
    def global_rows(self) -> int | None:
        return self._open()[1].global_rows

    def state(self) -> bytes:
        return self._open()[1].state()

    def state_dict(self) -> dict[str, bytes]:
        return {"state": self.state()}

    def load_state_dict(self, state_dict: dict[str, bytes]) -> None:
        self._start_over(state=state_dict["state"])
        self._open()


class IterableDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Takes `DataLoader`'s arguments. For `torch.utils.data.DataLoader(batch_size=None)`."""

    def __init__(self, client: Client, dataset: Stage, **options: Any) -> None:
        self._loader = DataLoader(client, dataset, **options)

    def __iter__(self) -> Any:
        if torch.utils.data.get_worker_info() is not None:
            _refuse_workers()
        return iter(self._loader)

    def __getstate__(self) -> None:
        _refuse_workers()

    def state_dict(self) -> dict[str, bytes]:
        raise FailedPreconditionError(
            "PyTorch's loaders may work ahead of the trainer, so a position behind one is not "
            "exact; use ws.torch.DataLoader"
        )

    state = state_dict


def _refuse_workers() -> None:
    raise FailedPreconditionError(
        "each worker process would yield the same elements, and the server works ahead already; "
        "set num_workers=0"
    )
