"""Each dataset operator, beside tf.data in process. Both sides build from the same code."""

from types import SimpleNamespace

import numpy as np

import warmstore as ws

from ..harness import Peer, row

BATCH = 128


def tensorflow_names():
    import tensorflow as tf

    data = tf.data
    return SimpleNamespace(
        Dataset=data.Dataset,
        text_lines=data.TextLineDataset,
        tfrecord=data.TFRecordDataset,
        fixed_length_records=data.FixedLengthRecordDataset,
        Reducer=data.experimental.Reducer,
        io=tf.io,
        length=lambda x: tf.shape(x)[0],
        split=tf.strings.split,
        to_number=tf.strings.to_number,
        reduce_sum=tf.reduce_sum,
        where=tf.where,
    )


def our_names():
    sources = ("text_lines", "tfrecord", "fixed_length_records")
    return SimpleNamespace(**vars(ws), io=ws, **{s: getattr(ws.Dataset, s) for s in sources})


def write_files(bench, count, longest):
    import tensorflow as tf

    rows = [bench.rng.integers(0, 9999, n) for n in bench.rng.integers(1, longest, count)]
    (bench.folder / "lines").write_text("".join(" ".join(map(str, ids)) + "\n" for ids in rows))
    bench.rng.integers(0, 9999, (count, longest)).tofile(bench.folder / "fixed")
    for name, compression in (("records", ""), ("records.gz", "GZIP")):
        with tf.io.TFRecordWriter(str(bench.folder / name), compression) as writer:
            for ids in rows:
                example = tf.train.Example()
                example.features.feature["ids"].int64_list.value.extend(ids.tolist())
                writer.write(example.SerializeToString())


def pipelines(lib, folder, table, longest):
    """By name. Each yields batches."""
    count, ranged = len(table), lib.Dataset.range
    numbers, rows = ranged(count), lib.Dataset.from_tensor_slices(table)
    lines, records = lib.text_lines(f"{folder}lines"), lib.tfrecord(f"{folder}records")
    sequence = lib.io.FixedLenSequenceFeature([], "int64", allow_missing=True)

    def parsed(source, feature):
        return source.map(lambda record: lib.io.parse_example(record, {"ids": feature})["ids"])

    sequences = parsed(records, sequence)
    sums = lib.Reducer(lambda _: np.int64(0), lambda total, x: total + x, lambda total: total)
    unbatched = {
        "range": numbers,
        "from_tensor_slices": rows,
        "from_tensors, repeat": lib.Dataset.from_tensors(table[0]).repeat(count),
        "text_lines": lines,
        "tfrecord": records,
        "tfrecord, gzip": lib.tfrecord(f"{folder}records.gz", compression_type="GZIP"),
        "fixed_length_records, decode_raw": lib.fixed_length_records(
            f"{folder}fixed", 8 * longest
        ).map(lambda record: lib.io.decode_raw(record, "int64")),
        "map": rows.map(lambda x: lib.reduce_sum(lib.where(x > 500, x * 2, x // 3))),
        "filter": numbers.filter(lambda x: x % 3 > 0),
        "flat_map": ranged(count // 10).flat_map(lambda x: ranged(x, x + 10)),
        "interleave": ranged(count // 100).interleave(lambda x: ranged(x, x + 100), 16),
        "zip, enumerate": lib.Dataset.zip((numbers, rows)).enumerate(),
        "concatenate, skip, take, shard": rows.concatenate(rows).skip(9).take(count).shard(3, 1),
        "cache, repeat": rows.cache().repeat(2),
        "shuffle": rows.shuffle(count // 4, seed=1),
        "sample_from_datasets": lib.Dataset.sample_from_datasets([rows, rows], [0.3, 0.7], seed=1),
        "unbatch": rows.batch(50).unbatch(),
        "window": numbers.window(8, 4, drop_remainder=True).flat_map(lambda w: w.batch(8)),
        "group_by_reducer": numbers.group_by_reducer(lambda x: x % 100, sums)
        if hasattr(numbers, "group_by_reducer")
        else numbers.apply(group_by_reducer(lambda x: x % 100, sums)),
        "sparse batch": parsed(records, lib.io.VarLenFeature("int64")),
    }
    return {name: dataset.batch(BATCH) for name, dataset in unbatched.items()} | {
        "padded_batch": sequences.padded_batch(BATCH),
        "ragged_batch": sequences.ragged_batch(BATCH),
        "split, to_number": lines.map(
            lambda line: lib.to_number(lib.split(line, " "), "int64")
        ).padded_batch(BATCH),
        "parse a batch, sparse": parsed(records.batch(BATCH), lib.io.VarLenFeature("int64")),
        "parse a batch, ragged": parsed(records.batch(BATCH), lib.io.RaggedFeature("int64")),
        "group_by_window": numbers.group_by_window(
            lambda x: x % 7, lambda _, group: group.batch(BATCH), BATCH
        ),
        "bucket_by_sequence_length": sequences.bucket_by_sequence_length(
            lib.length, [longest // 4, longest // 2], [BATCH] * 3
        ),
    }


def group_by_reducer(*arguments):
    import tensorflow as tf

    return tf.data.experimental.group_by_reducer(*arguments)


def total_of(element):
    """Of its numbers, or of its strings' lengths. It depends on no order."""
    if hasattr(element, "values"):
        return total_of(element.values)
    if isinstance(element, tuple):
        return sum(map(total_of, element))
    array = np.asarray(element)
    return sum(map(len, array.flat)) if array.dtype.hasobject else int(array.sum())


@row
def sweep_operators(bench):
    count, longest = bench.draw(20_000, 50_000), bench.draw(16, 200)
    write_files(bench, count, longest)
    table = bench.rng.integers(0, 1000, (count, bench.draw(4, 128)))
    theirs = pipelines(tensorflow_names(), f"{bench.folder}/", table, longest)
    for name, ours in pipelines(our_names(), "", table, longest).items():
        dataset = theirs[name].prefetch(-1)
        expected = sum(map(total_of, dataset))

        def check(elements, expected=expected):
            assert sum(map(total_of, elements)) == expected

        bench.compare(
            f"{name}, on {count:,} elements",
            lambda ours=ours: list(bench.client.iterate(ours)),
            [Peer("tf.data in process", lambda dataset=dataset: list(dataset), 1)],
            check,
        )
