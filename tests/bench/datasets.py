"""Input pipelines, beside tf.data in process and as a service."""

import contextlib
import itertools
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import warmstore as ws

from .harness import Peer, row
from .loaders import BatchParser, Records, grain_loader, torch_loader

RECORDS = 200_000
BOUNDARIES, BATCH_SIZES = [32, 64, 128], [128, 64, 32, 16]

SERVICE = """
import sys, tensorflow as tf
service = tf.data.experimental.service
dispatcher = service.DispatchServer()
worker = service.WorkerServer(service.WorkerConfig(dispatcher.target.split("://")[1]))
print(dispatcher.target, flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def tf_data_service():
    """Gives what sends a dataset to a dispatcher and a worker in a process of their own."""
    import tensorflow as tf

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVICE], **pipes) as process:
        target = process.stdout.readline().strip()
        # Uncompressed is the faster way on loopback.
        yield tf.data.experimental.service.distribute("parallel_epochs", target, compression=None)
        process.kill()


def write_examples(bench):
    """Returns the sum of their labels."""
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(bench.folder / "train.tfrecord")) as writer:
        for number, length in enumerate(bench.rng.integers(8, 256, RECORDS)):
            example = tf.train.Example()
            features = example.features.feature
            features["ids"].int64_list.value.extend(bench.rng.integers(0, 50_000, length).tolist())
            features["label"].int64_list.value.append(number)
            writer.write(example.SerializeToString())
    return RECORDS * (RECORDS - 1) // 2


def features_in(library):
    return {
        "ids": library.FixedLenSequenceFeature([], "int64", allow_missing=True),
        "label": library.FixedLenFeature([], "int64"),
    }


def compare(bench, workload, ours, theirs, measure, expected, goals, loaders=None):
    """Each contender is timed to its last element, as the service takes a second to end a job."""
    import tensorflow as tf

    def drain(elements, count):
        return sum(int(measure(element)) for element in itertools.islice(elements, count))

    def check(total):
        assert total == expected

    def peer(name, dataset, goal):
        dataset = dataset.prefetch(tf.data.AUTOTUNE)
        count = sum(1 for _ in dataset)
        return Peer(name, lambda: drain(dataset.as_numpy_iterator(), count), goal)

    with tf_data_service() as distribute:
        peers = [peer("tf.data service", theirs.apply(distribute), goals[0])]
        if len(goals) > 1:
            peers.append(peer("tf.data in process", theirs, goals[1]))
        for name, loader in (loaders or {}).items():
            peers.append(Peer(name, lambda loader=loader: drain(loader, None)))
        bench.compare(workload, lambda: drain(bench.client.iterate(ours), None), peers, check)


def bucketed_examples():
    return (
        ws.Dataset.tfrecord("train.tfrecord")
        .map(lambda record: ws.parse_example(record, features_in(ws)))
        .shuffle(10_000, seed=1)
        .bucket_by_sequence_length(lambda e: ws.length(e["ids"]), BOUNDARIES, BATCH_SIZES)
    )


def sum_of_labels(batch):
    return batch["label"].sum()


@row
def bucketing(bench):
    import tensorflow as tf

    expected, features = write_examples(bench), features_in(tf.io)
    theirs = (
        tf.data.TFRecordDataset(bench.folder / "train.tfrecord")
        .map(lambda record: tf.io.parse_single_example(record, features), tf.data.AUTOTUNE)
        .shuffle(10_000, seed=1)
        .bucket_by_sequence_length(lambda e: tf.shape(e["ids"])[0], BOUNDARIES, BATCH_SIZES)
    )
    workload = "200,000 Examples of 8 to 255 ids: parse each, shuffle, bucket"
    compare(bench, workload, bucketed_examples(), theirs, sum_of_labels, expected, (20, 20))


@row
def batch_parsing(bench):
    import tensorflow as tf

    expected, features = write_examples(bench), features_in(tf.io)
    ours = ws.Dataset.tfrecord("train.tfrecord").shuffle(10_000, seed=1).batch(64)
    ours = ours.map(lambda records: ws.parse_example(records, features_in(ws)))
    theirs = tf.data.TFRecordDataset(bench.folder / "train.tfrecord").shuffle(10_000, 1).batch(64)
    theirs = theirs.map(lambda records: tf.io.parse_example(records, features), tf.data.AUTOTUNE)
    records, parse = Records(bench.folder / "train.tfrecord"), BatchParser(tf.train.Example)
    loaders = {
        "Grain": grain_loader(records, lambda data: data.shuffle(1).batch(64, batch_fn=parse)),
        "PyTorch DataLoader": torch_loader(
            records, 2, batch_size=64, shuffle=True, collate_fn=parse
        ),
    }
    workload = "200,000 Examples: shuffle, batch 64, parse the batch"
    compare(bench, workload, ours, theirs, sum_of_labels, expected, (2, 2), loaders)


@row
def scalars(bench):
    import tensorflow as tf

    ours, theirs = ws.Dataset.range(20_000), tf.data.Dataset.range(20_000)
    numbers = range(20_000)
    loaders = {
        "Grain": grain_loader(numbers),
        "PyTorch DataLoader": torch_loader(numbers, 0, batch_size=None),
    }
    compare(
        bench, "20,000 scalars, one at a time", ours, theirs, int, sum(numbers), (5, 5), loaders
    )


@row
def large_elements(bench):
    import tensorflow as tf

    block = bench.floats(2**20)
    ours, theirs = (kind.from_tensors(block).repeat(256) for kind in (ws.Dataset, tf.data.Dataset))
    loaders = {"PyTorch DataLoader": torch_loader([block] * 256, 2, batch_size=None)}
    workload = "256 elements of 4 MiB, from another process"
    compare(bench, workload, ours, theirs, lambda e: float(e[-1]) == block[-1], 256, (2,), loaders)


@row
def resume(bench):
    tokens = np.arange(4 * 10_000_100, dtype=np.uint32)
    np.save(bench.folder / "tokens.npy", tokens)
    dataset = ws.Dataset.token_file("tokens.npy", 4).global_shuffle(1)
    for position in (10, 10_000_000):
        with bench.client.iterate(dataset) as iterator:
            next(itertools.islice(iterator, position - 1, None))
            state, expected = iterator.state(), next(iterator)
        times = []
        for _ in range(bench.repeats):
            start = time.perf_counter()
            with bench.client.iterate(dataset, state) as iterator:
                first = next(iterator)
                times.append(time.perf_counter() - start)
            assert np.array_equal(first, expected)
        workload = f"Resume a whole-dataset shuffle at element {position:,}"
        bench.report_bound(workload, statistics.median(times), 0.05)


@row
def group(bench):
    expected, launches = write_examples(bench), itertools.count()

    def cpu_time(world_size, split):
        options = {"group": f"launch-{next(launches)}", "world_size": world_size, "split": split}

        def read(rank):
            elements = bench.client.iterate(bucketed_examples(), rank=rank, **options)
            return sum(map(sum_of_labels, elements))

        before = bench.server.cpu_seconds()
        with ThreadPoolExecutor(world_size) as pool:
            assert sum(pool.map(read, range(world_size))) == expected
        return bench.server.cpu_seconds() - before

    for split in ("element", "batch"):
        turns = [(cpu_time(1, split), cpu_time(8, split)) for _ in range(1 + bench.repeats)]
        one, eight = map(statistics.median, zip(*turns[1:], strict=True))
        workload = f"The server's CPU time for 8 ranks, split by {split}"
        bench.report(workload, eight, "One rank reading it all", one, 0.67)
