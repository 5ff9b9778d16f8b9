"""A small pipeline for each source and operator, with something in every buffer."""

import gzip
import json
import struct
import zlib

import numpy as np

import warmstore as ws
from support.states import with_masked_crc

D = ws.Dataset
COMPRESSORS = {None: bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}


def _tfrecord(number):
    record = b"%d" % number * (number % 3)
    return with_masked_crc(struct.pack("<Q", len(record))) + with_masked_crc(record)


# How to write some numbers as a file, and how to read such files.
FORMATS = {
    "text_lines": (lambda numbers: b"".join(b"line %d\n" % n for n in numbers), {}),
    "json_lines": (
        lambda numbers: "\n".join(json.dumps({"n": n}) for n in numbers).encode(),
        {"features": {"n": ws.FixedLenFeature([], "int64")}},
    ),
    "tfrecord": (lambda numbers: b"".join(map(_tfrecord, numbers)), {}),
    "fixed_length_records": (
        lambda numbers: b"<<" + b"".join(b"%06d" % n for n in numbers) + b">",
        {"record_bytes": 6, "header_bytes": 2, "footer_bytes": 1},
    ),
    "token_file": (
        lambda numbers: np.array(numbers, np.int32).repeat(2).tobytes(),
        {"sequence_length": 3, "stride": 2, "dtype": "int32"},
    ),
}


def file_source(folder, kind, compression=None, counts=(5, 0, 1, 6)):
    """Writes a file for each count."""
    encode, options = FORMATS[kind]
    for index, count in enumerate(counts):
        first = sum(counts[:index])
        contents = COMPRESSORS[compression](encode(range(first, first + count)))
        (folder / f"part-{index}").write_bytes(contents)
    return getattr(D, kind)(f"{folder.name}/part-*", compression_type=compression, **options)


def _vectors():
    return D.range(14).map(lambda x: ws.fill([x * 3 % 5], x))


def _sparse():
    return D.range(9).map(lambda x: ws.SparseTensor(ws.reshape(x % 3, [1, 1]), [x], [3]))


def _uneven(x):
    return D.range(x % 4).map(lambda y: 10 * x + y)


def _cached_twice():
    cached = D.range(5).shuffle(5).cache()
    return D.zip(cached.repeat(3), cached.repeat().skip(2))


def _captured():
    table, other = np.arange(40_000).reshape(4, -1), D.range(3).cache()
    rows = D.range(4).flat_map(lambda x: other.map(lambda y: ws.gather(table, x)[y]))
    return D.zip(rows, D.from_tensors(table).repeat().shuffle(2).map(lambda t: t[1][2]))


# The shuffles have no seed, so that each run differs, and only its state can tell how.
OPERATORS = {
    "range": lambda: D.range(3, 30, 4),
    "nothing": lambda: D.range(0),
    "from_tensors": lambda: D.from_tensors({"a": [1, 2], "b": (b"x", None)}),
    "from_list": lambda: D.from_list([[1], [2, 3], [4, 5, 6]]).shuffle(2),
    "from_tensor_slices": lambda: D.from_tensor_slices(([b"a", b"", b"cd"], np.eye(3))).shuffle(2),
    "map": lambda: D.range(9).map(lambda x: x * x).filter(lambda x: x % 3 > 0).map(lambda x: -x),
    "unfused": lambda: OPERATORS["map"]().with_options(ws.Options(fuse=False)),
    "parallel_map": lambda: D.range(20).map(lambda x: x + 1, 4).filter(lambda x: x % 5 > 0),
    "flat_map": lambda: D.range(8).flat_map(_uneven),
    "interleave": lambda: D.range(9).interleave(_uneven, 3, 2),
    "parallel_interleave": lambda: D.range(11).interleave(_uneven, 3, 2, num_parallel_calls=2),
    "inner_shuffles": lambda: D.range(3).interleave(lambda _: D.range(5).shuffle(3), 2),
    "captures": _captured,
    "batch": lambda: D.range(11).batch(3),
    "batch_dropping": lambda: D.range(11).batch(3, drop_remainder=True).shuffle(2),
    "padded_batch": lambda: _vectors().padded_batch(3).shuffle(3),
    "ragged_batch": lambda: _vectors().ragged_batch(2).shuffle(3),
    "twice_ragged": lambda: _vectors().ragged_batch(2).ragged_batch(2).shuffle(2).unbatch(),
    "sparse": lambda: _sparse().shuffle(3).batch(4).shuffle(2).unbatch(),
    "unbatch": lambda: _vectors().unbatch(),
    "pack": lambda: _vectors().pack(3),
    "window": lambda: D.range(12).window(3, 2, 2).flat_map(lambda w: w),
    "window_with_gaps": lambda: D.range(14).window(2, 5).flat_map(lambda w: w.batch(2)),
    "buffered_windows": lambda: D.range(9).window(3, 2).shuffle(3).interleave(lambda w: w, 2),
    "buffered_datasets": lambda: D.range(8).map(_uneven).shuffle(4).flat_map(lambda d: d),
    "windows_of_windows": lambda: (
        D.range(9).window(2).window(2, 1).flat_map(lambda ws_: ws_.flat_map(lambda w: w))
    ),
    "cache": lambda: D.range(5).shuffle(3).cache().repeat(3),
    "cache_cut_short": lambda: D.range(6).shuffle(3).cache().take(4).repeat(3),
    "shared_cache": _cached_twice,
    "concatenate": lambda: D.range(3).concatenate(D.range(0)).concatenate(D.range(5, 9).shuffle(2)),
    "enumerate": lambda: D.range(6).shuffle(3).enumerate(7).prefetch(2),
    "repeat": lambda: D.range(3).repeat(2).repeat(2),
    "endless_repeat": lambda: D.range(4).shuffle(4).repeat().take(14),
    "take_skip_shard": lambda: D.range(40).skip(3).shard(3, 1).take(9),
    "shuffle": lambda: D.range(7).shuffle(4).repeat(2),
    "shuffle_across_epochs": lambda: D.range(5).repeat(3).shuffle(7),
    "shuffle_once": lambda: D.range(6).shuffle(6, reshuffle_each_iteration=False).repeat(2),
    "global_shuffle": lambda: (
        D.range(20).skip(2).map(lambda x: -x).global_shuffle().take(7).repeat(2)
    ),
    "zip": lambda: D.zip(D.range(9).shuffle(3), {"short": D.range(7).shuffle(3)}),
    "sample": lambda: D.sample_from_datasets([D.range(3), D.range(10, 19)], [0.6, 0.4]),
    "sample_stopping": lambda: D.sample_from_datasets([D.range(6)] * 2, stop_on_empty_dataset=True),
    "group_by_window": lambda: D.range(17).group_by_window(
        lambda x: x % 3 - 1, lambda key, window: window.shuffle(2).map(lambda x: (key, x)), 4
    ),
    "group_by_reducer": lambda: _vectors().group_by_reducer(
        lambda v: ws.length(v) - 2,
        ws.Reducer(
            lambda key: ws.fill([1], key),
            lambda all_, v: ws.concat([all_, v], 0),
            lambda all_: all_,
        ),
    ),
    "buckets": lambda: _vectors().repeat(2).bucket_by_sequence_length(ws.length, [2, 4], [5, 3, 2]),
    "weights": lambda: D.range(9).map(lambda x: (x, x % 2)).batch(2).with_weights({0: 1, 1: 3}),
}
