"""What traced functions compute, against TensorFlow's ops."""

import operator

import ml_dtypes
import numpy as np
import pytest

import warmstore as ws

tf = pytest.importorskip("tensorflow")

from support.tf_data import TF, assert_conforms, assert_same_elements, elements_of  # noqa: E402

CUBE = np.arange(24).reshape(2, 3, 4) * 7 % 11 - 5
SPARSE = tf.SparseTensor([[0, 1], [2, 0]], np.float64([1, 2]), [3, 2])
RAGGED = tf.ragged.constant([[[1], []], [], [[2, 3, 4]]])
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", ml_dtypes.bfloat16, "float32", "float64"]


def check(client, value, function, same_spec=True):
    def build(t):
        return t.Dataset.from_tensors(value).map(lambda *leaves: function(t, *leaves))

    assert assert_conforms(client, build, same_spec) == 1


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_operators(client, dtype):
    a = np.array([[-7], [0], [5], [100], [127]]).astype(dtype)
    b = np.array([-3, 2, 5, 100]).astype(dtype)
    names = ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]
    if dtype in INTEGERS:
        names += ["and_", "or_", "xor"]

    def compute(t, x, y):
        results = {name: getattr(operator, name)(x, y) for name in names}
        results |= {"min": t.minimum(x, y), "max": t.maximum(x, y), "literal": 3 + x * 2}
        return results | {"where": t.where(x > y, x, y), "reflected": 100 - y}

    check(client, (a, b), compute)


@pytest.mark.parametrize("source", ["bool", *INTEGERS, *FLOATS])
def test_casts(client, source):
    values = np.array([0, 1, 2.75, 100.5, 127]).astype(source)
    if source in INTEGERS:
        values = np.append(values, np.array([-1, -300]).astype(source))
    targets = [tf.as_dtype(dtype) for dtype in ["bool", *INTEGERS, *FLOATS]]
    check(client, values, lambda t, x: tuple(t.cast(x, target) for target in targets))


FUNCTIONS = {
    "signs": lambda t, x: (-x, abs(x), t.abs(t.cast(x, "float32")), x**3, 2 ** abs(x)),
    "overflow": lambda t, x: (x * 2**62, t.cast(x, "int32") + (2**31 - 1)),
    "logic": lambda t, x: ((x > 0) & (x < 3), (x > 0) | ~(x < -3), (x > 0) ^ (x < 3)),
    "logic by name": lambda t, x: t.logical_or(
        t.logical_and(t.equal(x, 1), True), t.logical_not(t.not_equal(x, 2))
    ),
    "where with numbers": lambda t, x: (t.where(x > 0, 1, 0), t.where(x[0, 0] > 0, 1.5, -1.0)),
    "NumPy on the left": lambda t, x: (np.arange(4) + x, np.int64(2) * x, np.arange(4) < x),
    "indices": lambda t, x: (x[1], x[-1, 2], x[0, 1, -2], x[x[0, 0, 1] - 1]),
    "slices": lambda t, x: (x[1:], x[:, ::2], x[::-1, -2:, 3:0:-2], x[5:], x[:, -9:9], x[:, 2:1]),
    "a slice by a tensor": lambda t, x: x[0, 0, : x[0, 0, 1]],
    "new axes": lambda t, x: (
        x[None],
        x[:, None, 1],
        x[..., None],
        x[..., 0, None, 1:],
        x[0, ..., -1],
    ),
    "gather": lambda t, x: (
        t.gather(x, [2, 0], axis=1),
        t.gather([5, 6, 7], x % 3),
        t.gather(x, 1),
    ),
    "shapes": lambda t, x: (t.shape(x), t.length(x), t.shape(x[0, 0, 0]), x.shape[1]),
    "reshape": lambda t, x: (
        t.reshape(x, [-1, 6]),
        t.reshape(x[:1, 0, 0], []),
        t.reshape(x[:0], [0, 9]),
    ),
    "shapes from shapes": lambda t, x: (
        t.fill(t.shape(x), 1),
        t.fill([t.length(x), t.shape(x)[2]], 1),
    ),
    "expand_dims": lambda t, x: (t.expand_dims(x, 1), t.expand_dims(x, -1)),
    "fill": lambda t, x: (
        t.fill([2, 3], x[0, 0, 0]),
        t.fill([x[0, 0, 1], 3], "é"),
        t.fill([], 1.5),
    ),
    "concat": lambda t, x: (
        t.concat([x, x[:1]], 0),
        t.concat([x, -x, x[..., :0]], -1),
        t.concat([[9], x[0, 0]], 0),
    ),
    "stack": lambda t, x: (t.stack([x, x + 1]), t.stack([x[0, 0, 0], 4])),
    "constants": lambda t, x: (
        t.constant(1),
        t.constant([1, 2], "uint8"),
        t.constant(0.1, "float64"),
        "a",
    ),
    "argmax": lambda t, x: (t.argmax(x), t.argmax(x, 2), t.argmax(x * 0, -1)),
    "all and any": lambda t, x: (
        t.reduce_all(x > -5),
        t.reduce_any(x > 4, 1),
        t.reduce_all(x[:0] > 0),
    ),
    "of nothing": lambda t, x: (
        t.reduce_sum(x[:0], 0),
        t.reduce_prod(x[:0]),
        t.reduce_max(x[:0]),
        t.reduce_min(t.cast(x[:0], "float32")),
    ),
    "a sparse value": lambda t, x: t.SparseTensor([[0, 1], [1, 0]], x[0, 0, :2], [2, 2]),
}


