"""Files: as people bring them, damaged, and out of bounds."""

import gzip
import os
import struct

import numpy as np
import pytest

import warmstore as ws
from support.arrays import flip_bit
from support.elements import read_all, values_of
from support.server import Server
from warmstore import Dataset

FEATURES = {"text": ws.FixedLenFeature([], "string"), "ids": ws.RaggedFeature("int32")}
JSON_LINES = ['{"text": "é", "ids": [1, 2.0]}', '{"ids": [], "text": "a\\r\\n", "more": {}}']
BOM = "\ufeff"


def masked_crc(contents):
    crc = 0xFFFFFFFF
    for byte in contents:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def tfrecords(records):
    parts = [part for record in records for part in (struct.pack("<Q", len(record)), record)]
    return b"".join(part + masked_crc(part) for part in parts)


RECORDS = [b"record %d" % number for number in range(3)]
RECORD_BYTES = 24


@pytest.mark.parametrize("place", [0, 7, 9, 13, 22])
def test_a_corrupt_record_names_its_file_and_offset(client, tmp_path, place):
    path = tmp_path / "damaged"
    path.write_bytes(tfrecords(RECORDS))
    flip_bit(path, RECORD_BYTES + place)
    iterator = client.iterate(Dataset.tfrecord(path))
    assert next(iterator) == RECORDS[0]
    with pytest.raises(ws.DataLossError, match='damaged" at offset 24.*checksum'):
        next(iterator)
    with pytest.raises(ws.DataLossError, match='damaged".*offset 24.*checksum'):
        read_all(client, Dataset.tfrecord(path).global_shuffle())


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_file_that_is_cut_off_anywhere_is_data_loss(client, tmp_path, compress):
    path = tmp_path / ("cut" if compress is bytes else "cut.gz")
    whole = compress(tfrecords(RECORDS[:1]))
    for size in range(1, len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ws.DataLossError, match=r'cut(.gz)?" at offset \d'):
            read_all(client, Dataset.tfrecord(path))


def test_gzip_members_follow_one_another_and_are_verified(client, tmp_path):
    path = tmp_path / "lines.gz"
    path.write_bytes(gzip.compress(b"a\nb") + gzip.compress(b"") + gzip.compress(b"c\n"))
    assert read_all(client, Dataset.text_lines(path)) == [b"a", b"bc"]
    flip_bit(path, path.stat().st_size - 6)
    with pytest.raises(ws.DataLossError, match="lines.gz.*damaged"):
        read_all(client, Dataset.text_lines(path))


@pytest.mark.parametrize("start", ["", BOM])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("last_ends", [0, 1, 3])
def test_line_ends_and_marks_change_nothing(client, tmp_path, start, end, last_ends):
    for name in "ab":
        (tmp_path / name).write_bytes((start + end.join(JSON_LINES) + end * last_ends).encode())
    lines = [line.encode() for line in JSON_LINES] + [b""] * (last_ends - 1)
    text, objects = Dataset.text_lines(tmp_path / "*"), Dataset.json_lines(tmp_path / "*", FEATURES)
    assert read_all(client, text) == lines * 2
    assert sorted(read_all(client, text.global_shuffle())) == sorted(lines * 2)
    assert [(e["text"].decode(), e["ids"].tolist()) for e in client.iterate(objects)] == [
        ("é", [1, 2]),
        ("a\r\n", []),
    ] * 2
    shuffled = read_all(client, objects.global_shuffle())
    assert sorted(map(str, shuffled)) == sorted(map(str, read_all(client, objects)))


@pytest.mark.parametrize(
    ("contents", "message"),
    [("a\n".encode("utf-16"), "UTF-16"), (gzip.compress(b"a\n"), "GZIP"), (b"a\rb\r", "CR alone")],
)
def test_other_encodings_are_refused(client, tmp_path, contents, message):
    (tmp_path / "text").write_bytes(contents)
    with pytest.raises(ws.InvalidArgumentError, match=message):
        read_all(client, Dataset.text_lines(tmp_path / "text"))


