"""Files and their records, as TensorFlow reads and parses them."""

import gzip
import zlib

import numpy as np
import pytest

import warmstore as ws
from support.elements import read_all
from support.server import Server

tf = pytest.importorskip("tensorflow")

from support.tf_data import (  # noqa: E402
    TF,
    assert_conforms,
    assert_same_elements,
    elements_of,
    spec_of,
)

COMPRESS = {None: bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
DTYPES = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}


def example(**lists):
    message = tf.train.Example()
    for name, values in lists.items():
        feature = message.features.feature[name]
        if values is not None:
            kind = {"s": "bytes_list", "f": "float_list", "i": "int64_list"}[name[0]]
            getattr(feature, kind).SetInParent()
            getattr(feature, kind).value.extend(values)
    return message.SerializeToString()


RECORDS = [
    example(i=[1, -2, 2**62, 0], f=[0.5], s=[b"a", b""], i_pair=[1, 2], i_other=[9]),
    example(i=[], f=[1.5, np.inf], s=None, i_pair=[3, 4], s_one=[b"\xff"]),
    example(i_pair=[5, 6]),
    # Joined messages merge, and the last of a key counts.
    example(i=[7, 8], i_pair=[0, 0]) + example(i=[5, 6], f=[2]),
]


def features_of(t):
    return [
        {key: t.VarLenFeature(dtype) for key, dtype in zip("sfi", DTYPES.values(), strict=True)},
        {"i": t.RaggedFeature("int64"), "s": t.RaggedFeature("string")},
        {
            "i": t.FixedLenSequenceFeature([2], "int64", allow_missing=True),
            "f": t.FixedLenSequenceFeature([], "float32", True, default_value=-1.0),
            "s": t.FixedLenSequenceFeature([], "string", True, default_value="pad"),
        },
        {
            "i_pair": t.FixedLenFeature([2, 1], "int64"),
            "s_one": t.FixedLenFeature([], "string", default_value="none"),
            "f_absent": t.FixedLenFeature([2], "float32", default_value=[1, 2.5]),
        },
    ]


@pytest.mark.parametrize("batch_size", [None, 1, 3])
@pytest.mark.parametrize("number", range(4))
def test_parse_example(client, number, batch_size):
    def build(t):
        ds = t.Dataset.from_tensor_slices(RECORDS)
        ds = ds.batch(batch_size) if batch_size else ds
        return ds.map(lambda records: t.parse_example(records, features_of(t)[number]))

    assert assert_conforms(client, build) > 1


@pytest.mark.parametrize(
    ("record", "feature", "message"),
    [
        (example(), tf.io.FixedLenFeature([], tf.int64), '"i": it is missing'),
        (example(i=[1, 2]), tf.io.FixedLenFeature([], tf.int64), "it has 2 values"),
        (example(i=[]), tf.io.FixedLenFeature([], tf.int64, 0), "it has 0 values"),
        (example(i=[1]), tf.io.VarLenFeature(tf.string), "is integers"),
        (example(i=[1]), tf.io.FixedLenSequenceFeature([2], tf.int64, True), "no multiple"),
        (example(i=[1])[:-1], tf.io.VarLenFeature(tf.int64), "not a tf.train.Example"),
    ],
)
def test_both_refuse_to_parse(client, record, feature, message):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.io.parse_example([record], {"i": feature})
    ds = ws.Dataset.from_tensors([record]).map(lambda r: ws.parse_example(r, {"i": feature}))
    with pytest.raises(ws.InvalidArgumentError, match=message):
        read_all(client, ds)


@pytest.mark.parametrize("compression", COMPRESS)
def test_tfrecord(client, tmp_path, rng, compression):
    paths = [str(tmp_path / name) for name in "abc"]
    for path, sizes in zip(paths, [[0, 1, 400_000, 5], [], [1000] * 300], strict=True):
        with tf.io.TFRecordWriter(path, compression) as writer:
            for size in sizes:
                writer.write(rng.bytes(size))
    ours = ws.Dataset.tfrecord(tmp_path / "*", compression)
    assert assert_same_elements(client, ours, tf.data.TFRecordDataset(paths, compression)) == 304