@pytest.mark.parametrize("case", FUNCTIONS)
def test_functions(client, case):
    check(client, CUBE, FUNCTIONS[case])


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_reductions(client, dtype):
    def reduce(t, x):
        return tuple(
            getattr(t, f"reduce_{how}")(x[:, :2, :2] if how == "prod" else x, axis, keeps)
            for how in ("sum", "prod", "mean", "min", "max")
            for axis in (None, 0, -1)
            for keeps in (False, True)
        )

    check(client, CUBE.astype(dtype), reduce)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_of_floats_agree_to_rounding(client, dtype):
    values = np.array([-2.5, -0.0, 0.3, 7, np.inf, np.nan], dtype)

    def build(t):
        return t.Dataset.from_tensors(values).map(
            lambda x: t.stack(
                [
                    t.exp(x),
                    t.log(x),
                    t.sqrt(x),
                    t.floor(x),
                    x**1.5,
                    x / 0,
                    x % 2,
                    x // 0.2,
                    t.maximum(x, 1),
                    t.minimum(1.0 + x, x),
                    x * 0.1,
                ]
            )
        )

    (ours,), (theirs,) = client.iterate(build(ws)), elements_of(build(TF))
    np.testing.assert_allclose(ours, theirs, rtol=4 * np.finfo(dtype).eps, strict=True)


def test_parts_of_sparse_and_ragged_values(client):
    check(client, SPARSE, lambda t, s: (s.indices, s.dense_shape, t.length(s), t.shape(s)))
    check(client, SPARSE, lambda t, s: (t.to_dense(s), t.to_dense(s, 0.1), t.cast(s, "int32")))
    check(client, RAGGED, lambda t, r: (r.values, r.flat_values, r.row_splits, t.length(r)))
    check(client, RAGGED, lambda t, r: (t.to_dense(r), t.to_dense(r, -1), t.cast(r, "float32")))


@pytest.mark.parametrize("separator", [None, "", ",", "<>", "é"])
def test_split(client, separator):
    lines = ["", " a  b\tc\n", ",a,,b,", "x<>y<<>>", "né", " "]
    for group in (lambda ds: ds, lambda ds: ds.batch(4)):
        assert_conforms(
            client,
            lambda t, g=group: g(t.Dataset.from_tensor_slices(lines)).map(
                lambda line: t.split(line, separator)
            ),
        )


