"""Writes sound inputs for each target, under the folder that is given."""

import base64
import gzip
import io
import itertools
import json
import struct
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
from warmstore._proto import warmstore_bundle_pb2 as bundle_pb2

import warmstore as ws
from support.pipelines import random_pipeline
from support.server import Server
from warmstore._data.graph import Serialized

D = ws.Dataset
POSITION_BYTES = 32
FEATURES = {
    "i": ws.FixedLenSequenceFeature([], "int64", allow_missing=True),
    "f": ws.FixedLenFeature([1], "float32", default_value=[0.0]),
    "s": ws.VarLenFeature("string"),
    "r": ws.RaggedFeature("int64"),
}


def field(number, contents):
    return bytes([number << 3 | 2, len(contents)]) + contents


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def graph_of(dataset):
    return Serialized(dataset).graph


def frames():
    frame = {"targets": [0], "offsets": [0, 8], "lengths": [2, 3], "payload": b"hello"}
    yield [b"\3" + bundle_pb2.SaveRequest(name="run", frame=frame).SerializeToString()]


def exported(client, folder, format):
    tensors = {"a": np.eye(2, dtype=np.float32), "b": np.int8(1)}
    ref = client.save(format, tensors | ({"s": np.array([b"x", b"yz"])} if format == "tf" else {}))
    client.export_checkpoint(ref, folder / format / "model", format)
    return [
        path.read_bytes() for path in sorted((folder / format).rglob("model*")) if path.is_file()
    ]


def safetensors(client, folder):
    (file,) = exported(client, folder, "safetensors")
    end = 8 + int.from_bytes(file[:8], "little")
    yield from ([file], [file[8:end], file[end:]])


def tf_bundle(client, folder):
    data, index = exported(client, folder, "tf")
    yield [data, index]
    shape = field(2, field(2, b"\x08\2") * 2)
    part = field(7, field(1, b"\x08\0\x10\2") + field(1, b""))
    for entry in (
        b"\x08\1" + shape + b"\x28\x10",
        b"\x08\7" + shape + b"\x28\x10",
        b"\x08\1" + shape + part,
    ):
        yield [data, b"", b"\x08\1" + field(3, b"\x08\1"), b"a", entry]


def vocabularies():
    tokens = ["<unk>", "<s>", "▁a", "##b", "Ġc", "<0x41>"]
    ids = {token: number for number, token in enumerate(tokens)}
    added = [{"id": 6, "content": "</s>", "special": True}]
    files = {
        "lines": "\n".join(tokens),
        "decimal": "1\n-2\r\n",
        "counts": "a\t3\nb\t1\n",
        "wordpiece": "[PAD]\n[UNK]\na\n##b\n",
        "vocab-json": json.dumps(ids),
        "sentencepiece-vocab": "".join(f"{token}\t-1.5\n" for token in tokens),
        "tiktoken": "".join(
            f"{base64.b64encode(t.encode()).decode()} {i}\n" for t, i in ids.items()
        ),
    }
    yield from ([name.encode(), text.encode()] for name, text in files.items())
    for kind, vocab in (("BPE", ids), ("WordPiece", ids), ("Unigram", [[t, -1.0] for t in tokens])):
        model = {"type": kind, "vocab": vocab, "byte_fallback": True, "unk_id": 0}
        settings = {"model": model, "added_tokens": added, "decoder": {"type": "ByteLevel"}}
        yield [b"tokenizer-json", json.dumps(settings).encode()]
    yield [b"npy", npy(np.arange(3))]
    yield [b"sentencepiece", b"".join(field(1, field(1, t.encode()) + b"\x18\1") for t in tokens)]


def records():
    lists = {b"i": field(3, field(1, b"\1\x81\1")), b"f": field(2, field(1, struct.pack("f", 1)))}
    lists |= {b"s": field(1, field(1, b"x") * 2), b"r": field(3, b"\x08\5")}
    example = field(1, b"".join(field(1, field(1, k) + field(2, v)) for k, v in lists.items()))
    for source in (D.tfrecord("f"), D.tfrecord("f").batch(2), D.tfrecord("f").global_shuffle(1)):
        yield [graph_of(source.map(lambda r: ws.parse_example(r, FEATURES))), example, example]
    yield [graph_of(D.json_lines("f", FEATURES)), b'{"i": [1, 2], "s": "x"}\r\n\n{"f": 1.5}']
    yield [graph_of(D.text_lines("f", "GZIP").map(ws.split)), gzip.compress(b"a b\nc", mtime=0)]
    yield [graph_of(D.text_lines("f", "ZLIB").map(ws.to_number)), zlib.compress(b"1.5\n2")]
    yield [graph_of(D.token_file("f", 2).global_shuffle(1)), npy(np.arange(7, dtype=np.uint16))]
    yield [
        graph_of(D.fixed_length_records("f", 2, 1, 1).map(lambda r: ws.decode_raw(r, "int16"))),
        b"haabbf",
    ]


def pipelines():
    yield from ([graph_of(random_pipeline(seed))] for seed in range(200))
    yield from ([parts[0]] for parts in records())
    sparse = D.range(1, 5).map(lambda n: ws.SparseTensor([[0]], [n], [n])).batch(2)
    yield [graph_of(sparse.map(lambda s: (ws.to_dense(s)[:, ::-1], s.values)).unbatch())]
    yield [
        graph_of(
            D.range(6)
            .map(lambda n: ws.fill([n], n))
            .pack(4)
            .map(lambda x: (x, x % 2))
            .with_weights({0: 1, 1: 2})
        )
    ]


def states(client):
    for seed in range(200):
        dataset, world_size = random_pipeline(seed), 1 + seed % 2
        with client.iterate(dataset, group=str(seed), world_size=world_size) as iterator:
            count = len(list(itertools.islice(iterator, 3)))
            counts = bytes(range(count, count + world_size))
            yield [graph_of(dataset), iterator.state()[:-POSITION_BYTES], counts]


def main(out):
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(f"{folder}/store", "--snapshot-spacing=0") as server,
        server.connect() as client,
    ):
        files = client, Path(folder)
        for seeds in (
            frames(),
            safetensors(*files),
            tf_bundle(*files),
            vocabularies(),
            records(),
            pipelines(),
            states(client),
        ):
            (out / seeds.__name__).mkdir(parents=True, exist_ok=True)
            for number, parts in enumerate(seeds):
                (out / seeds.__name__ / f"sound-{number}").write_bytes(b"<|>".join(parts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