def test_json_values(client, tmp_path):
    (tmp_path / "a").write_text(
        '{"big": 18446744073709551615, "yes": true, "x": [[1, 2.5], [3, 4]], "tags": ["a"]}\n'
        '{"big": 0, "yes": null, "x": [0, 0, 0, 0.1]}\n'
    )
    features = {
        "big": ws.FixedLenFeature([], "uint64"),
        "yes": ws.FixedLenFeature([], "bool", False),
        "x": ws.FixedLenFeature([2, 2], "float64"),
        "tags": ws.VarLenFeature("string"),
    }
    (batch,) = client.iterate(Dataset.json_lines(tmp_path / "a", features).batch(2))
    assert (batch["big"].tolist(), batch["yes"].tolist()) == ([2**64 - 1, 0], [True, False])
    assert batch["x"].tolist() == [[[1, 2.5], [3, 4]], [[0, 0], [0, 0.1]]]
    assert batch["tags"].to_dense().tolist() == [[b"a"], [b""]]


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ('{"text": "a"', ws.DataLossError, "not a JSON object"),
        ('{"text": "", "x": NaN}', ws.DataLossError, "JSON has no NaN"),
        ('{"text": "", "ids": [1.5]}', ws.InvalidArgumentError, '"1.5", which is not int32'),
        ("[1]", ws.DataLossError, "not a JSON object"),
        ('{"text": ' + "[" * 5000 + "]" * 5000 + "}", ws.DataLossError, "not a JSON object"),
        ('{"text": 1}', ws.InvalidArgumentError, '"text" holds "1"'),
        ("{}", ws.InvalidArgumentError, '"text": it is missing'),
        ('{"text": "", "ids": [4294967296]}', ws.InvalidArgumentError, "int32 cannot hold"),
    ],
    ids=range(8),
)
def test_a_bad_json_line_is_named(client, tmp_path, line, error, message):
    (tmp_path / "bad").write_text(f"{JSON_LINES[0]}\n\n{line}\n")
    with pytest.raises(error, match=f'bad" at line 3.*{message}'):
        read_all(client, Dataset.json_lines(tmp_path / "bad", FEATURES))


@pytest.mark.parametrize("stride", [None, 1, 3, 9])
@pytest.mark.parametrize("dtype", ["uint16", "int32"])
def test_token_files(client, tmp_path, stride, dtype):
    tokens = np.arange(60_000, 60_023).astype(dtype)
    tokens.tofile(tmp_path / "a.bin")
    np.save(tmp_path / "a.npy", tokens)
    expected = [tokens[i : i + 4].tolist() for i in range(0, 20, stride or 4)]
    for ds in (
        Dataset.token_file(tmp_path / "a.bin", 4, dtype, stride),
        Dataset.token_file(tmp_path / "a.npy", 4, stride=stride),
    ):
        assert client.describe(ds).element_spec == ws.TensorSpec([4], dtype)
        assert values_of(client, ds) == expected
        assert sorted(values_of(client, ds.global_shuffle())) == expected


def test_token_files_of_another_dtype_are_refused(client, tmp_path):
    np.save(tmp_path / "wide.npy", np.arange(8))
    np.save(tmp_path / "real.npy", np.ones(8))
    np.save(tmp_path / "swapped.npy", np.arange(8).astype(">i4"))
    (tmp_path / "odd.bin").write_bytes(bytes(9))
    for file, dtype, error, message in [
        ("wide.npy", "uint16", ws.InvalidArgumentError, "dtype is not uint16"),
        ("real.npy", None, ws.InvalidArgumentError, "array of integers"),
        ("swapped.npy", None, ws.InvalidArgumentError, "little-endian"),
        ("odd.bin", None, ws.InvalidArgumentError, "give dtype"),
        ("odd.bin", "uint16", ws.DataLossError, "no whole number of uint16"),
    ]:
        with pytest.raises(error, match=message):
            read_all(client, Dataset.token_file(tmp_path / file, 2, dtype))