def test_strings(client):
    check(client, ["a", "é", ""], lambda t, s: (s + "!", "<" + s + s[0], s == "é", s != s[::-1]))
    integers = ["0", "-17", " 42 ", "007", "2147483647"]
    floats = [*integers, "1.5", "-.5e1", "+3", "1e-50", "-1e999", "1e-42", "inf", "0.1"]
    for dtype in (tf.int32, tf.int64, tf.float32, tf.float64):
        texts = floats if dtype.is_floating else integers
        check(client, texts, lambda t, s, d=dtype: t.to_number(s, d))
    # TensorFlow forgets how many rows a split has.
    check(client, ["1 2", "", "3"], lambda t, s: t.to_number(t.split(s)), same_spec=False)


@pytest.mark.parametrize("text", ["", "1.5", "12a", "2147483648", "1 2", "--1"])
def test_both_refuse_what_is_no_int32(client, text):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.strings.to_number(text, tf.int32)
    with pytest.raises(ws.InvalidArgumentError, match="is not a valid int32"):
        list(client.iterate(ws.Dataset.from_tensors(text).map(lambda s: ws.to_number(s, "int32"))))


@pytest.mark.parametrize("is_little", [True, False])
def test_decode_raw(client, is_little):
    dtypes = [tf.uint8, tf.int16, tf.uint16, tf.int32, tf.int64, tf.half, tf.float32, tf.complex64]
    records = [bytes(range(16)), bytes(range(40, 56))]
    for value in (records, records[0], b""):
        check(client, value, lambda t, s: tuple(t.decode_raw(s, d, is_little) for d in dtypes))


@pytest.mark.parametrize("buckets", [0, 1, 1000])
@pytest.mark.parametrize(
    ("vocabulary", "tokens"),
    [
        (["the", "é", "cat"], ["cat", "", "dog", "the", "é", "x" * 100, "日本"]),
        (np.int64([40, -3, 2**40]), np.int64([2**40, 7, -3, -4, 0])),
    ],
)
def test_lookup_equals_tensorflows_tables(client, name, vocabulary, tokens, buckets):
    client.save(name, {}, vocabularies={"v": ws.Vocabulary(vocabulary, oov_buckets=buckets)})
    rows = tf.lookup.KeyValueTensorInitializer(vocabulary, np.arange(3))
    table = (
        tf.lookup.StaticVocabularyTable(rows, buckets)
        if buckets
        else tf.lookup.StaticHashTable(rows, -1)
    )
    stored = ws.StoredVocabulary(name, "v")
    for value in (
        tokens,
        tokens[2],
        tf.RaggedTensor.from_row_lengths(tokens, [2, len(tokens) - 2]),
    ):
        ours = ws.Dataset.from_tensors(value).map(lambda x: ws.lookup(x, stored))
        assert_same_elements(client, ours, TF.Dataset.from_tensors(value).map(table.lookup))


@pytest.mark.parametrize("shape", ["classes", "column", "one-hot"])
@pytest.mark.parametrize("has_weights", [False, True])
def test_class_weights_equal_keras(client, shape, has_weights):
    adapters = pytest.importorskip("keras.src.trainers.data_adapters.tf_dataset_adapter")
    classes, weights = np.array([2, 0, 1, 1, 2]), {0: 0.5, 1: 2.0, 2: 3.0}
    y = {"classes": classes, "column": classes[:, None], "one-hot": np.eye(3)[classes]}[shape]
    given = (np.float32([1, 2, 3, 4, 5]),) * has_weights
    theirs = TF.Dataset.from_tensor_slices((classes, y)).batch(5)
    theirs = theirs.map(adapters.make_class_weight_map_fn(weights))
    theirs = theirs.map(lambda x, y, w: (x, y, w * given[0] if given else w))
    ours = ws.Dataset.from_tensor_slices((classes, y, *given)).batch(5).with_weights(weights)
    assert assert_same_elements(client, ours, theirs) == 1


def test_a_tensorflow_op_in_a_function_is_refused():
    with pytest.raises(ws.UntraceableError, match="ws\\."):
        ws.Dataset.range(3).map(lambda x: tf.cast(x, tf.float32))
