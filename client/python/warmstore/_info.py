"""What the server says about versions."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from . import _calls, _dtypes, _structure
from ._proto import warmstore_bundle_pb2 as bundle_pb2
from ._proto import warmstore_tensor_pb2 as tensor_pb2


@dataclass(frozen=True)
class Version:
    """`damage` says why the version cannot be read, if its manifest is damaged."""

    ref: str
    name: str
    step: int
    committed: datetime
    num_tensors: int
    byte_size: int
    damage: str | None


@dataclass(frozen=True)
class TensorInfo:
    """`alias_of` names the tensor that this one is tied to."""

    dtype: str
    shape: tuple[int, ...]
    byte_size: int
    num_slices: int
    alias_of: str | None


@dataclass(frozen=True)
class VocabularyInfo:
    """`indexes` holds the (tensor, axis) pairs that it is known to index."""

    size: int
    leading_rows: int
    oov_buckets: int
    indexes: list[tuple[str, int]]


@dataclass(frozen=True)
class VersionInfo(Version):
    metadata: dict[str, Any]
    tensors: dict[str, TensorInfo]
    vocabularies: dict[str, VocabularyInfo]
    files: list[str]
    iterators: list[str]


@dataclass(frozen=True)
class Damage:
    """`tensor` is empty when the version's manifest is what is damaged."""

    ref: str
    tensor: str
    message: str


@dataclass(frozen=True)
class Difference:
    """`old` or `new` is None if a version lacks the tensor, and a figure if it has no sense."""

    name: str
    old: TensorInfo | None
    new: TensorInfo | None
    num_changed: int | None
    max_difference: float | None
    rms_difference: float | None


@dataclass(frozen=True)
class Retention:
    keep_last: int | None
    keep_every: int | None
    keep_best: int | None
    metric: str
    higher_is_better: bool
    pinned_steps: list[int]


def tensor_from(info: tensor_pb2.TensorInfo) -> TensorInfo:
    dtype, shape = _dtypes.NAMES[info.dtype], tuple(info.shape)
    return TensorInfo(dtype, shape, info.byte_size, info.num_slices, info.alias_of or None)


def difference_from(found: bundle_pb2.Difference) -> Difference:
    given = {field.name: value for field, value in found.ListFields()}
    old, new = (side and tensor_from(side) for side in map(given.get, ("old_info", "new_info")))
    figures = map(given.get, ("num_changed", "max_difference", "rms_difference"))
    return Difference(found.old_info.name or found.new_info.name, old, new, *figures)


def version_from(version: bundle_pb2.VersionInfo) -> Version:
    return Version(
        ref=_calls.ref_of(version),
        name=version.name,
        step=version.step,
        committed=datetime.fromtimestamp(version.commit_time_micros / 1e6, UTC),
        num_tensors=version.num_tensors,
        byte_size=version.byte_size,
        damage=version.damage or None,
    )


def info_from(shown: bundle_pb2.ShowResponse) -> VersionInfo:
    def of_kind(kind: int) -> list[tensor_pb2.TensorInfo]:
        return [info for info in shown.tensors if info.kind == kind]

    return VersionInfo(
        **vars(version_from(shown.version)),
        metadata={key: _structure.decode(shown.metadata[key]) for key in sorted(shown.metadata)},
        tensors={info.name: tensor_from(info) for info in of_kind(tensor_pb2.KIND_ARRAY)},
        vocabularies={
            info.name: VocabularyInfo(
                info.shape[0],
                info.layout.leading_rows,
                info.layout.oov_buckets,
                [(index.tensor, index.axis) for index in info.layout.indexes],
            )
            for info in of_kind(tensor_pb2.KIND_VOCABULARY)
        },
        files=[info.name for info in of_kind(tensor_pb2.KIND_FILE)],
        iterators=sorted(
            {info.name.partition("/")[0] for info in of_kind(tensor_pb2.KIND_ITERATOR)}
        ),
    )