def test_listed_files_are_read_whatever_their_names(client, tmp_path):
    names = ["*", "[a]", "a", "é b"]
    for name in [*names, ".hidden"]:
        (tmp_path / name).write_text(name)
    (tmp_path / "folder").mkdir()
    for shuffles in (False, True):
        files = Dataset.list_files(tmp_path / "?*", shuffles, seed=1)
        lines = [line.decode() for line in client.iterate(files.flat_map(Dataset.text_lines))]
        assert (sorted(lines), lines == names) == (names, not shuffles)


@pytest.mark.parametrize("source", [Dataset.tfrecord, Dataset.text_lines, Dataset.list_files])
def test_a_glob_that_matches_nothing_is_an_error(client, tmp_path, source):
    (tmp_path / "there").touch()
    with pytest.raises(ws.NotFoundError, match=r"absent-\*"):
        client.iterate(source([tmp_path / "there", tmp_path / "absent-*"]))


@pytest.fixture(scope="module")
def confined(tmp_path_factory):
    """A client, and the folder that holds its data root and a file beside that."""
    top = tmp_path_factory.mktemp("confined")
    root = top / "root"
    (root / "sub").mkdir(parents=True)
    (top / "root-beside").mkdir()
    for outside in (top / "outside", top / "root-beside" / "outside"):
        outside.write_text("outside")
    (root / "sub" / "inside").write_text("inside")
    (root / "inward").symlink_to(root / "sub" / "inside")
    (root / "outward").symlink_to("../outside")
    (root / "up").symlink_to(top)
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "pipe")
    with Server(top / "store", "--data-root", root) as server, server.connect() as client:
        yield client, top


def ways_to_name(path):
    """A constant is checked when the iterator is made, and a computed path when it is read."""
    return Dataset.text_lines(path), Dataset.from_tensors(path).flat_map(Dataset.text_lines)


@pytest.mark.parametrize("path", ["sub/inside", "./sub/../sub//i*", "inward", "{}/root/sub/inside"])
def test_paths_within_the_data_root_are_read(confined, path):
    client, top = confined
    assert [read_all(client, ds) for ds in ways_to_name(path.format(top))] == [[b"inside"]] * 2


@pytest.mark.parametrize(
    "path",
    [
        *("../outside", "sub/../../outside", "../absent", "../*", "*/../../outside"),
        *(
            "{}/outside",
            "{}/root-beside/outside",
            "outward",
            "outw*",
            "up/outside",
            "up/*",
            "u*/o*",
        ),
    ],
)
def test_no_path_leads_out_of_the_data_root(confined, path):
    client, top = confined
    for ds in (*ways_to_name(path.format(top)), Dataset.list_files(path.format(top))):
        with pytest.raises(ws.PermissionDeniedError, match="outside the server's --data-root"):
            read_all(client, ds)


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("path", "message"),
    [("pipe", "not a regular file"), ("loop", "loop"), ("sub", "no file"), ("a\0b", "no path")],
)
def test_only_regular_files_are_read(confined, path, message):
    for ds in ways_to_name(path):
        with pytest.raises(ws.Error, match=message):
            read_all(confined[0], ds)


def test_a_private_server_reads_only_under_its_data_root(tmp_path):
    (tmp_path / "lines").write_text("a\n")
    with ws.open(tmp_path / "with", data_root=tmp_path) as client:
        assert read_all(client, Dataset.text_lines("lines")) == [b"a"]
    refusal = pytest.raises(ws.FailedPreconditionError, match="data_root")
    with ws.open(tmp_path / "without") as client, refusal:
        client.iterate(Dataset.text_lines(tmp_path / "lines"))


def test_a_data_root_may_be_named_by_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real" / "lines").write_text("a\n")
    (tmp_path / "link").symlink_to("real")
    with Server(tmp_path / "store", "--data-root", tmp_path / "link") as server:
        paths = ["lines", tmp_path / "link" / "lines", tmp_path / "real" / "lines"]
        assert read_all(server.connect(), Dataset.text_lines(paths)) == [b"a"] * 3
