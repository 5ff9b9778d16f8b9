"""The transforms of a dataset."""

import dataclasses
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .._errors import InvalidArgumentError, raises_errors
from . import nest, ops
from .graph import integer
from .sources import Sources, as_seed
from .stages import Stage, element_of, shared_element, trace
from .tensor import Tensor, apply

AUTOTUNE = -1
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2

Traced = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Options:
    """`fuse` runs neighbouring maps and filters as one stage. It never changes a result."""

    fuse: bool = True


class Reducer(NamedTuple):
    """They are called with the key, with the state and an element, and with the last state."""

    init_func: Traced
    reduce_func: Traced
    finalize_func: Traced


class Dataset(Sources):
    """A pipeline, which `Client.iterate` runs. Methods and their arguments are as in tf.data.

    A function is called once, on symbolic tensors, and the server runs what it did with them.
    Order never depends on `num_parallel_calls`, so `deterministic` has no effect.
    """

    def apply(self, transformation_func: Callable[[Self], Any]) -> Any:
        return transformation_func(self)

    @raises_errors
    def map(
        self,
        map_func: Traced,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> Self:
        function, result = self._trace(map_func)
        return self._of(
            "map",
            result,
            self,
            functions=[function],
            num_parallel_calls=integer(num_parallel_calls, "num_parallel_calls"),
        )

    @raises_errors
    def filter(self, predicate: Traced) -> Self:
        return self._then("filter", functions=[self._trace(predicate)[0]])

    @raises_errors
    def flat_map(self, map_func: Traced) -> Self:
        function, result = self._trace(map_func)
        return self._of("flat_map", element_of(result, "map_func"), self, functions=[function])

    @raises_errors
    def interleave(
        self,
        map_func: Traced,
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> Self:
        """`cycle_length` defaults to 16, as the number of cores must not change the order."""
        function, result = self._trace(map_func)
        return self._of(
            "interleave",
            element_of(result, "map_func"),
            self,
            functions=[function],
            cycle_length=16
            if cycle_length in (None, AUTOTUNE)
            else integer(cycle_length, "cycle_length"),
            block_length=integer(block_length, "block_length"),
            num_parallel_calls=integer(num_parallel_calls, "num_parallel_calls"),
        )

    @raises_errors
    def batch(
        self,
        batch_size: Any,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> Self:
        return self._then("batch", batch_size, drop_remainder=drop_remainder)

    @raises_errors
    def ragged_batch(self, batch_size: Any, drop_remainder: bool = False) -> Self:
        """A leaf whose shape is not fully known becomes a `RaggedTensor`."""
        return self._then("ragged_batch", batch_size, drop_remainder=drop_remainder)

    @raises_errors
    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
    ) -> Self:
        values, attributes = self._padding(padded_shapes, padding_values, first_input=2)
        return self._then(
            "padded_batch", batch_size, *values, drop_remainder=drop_remainder, **attributes
        )

    def _padding(
        self, shapes: Any, values: Any, first_input: int
    ) -> tuple[list[Any], dict[str, Any]]:
        inputs: list[Any] = []
        attributes: dict[str, Any] = {}
        for leaf, shape in enumerate(nest.flatten_like(self._element, shapes, "padded_shapes")):
            if shape is not None:
                lengths = [
                    -1 if n is None else operator.index(n)
                    for n in (shape if np.iterable(shape) else [shape])
                ]
                attributes[f"shape{leaf}"] = [len(lengths), *lengths]
        if not isinstance(values, Mapping | tuple | list):
            values = nest.map_leaves(lambda _: values, self._element)
        for leaf, value in enumerate(nest.flatten_like(self._element, values, "padding_values")):
            if value is not None:
                attributes[f"padding{leaf}"] = first_input + len(inputs)
                inputs.append(value)
        return inputs, attributes

    def unbatch(self) -> Self:
        return self._then("unbatch")

    @raises_errors
    def pack(self, length: int, drop_remainder: bool = False, padding_value: int = 0) -> Self:
        """Lays vectors end to end, and cuts all leaves alike into rows of `length`."""
        return self._then(
            "pack",
            length=integer(length, "length"),
            drop_remainder=drop_remainder,
            padding_value=integer(padding_value, "padding_value"),
        )

    @raises_errors
    def window(
        self, size: int, shift: int | None = None, stride: int = 1, drop_remainder: bool = False
    ) -> Self:
        """Each leaf becomes a dataset of that leaf's values in the window."""
        return self._of(
            "window",
            nest.map_leaves(lambda leaf: self._of("", leaf), self._element),
            self,
            size=integer(size, "size"),
            shift=integer(shift, "shift"),
            stride=integer(stride, "stride"),
            drop_remainder=drop_remainder,
        )

    def cache(self) -> Self:
        """Keeps the elements in the server's memory, for this iterator's later passes."""
        return self._then("cache")

    @raises_errors
    def concatenate(self, dataset: Stage) -> Self:
        shared_element(
            [self._element, element_of(dataset, "concatenate's argument")], "concatenate"
        )
        return self._then("concatenate", dataset)

    def enumerate(self, start: Any = 0) -> Self:
        return self.zip(self.range(start, 2**63 - 1), self)

    def prefetch(self, buffer_size: int = AUTOTUNE) -> Self:
        """Changes nothing, as the server and the client always work ahead."""
        return self

    @raises_errors
    def repeat(self, count: Any = None) -> Self:
        return self._then("repeat", -1 if count is None else count)

    @raises_errors
    def take(self, count: Any) -> Self:
        return self._then("take", count)

    @raises_errors
    def skip(self, count: Any) -> Self:
        return self._then("skip", count)

    @raises_errors
    def shard(self, num_shards: int, index: int) -> Self:
        return self._then(
            "shard", num_shards=integer(num_shards, "num_shards"), index=integer(index, "index")
        )

    @raises_errors
    def shuffle(
        self, buffer_size: Any, seed: int | None = None, reshuffle_each_iteration: bool = True
    ) -> Self:
        return self._then(
            "shuffle",
            buffer_size,
            seed=as_seed(seed),
            reshuffle_each_iteration=reshuffle_each_iteration,
        )

    @raises_errors
    def global_shuffle(
        self, seed: int | None = None, reshuffle_each_iteration: bool = True
    ) -> Self:
        """Shuffles a whole source, with no buffer. Only map, take, skip and shard precede it."""
        return self._then(
            "global_shuffle", seed=as_seed(seed), reshuffle_each_iteration=reshuffle_each_iteration
        )

    def with_options(self, options: Options) -> Self:
        return self._then("with_options", fuse=options.fuse)

    @raises_errors
    def group_by_window(
        self,
        key_func: Traced,
        reduce_func: Traced,
        window_size: Any = None,
        window_size_func: Traced | None = None,
    ) -> Self:
        """Fills a window for each key, and yields the elements of `reduce_func(key, window)`."""
        if (window_size is None) == (window_size_func is None):
            raise InvalidArgumentError(
                "group_by_window takes either window_size or window_size_func"
            )
        keys = self.range(0)
        groups = self.zip(keys, self.from_tensors(self))
        reduce, result = groups._trace(reduce_func)
        functions = [
            self._trace(key_func)[0],
            reduce,
            keys._trace(window_size_func or (lambda _: window_size))[0],
        ]
        return self._of(
            "group_by_window", element_of(result, "reduce_func"), self, functions=functions
        )

    @raises_errors
    def group_by_reducer(self, key_func: Traced, reducer: Reducer) -> Self:
        """One element for each key, in the order of the keys, once the input has ended."""
        init, state = self.range(0)._trace(reducer.init_func)
        reduce, next_state = trace(reducer.reduce_func, (state, self._element), None)
        finalize, result = trace(
            reducer.finalize_func, shared_element([state, next_state], "a reducer's state"), None
        )
        return self._of(
            "group_by_reducer",
            result,
            self,
            functions=[self._trace(key_func)[0], init, reduce, finalize],
        )

    @raises_errors
    def bucket_by_sequence_length(
        self,
        element_length_func: Traced,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
    ) -> Self:
        """Batches by length. Bucket i has those from boundary i - 1 up to boundary i."""
        values, attributes = self._padding(padded_shapes, padding_values, first_input=1)
        return self._then(
            "bucket_by_sequence_length",
            *values,
            functions=[self._trace(element_length_func)[0]],
            bucket_boundaries=[operator.index(boundary) for boundary in bucket_boundaries],
            bucket_batch_sizes=[operator.index(size) for size in bucket_batch_sizes],
            pad_to_bucket_boundary=pad_to_bucket_boundary,
            no_padding=no_padding,
            drop_remainder=drop_remainder,
            **attributes,
        )

    @raises_errors
    def with_weights(
        self, class_weight: Mapping[int, float] | None = None, sample_weight: Traced | None = None
    ) -> Self:
        """Turns batches of (x, y) or (x, y, weights) into (x, y, weights), as Keras takes them.

        The float32 weights are the product of those given, of `sample_weight(x, y)`, and of each
        target's class. Targets of rank 2 or more are one-hot, unless their last axis has length 1.
        """
        if type(self._element) is not tuple or len(self._element) not in (2, 3):
            raise InvalidArgumentError(
                f"with_weights takes elements (x, y) or (x, y, weights), not {self._element!r}"
            )

        def weigh(x: Any, y: Any, *given: Any) -> tuple[Any, ...]:
            factors = [
                ops.cast(w, "float32")
                for w in (*given, *([sample_weight(x, y)] if sample_weight else []))
            ]
            if class_weight is not None:
                if not isinstance(y, Tensor):
                    raise InvalidArgumentError(
                        f"class weights need one tensor of targets, not {y!r}"
                    )
                classes, weights = (
                    [operator.index(c) for c in class_weight],
                    [float(w) for w in class_weight.values()],
                )
                factors.append(apply("class_weight", y, classes=classes, weights=weights))
            while len(factors) > 1:
                factors.append(apply("multiply_weights", factors.pop(), factors.pop()))
            return (x, y, *factors)

        return self.map(weigh)