@pytest.mark.parametrize("compression", COMPRESS)
def test_text_lines(client, tmp_path, compression):
    texts = [b"a\n\n b \r\nno end", b"", b"\n", "é\n".encode() + b"x" * 300_000 + b"\n\0\xff\n"]
    paths = [str(tmp_path / str(number)) for number in range(len(texts))]
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_bytes(COMPRESS[compression](text))
    ours = ws.Dataset.text_lines(paths, compression)
    assert assert_same_elements(client, ours, tf.data.TextLineDataset(paths, compression)) == 8


@pytest.mark.parametrize("compression", COMPRESS)
@pytest.mark.parametrize(("header", "footer"), [(0, 0), (5, 0), (3, 20)])
def test_fixed_length_records(client, tmp_path, rng, compression, header, footer):
    path = tmp_path / "records"
    path.write_bytes(COMPRESS[compression](rng.bytes(header + 7 * 9 + footer)))
    ours = ws.Dataset.fixed_length_records(path, 7, header, footer, compression)
    theirs = tf.data.FixedLengthRecordDataset(str(path), 7, header, footer, None, compression)
    assert assert_same_elements(client, ours, theirs) == 9


def test_an_empty_list_of_files(client):
    theirs = tf.data.TFRecordDataset(tf.constant([], tf.string))
    assert assert_same_elements(client, ws.Dataset.tfrecord([]), theirs) == 0


@pytest.mark.parametrize("pattern", ["*/*.txt", "b/?.txt", "[ab]/1*", "a/10.txt"])
def test_list_files(client, tmp_path, tmp_path_factory, pattern):
    for name in ("a/2.txt", "a/10.txt", "a/1.bin", "b/1.txt", "c/B.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    root = tmp_path_factory.getbasetemp()
    theirs = tf.data.Dataset.list_files(str(tmp_path / pattern), shuffle=False)
    expected = [path.removeprefix(bytes(root) + b"/") for path in elements_of(theirs)]
    assert read_all(client, ws.Dataset.list_files(tmp_path / pattern)) == expected


@pytest.fixture(scope="module")
def sample_client(shared_data, tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    with Server(store, "--data-root", shared_data) as server, server.connect() as client:
        yield client


def test_public_records_are_read_as_tensorflow_reads_them(sample_client, shared_data):
    paths = sorted((shared_data / "tfrecord").iterdir())
    assert len(paths) >= 4
    for path in paths:
        theirs = tf.data.TFRecordDataset(str(path), "GZIP" if path.suffix == ".gz" else None)
        ours = ws.Dataset.tfrecord(f"tfrecord/{path.name}")
        assert assert_same_elements(sample_client, ours, theirs) > 0


@pytest.mark.parametrize("file", ["mnist.tfrecord", "taxi_train_00000.tfrecord.gz"])
@pytest.mark.parametrize("form", ["VarLenFeature", "RaggedFeature", "FixedLenSequenceFeature"])
def test_public_examples_parse_as_in_tensorflow(sample_client, shared_data, file, form):
    path = shared_data / "tfrecord" / file
    records = tf.data.TFRecordDataset(str(path), "GZIP" if path.suffix == ".gz" else None)
    dtypes = {
        key: DTYPES[feature.WhichOneof("kind")]
        for record in elements_of(records.take(100))
        for key, feature in tf.train.Example.FromString(record).features.feature.items()
        if feature.WhichOneof("kind")
    }
    assert len(dtypes) > 1

    def parsed(t, ds):
        make = getattr(t, form)
        features = {
            key: make([], dtype, True) if "Sequence" in form else make(dtype)
            for key, dtype in dtypes.items()
        }
        return ds.batch(64).map(lambda batch: t.parse_example(batch, features))

    ours, theirs = parsed(ws, ws.Dataset.tfrecord(f"tfrecord/{file}")), parsed(TF, records)
    assert assert_same_elements(sample_client, ours, theirs) > 1
    assert ours.element_spec == spec_of(theirs)
