"""tf.data under warmstore's names, so that one function builds a pipeline with either."""

import types

import numpy as np
import tensorflow as tf

import warmstore as ws
from support.elements import plain, read_all
from warmstore._data import nest

_SAME_NAMES = """
    RaggedTensor SparseTensor abs argmax cast concat constant equal exp expand_dims fill floor
    gather logical_and logical_not logical_or maximum minimum not_equal reduce_all reduce_any
    reduce_max reduce_mean reduce_min reduce_prod reduce_sum reshape shape sqrt stack where
"""
_FEATURES = ["FixedLenFeature", "FixedLenSequenceFeature", "RaggedFeature", "VarLenFeature"]


def _length(x):
    if isinstance(x, tf.RaggedTensor):
        return tf.cast(x.nrows(), tf.int32)
    return tf.shape(x)[0]


def _to_dense(x, default_value=None):
    if isinstance(x, tf.RaggedTensor):
        return x.to_tensor(default_value)
    return tf.sparse.to_dense(x, default_value)


def _parse_example(serialized, features):
    parse = tf.io.parse_example if serialized.shape.rank else tf.io.parse_single_example
    typed = {name: f._replace(dtype=tf.as_dtype(f.dtype)) for name, f in features.items()}
    return parse(serialized, typed)


TF = types.SimpleNamespace(
    **{name: getattr(tf, name) for name in _SAME_NAMES.split()},
    **{name: getattr(tf.io, name) for name in _FEATURES},
    Dataset=type(
        "Dataset",
        (),
        {
            name: staticmethod(getattr(tf.data.Dataset, name))
            for name in (
                "from_tensor_slices",
                "from_tensors",
                "range",
                "sample_from_datasets",
                "zip",
            )
        }
        | {"from_list": staticmethod(tf.data.experimental.from_list)},
    ),
    Reducer=tf.data.experimental.Reducer,
    decode_raw=tf.io.decode_raw,
    group_by_reducer=tf.data.experimental.group_by_reducer,
    length=_length,
    log=tf.math.log,
    parse_example=_parse_example,
    split=tf.strings.split,
    to_dense=_to_dense,
    to_number=tf.strings.to_number,
)

# Its rewrites take most of a short pipeline's time, and change no result.
_AS_WRITTEN = tf.data.Options()
_AS_WRITTEN.experimental_optimization.apply_default_optimizations = False
_AS_WRITTEN.autotune.enabled = False


def _from_tf(leaf):
    if isinstance(leaf, tf.SparseTensor):
        return ws.SparseTensor(leaf.indices.numpy(), leaf.values.numpy(), leaf.dense_shape.numpy())
    if isinstance(leaf, tf.RaggedTensor):
        return ws.RaggedTensor(_from_tf(leaf.values), leaf.row_splits.numpy().astype(np.int64))
    return leaf.numpy()


def elements_of(dataset):
    """Of a tf.data.Dataset, as warmstore would yield them."""
    return [nest.map_leaves(_from_tf, element) for element in dataset.with_options(_AS_WRITTEN)]


def _spec_from_tf(spec):
    if type(spec).__name__ == "NoneTensorSpec":
        return None
    if isinstance(spec, tf.data.DatasetSpec):
        return ws.DatasetSpec(nest.map_leaves(_spec_from_tf, spec.element_spec))
    shape = None if spec.shape.rank is None else spec.shape.as_list()
    if getattr(spec, "ragged_rank", 0) > 0:
        return ws.RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank)
    kind = ws.SparseTensorSpec if isinstance(spec, tf.SparseTensorSpec) else ws.TensorSpec
    return kind(shape, spec.dtype)


def spec_of(dataset):
    return nest.map_leaves(_spec_from_tf, dataset.element_spec)


def assert_same_elements(client, ours, theirs):
    """In nesting, kinds, dtypes, shapes, bits and order. Returns how many there are."""
    expected = [plain(element) for element in elements_of(theirs)]
    assert read_all(client, ours) == expected
    return len(expected)


def assert_conforms(client, build, same_spec=True):
    """`build(library)` makes the pipeline. A cardinality may be known where tf.data's is not."""
    ours, theirs = build(ws), tf.autograph.experimental.do_not_convert(build)(TF)
    count = assert_same_elements(client, ours, theirs)
    if same_spec:
        assert ours.element_spec == spec_of(theirs)
    assert ws.are_compatible(ours.element_spec, spec_of(theirs))
    assert ours.cardinality() in (count, theirs.cardinality())
    return count
