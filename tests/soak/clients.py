"""What the clients do, again and again. Each checks all that it gets."""

import itertools
import time

import grpc
import numpy as np

import warmstore as ws
from support import stubs

ROWS, WIDTH, LINES = 100_000, 32, 50_000
TABLE = np.arange(ROWS * WIDTH, dtype=np.float32).reshape(ROWS, WIDTH)


def prepare(client, data_root):
    client.save("table", {"w": TABLE}, vocabularies={"ids": np.arange(ROWS)})
    (data_root / "numbers.txt").write_text("".join(f"{n} {'x' * (n % 99)}\n" for n in range(LINES)))


def numbers(rng):
    lines = ws.Dataset.text_lines("numbers.txt").shuffle(5000, seed=int(rng.integers(99)))
    return lines.map(lambda line: ws.to_number(ws.split(line)[0], "int64")).batch(64)


class Client:
    def __init__(self, server, pb, number):
        self.server, self.pb, self.name = server, pb, f"client-{number}"
        self.client, self.rng = server.connect(), np.random.default_rng(number)
        self.launches = itertools.count()

    def save(self):
        table = self.rng.random((int(self.rng.integers(1, 60_000)), WIDTH), np.float32)
        base = self.client.save(self.name, {"w": table})
        table[0] = 7
        ref = self.client.save(self.name, {}, base=base, row_updates={"w": ([0], table[:1])})
        self.client.delete(base)
        assert np.array_equal(self.client.load(ref)["w"], table)
        self.client.delete(ref)

    def remap(self):
        new_ids = self.rng.permutation(2 * ROWS)[: self.rng.integers(1, ROWS)]
        rows, _ = self.client.generate_vocab_remapping(new_ids, ws.StoredVocabulary("table"))
        assert np.array_equal(rows, np.where(new_ids < ROWS, new_ids, -1))
        matrix = self.client.load_and_remap_matrix("table", "w", rows, initializer=ws.init.zeros())
        assert np.array_equal(matrix, TABLE[rows] * (rows >= 0)[:, None])

    def warm_start(self):
        new_ids = self.rng.permutation(ROWS)
        self.client.warm_start("table", self.name, new_ids)
        ref = self.client.latest(self.name)
        assert np.array_equal(self.client.gather(ref, "w", [0, 9]), TABLE[new_ids[[0, 9]]])
        self.client.delete(ref)

    def iterate_and_resume(self):
        dataset = numbers(self.rng)
        with self.client.iterate(dataset) as first:
            batches = list(itertools.islice(first, self.rng.integers(700)))
        batches += self.client.iterate(dataset, first.state())
        assert np.array_equal(np.sort(np.concatenate(batches)), np.arange(LINES))

    def iterate_as_a_group(self):
        dataset, group = numbers(self.rng), f"{self.name}-{next(self.launches)}"
        ranks = [
            self.client.iterate(dataset, group=group, rank=r, world_size=2, split="batch")
            for r in range(2)
        ]
        parts = [part for step in zip(*ranks, strict=True) for part in step]
        assert np.array_equal(np.sort(np.concatenate(parts)), np.arange(LINES))

    def stall_an_iterator(self):
        with self.client.iterate(ws.Dataset.range(10**15).batch(4096)) as iterator:
            assert next(iterator)[0] == 0
            time.sleep(10 * self.rng.random())
            assert next(iterator)[0] == 4096

    def stall_a_read_and_vanish(self):
        with stubs.channel_to(self.server) as channel:
            request = self.pb.ReadRequest(ref="table", all_arrays=True)
            call = self.pb.BundleServiceStub(channel).Read(
                iter([request]), metadata=stubs.AUTHORIZATION
            )
            assert next(call).frame.payload[:8] == TABLE[0, :2].tobytes()
            time.sleep(10 * self.rng.random())

    def vanish_during_a_save(self):
        def requests():
            info = {"name": "w", "dtype": self.pb.DTYPE_UINT8, "shape": [2**30]}
            yield self.pb.SaveRequest(name=self.name, tensors=[{"info": info}])
            for _ in range(self.rng.integers(8)):
                yield self.pb.SaveRequest(frame={"payload": bytes(2**20)})
            time.sleep(2)

        with stubs.channel_to(self.server) as channel:
            call = self.pb.BundleServiceStub(channel).Save.future(
                requests(), metadata=stubs.AUTHORIZATION
            )
            time.sleep(self.rng.random())
        assert call.code() in (grpc.StatusCode.CANCELLED, grpc.StatusCode.INVALID_ARGUMENT)
        assert self.client.latest(self.name) is None

    def reconnect(self):
        self.client.close()
        self.client = self.server.connect()

    def run_until(self, end):
        """Returns the names of what it has done."""
        jobs = [
            self.save,
            self.remap,
            self.warm_start,
            self.iterate_and_resume,
            self.iterate_as_a_group,
            self.stall_an_iterator,
            self.stall_a_read_and_vanish,
            self.vanish_during_a_save,
            self.reconnect,
        ]
        done = []
        while time.monotonic() < end:
            job = self.rng.choice(jobs)
            job()
            done.append(job.__name__)
        self.client.close()
        return done
