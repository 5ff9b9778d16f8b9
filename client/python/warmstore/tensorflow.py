"""Datasets as TensorFlow and Keras take them."""

from typing import Any

import tensorflow as tf

from ._client import Client
from ._composite import RaggedTensor, SparseTensor
from ._data import nest
from ._data.specs import RaggedTensorSpec, SparseTensorSpec, with_any_rows
from ._data.stages import Stage

__all__ = ["dataset"]


def _as_tf_spec(spec: Any) -> Any:
    dtype = tf.string if spec.dtype.hasobject else tf.as_dtype(spec.dtype)
    if isinstance(spec, RaggedTensorSpec):
        return tf.RaggedTensorSpec(spec.shape, dtype, spec.ragged_rank)
    return (tf.SparseTensorSpec if isinstance(spec, SparseTensorSpec) else tf.TensorSpec)(
        spec.shape, dtype
    )


def _as_tf(leaf: Any) -> Any:
    if isinstance(leaf, SparseTensor):
        return tf.SparseTensor(leaf.indices, _as_tf(leaf.values), leaf.dense_shape)
    if isinstance(leaf, RaggedTensor):
        return tf.RaggedTensor.from_row_splits(_as_tf(leaf.values), leaf.row_splits, validate=False)
    return tf.constant(leaf, tf.string) if isinstance(leaf, bytes) or leaf.dtype.hasobject else leaf


def dataset(client: Client, source: Stage, **options: Any) -> Any:
    """A tf.data.Dataset of the same elements. Each pass over it is the next epoch.

    The options are `Client.iterate`'s. A state holds for the first pass.
    """
    description = client.describe(source)
    origin = {key: options.pop(key) for key in ("state", "resume", "epoch") if key in options}
    is_whole = not origin.keys() - {"epoch"} and options.get("world_size", 1) == 1

    def generate() -> Any:
        with client.iterate(source, **origin, **options) as iterator:
            origin.clear()
            origin["epoch"] = iterator.epoch + 1
            for element in iterator:
                yield tuple(map(_as_tf, nest.flatten(element)))

    specs = description.element_spec
    if options.get("split") == "batch":
        specs = nest.map_leaves(with_any_rows, specs)
    # Flat, as a generator's elements cannot hold None.
    leaves = tf.data.Dataset.from_generator(
        generate, output_signature=tuple(map(_as_tf_spec, nest.flatten(specs)))
    )
    result = leaves.map(tf.autograph.experimental.do_not_convert(lambda *x: nest.pack(specs, x)))
    if is_whole and description.cardinality != tf.data.UNKNOWN_CARDINALITY:
        return result.apply(tf.data.experimental.assert_cardinality(description.cardinality))
    return result
