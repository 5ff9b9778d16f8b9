"""Where elements come from."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from .._errors import InvalidArgumentError, raises_errors
from .._proto.warmstore_tensor_pb2 import DTYPE_STRING
from . import nest
from .features import parsing_node
from .graph import Value, integer
from .specs import dtype_number
from .stages import LEAF, Stage, shared_element
from .tensor import as_element, as_value, constant

# Globs under the server's data root, or within a function a string tensor.
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Value


def _patterns(paths: Any) -> Value:
    if isinstance(paths, list | tuple) and not any(isinstance(path, Value) for path in paths):
        return constant([os.fspath(path) for path in paths], DTYPE_STRING)
    return as_value(paths)


def as_seed(seed: Any) -> int | None:
    return None if seed is None else (operator.index(seed) + 2**63) % 2**64 - 2**63


def _datasets(given: Sequence[Any], op: str) -> Sequence[Stage]:
    if not given or not all(isinstance(dataset, Stage) for dataset in given):
        raise InvalidArgumentError(f"{op} takes one or more datasets, not {given!r}")
    return given


class Sources(Stage):
    """The ways to make a `Dataset`."""

    @classmethod
    @raises_errors
    def range(cls, *bounds: Any, output_type: Any = "int64") -> Self:
        """Takes stop, or start and stop, or those and step."""
        if not 1 <= len(bounds) <= 3:
            raise InvalidArgumentError(f"range takes 1 to 3 integers, not {len(bounds)}")
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        return cls._of("range", LEAF, start, stop, step, dtype=dtype_number(output_type))

    @classmethod
    @raises_errors
    def from_tensors(cls, tensors: Any) -> Self:
        """One element."""
        return cls.from_list([tensors])

    @classmethod
    @raises_errors
    def from_list(cls, elements: list[Any]) -> Self:
        """Elements that are nested alike and have the same dtypes. Their shapes may differ."""
        if not isinstance(elements, list) or not elements:
            raise InvalidArgumentError("from_list takes a list that is not empty")
        converted = [as_element(element) for element in elements]
        leaves = [leaf for element in converted for leaf in nest.flatten(element)]
        return cls._of(
            "from_list", shared_element(converted, "from_list"), *leaves, count=len(elements)
        )

    @classmethod
    @raises_errors
    def from_tensor_slices(cls, tensors: Any) -> Self:
        """The rows of tensors that have as many each. A list of datasets gives those."""
        leaves = nest.flatten(tensors)
        if any(isinstance(leaf, list) and leaf and isinstance(leaf[0], Stage) for leaf in leaves):
            if len(set(map(len, leaves))) > 1:
                raise InvalidArgumentError("from_tensor_slices takes lists of one length")
            return cls.from_list([nest.pack(tensors, row) for row in zip(*leaves, strict=True)])
        element = as_element(tensors)
        return cls._of("from_tensor_slices", element, *nest.flatten(element))

    @classmethod
    @raises_errors
    def from_bundle(cls, ref: str, names: Any) -> Self:
        """The rows of stored tensors, nested as `names` is. A list of names gives dicts."""
        if isinstance(names, list):
            names = {name: name for name in names}
        return cls._of(
            "from_bundle",
            nest.map_leaves(lambda _: LEAF, names),
            ref=ref,
            names=nest.flatten(names),
        )

    @classmethod
    @raises_errors
    def text_lines(cls, filenames: Paths, compression_type: str | None = None) -> Self:
        """Each line, without its end. `compression_type` is "GZIP" (as for ".gz") or "ZLIB"."""
        return cls._of("text_lines", LEAF, _patterns(filenames), compression_type=compression_type)

    @classmethod
    @raises_errors
    def json_lines(
        cls, filenames: Paths, features: Mapping[str, Any], compression_type: str | None = None
    ) -> Self:
        """A dict for each line's object, with `features` as `parse_example` takes them."""
        return cls(
            *parsing_node(
                "json_lines", _patterns(filenames), features, compression_type=compression_type
            )
        )

    @classmethod
    @raises_errors
    def tfrecord(cls, filenames: Paths, compression_type: str | None = None) -> Self:
        """Each record, verified by its checksums."""
        return cls._of("tfrecord", LEAF, _patterns(filenames), compression_type=compression_type)

    @classmethod
    @raises_errors
    def fixed_length_records(
        cls,
        filenames: Paths,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        compression_type: str | None = None,
    ) -> Self:
        return cls._of(
            "fixed_length_records",
            LEAF,
            _patterns(filenames),
            record_bytes=integer(record_bytes, "record_bytes"),
            header_bytes=integer(header_bytes, "header_bytes"),
            footer_bytes=integer(footer_bytes, "footer_bytes"),
            compression_type=compression_type,
        )

    @classmethod
    @raises_errors
    def token_file(
        cls,
        filenames: Paths,
        sequence_length: int,
        dtype: Any = None,
        stride: int | None = None,
        compression_type: str | None = None,
    ) -> Self:
        """Flat files of token ids, cut into sequences that start `stride` apart.

        A short last one is dropped. A .npy file needs no `dtype`.
        """
        return cls._of(
            "token_file",
            LEAF,
            _patterns(filenames),
            sequence_length=integer(sequence_length, "sequence_length"),
            stride=integer(sequence_length if stride is None else stride, "stride"),
            dtype=None if dtype is None else dtype_number(dtype),
            compression_type=compression_type,
        )

    @classmethod
    @raises_errors
    def list_files(
        cls, file_pattern: Paths, shuffle: bool = False, seed: int | None = None
    ) -> Self:
        """The paths that match: sorted, unless `shuffle` is set."""
        paths = cls._of("list_files", LEAF, _patterns(file_pattern))
        return paths._then("global_shuffle", seed=as_seed(seed)) if shuffle else paths

    @classmethod
    @raises_errors
    def zip(cls, *args: Any, datasets: Any = None) -> Self:
        """Takes datasets, or tuples and dicts of them. It ends with the shortest."""
        nested = datasets if datasets is not None else args[0] if len(args) == 1 else args
        inputs = _datasets(nest.flatten(nested), "zip")
        return cls._of("zip", nest.map_leaves(lambda dataset: dataset._element, nested), *inputs)

    @classmethod
    @raises_errors
    def sample_from_datasets(
        cls,
        datasets: Sequence[Stage],
        weights: Sequence[float] | None = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
    ) -> Self:
        """Draws each element from one of the datasets, in proportion to their weights."""
        inputs = _datasets(list(datasets), "sample_from_datasets")
        return cls._of(
            "sample_from_datasets",
            shared_element([dataset._element for dataset in inputs], "sample_from_datasets"),
            *inputs,
            weights=None if weights is None else [float(weight) for weight in weights],
            seed=as_seed(seed),
            stop_on_empty_dataset=stop_on_empty_dataset,
        )
