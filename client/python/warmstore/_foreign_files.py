"""Checkpoints that only their own Python libraries can read. No pickled code ever runs."""

import contextlib
import functools
import io
import json
import pickle
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from . import _dtypes, _frameworks
from ._errors import (
    DataLossError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    UnimplementedError,
)
from ._frameworks import Deferred
from ._sliced import Sliced

Reader = Callable[[Path, contextlib.ExitStack], Any]


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any | None]:
    """The state in `path`, read as it is sent, or None if the format is none of these."""
    found = _find_reader(path)
    with contextlib.ExitStack() as files:
        if found is None:
            yield None
            return
        file, reader = found
        with _naming_faults(file):
            state = reader(file, files)
        yield state


def _find_reader(path: Path) -> tuple[Path, Reader] | None:
    if path.is_dir():
        names = (".metadata", "pytorch_model.bin", "pytorch_model.bin.index.json")
        files = [path / name for name in names if (path / name).is_file()][:1]
        files = files or [file for end in ("pt", "pth", "h5") for file in path.glob(f"*.{end}")]
        if len(files) > 1:
            raise InvalidArgumentError(f"{str(path)!r} holds several checkpoints; name one")
        return _find_reader(files[0]) if files else None
    if path.name == ".metadata" or path.suffix == ".distcp":
        return path.parent, _read_distributed
    if path.name.endswith(".bin.index.json"):
        return path, _read_torch_shards
    if not path.is_file() or path.suffix == ".keras":
        return None
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"\x89HDF":
        return path, _read_hdf5
    is_torch = start.startswith((b"PK", b"\x80")) or path.suffix in (".pt", ".pth", ".bin")
    return (path, _read_torch) if is_torch else None


@contextlib.contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except ImportError as error:
        raise FailedPreconditionError(f"reading {str(path)!r} needs {error.name}") from error
    except pickle.UnpicklingError as error:
        raise InvalidArgumentError(
            f"{str(path)!r} is damaged, is in the format from before PyTorch 1.6, or holds more "
            "than tensors and plain values, so that reading it would run its code; save a "
            "state_dict with a current torch.save"
        ) from error
    except Exception as error:
        raise DataLossError(f"{str(path)!r} cannot be read: {error!r}") from error


def _load_weights(source: Path | io.BytesIO) -> Any:
    import torch

    is_mappable = isinstance(source, Path) and zipfile.is_zipfile(source)
    return torch.load(source, map_location="cpu", weights_only=True, mmap=is_mappable)


def _read_torch(path: Path, _: contextlib.ExitStack) -> Any:
    state = _load_weights(path)
    return {path.stem: state} if _frameworks.owner_of(state) else state


def _read_torch_shards(index: Path, _: contextlib.ExitStack) -> Any:
    places = json.loads(index.read_bytes())["weight_map"]
    shards = {name: _load_weights(_beside(index.parent, name)) for name in set(places.values())}
    return {name: shards[shard][name] for name, shard in places.items()}


def _beside(folder: Path, name: str) -> Path:
    if Path(name).name != name:
        raise InvalidArgumentError(f"{str(folder)!r} refers to {name!r}, which lies outside it")
    return folder / name


class _MetadataUnpickler(pickle.Unpickler):
    """Makes only the records that describe a distributed checkpoint."""

    _RECORDS = frozenset(
        {
            "BytesStorageMetadata",
            "ChunkStorageMetadata",
            "Metadata",
            "MetadataIndex",
            "StorageMeta",
            "TensorProperties",
            "TensorStorageMetadata",
            "_MEM_FORMAT_ENCODING",
            "_StorageInfo",
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        import torch

        if (
            (module.startswith("torch.distributed.checkpoint.") and name in self._RECORDS)
            or (module == "torch" and isinstance(vars(torch).get(name), torch.dtype))
            or (module, name) in {("torch", "Size"), ("torch.serialization", "_get_layout")}
        ):
            return super().find_class(module, name)
        if module.startswith("pathlib") and name.endswith("Path"):
            return lambda *parts: None  # Where it was first saved.
        raise pickle.UnpicklingError(f"{module}.{name}")


def _read_distributed(folder: Path, _: contextlib.ExitStack) -> Any:
    metadata = _MetadataUnpickler(io.BytesIO((folder / ".metadata").read_bytes())).load()
    places = {
        (index.fqn, None if index.offset is None else tuple(index.offset)): place
        for index, place in metadata.storage_data.items()
    }

    def read(name: str, offset: tuple[int, ...] | None) -> Any:
        with _naming_faults(folder):
            place = places[name, offset]
            if getattr(place, "transform_descriptors", None):
                raise UnimplementedError(f"{str(folder)!r} is compressed or encrypted")
            with _beside(folder, place.relative_path).open("rb") as file:
                file.seek(place.offset)
                return _load_weights(io.BytesIO(file.read(place.length)))

    def sliced(name: str, entry: Any) -> Sliced:
        dtype = _frameworks.torch_dtype_number(entry.properties.dtype)
        boxes = [(tuple(chunk.offsets), tuple(chunk.sizes)) for chunk in entry.chunks]
        parts = [
            (at, Deferred(dtype, size, functools.partial(read, name, at))) for at, size in boxes
        ]
        return Sliced(tuple(entry.size), parts)

    return {
        name: sliced(name, entry) if hasattr(entry, "chunks") else read(name, None)
        for name, entry in metadata.state_dict_metadata.items()
    }


def _read_hdf5(path: Path, files: contextlib.ExitStack) -> Any:
    import h5py

    state: dict[str, Any] = {}

    def read(dataset: Any, dtype: np.dtype[Any]) -> Any:
        with _naming_faults(path):
            array = np.asarray(dataset[()])
            return array.view(dtype) if array.dtype.kind == "V" else array

    def add(name: str, node: Any) -> None:
        if not isinstance(node, h5py.Dataset):
            return
        if node.external or node.is_virtual:
            raise InvalidArgumentError(f"{name!r} in {str(path)!r} lies in another file")
        # Keras writes bfloat16 as opaque bytes, and names it in an attribute.
        dtype = node.dtype
        if node.attrs.get("dtype") == "bfloat16":
            dtype = _dtypes.NUMPY[_dtypes.NUMBERS_BY_NAME["bfloat16"]]
        state[name] = Deferred(_dtypes.number_of(dtype), node.shape, lambda: read(node, dtype))

    files.enter_context(h5py.File(path, "r")).visititems(add)
    return state
