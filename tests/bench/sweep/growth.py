"""Ten times the input may take twelve times as long."""

import numpy as np

import warmstore as ws

from ..harness import Peer, equal_to, row


def compare_tenth(bench, workload, size, prepare):
    """`prepare(size)` gives what to time, and a check of its result."""
    (large, check_large), (small, check_small) = prepare(size), prepare(size // 10)
    bench.compare(
        workload.format(size),
        lambda: (large(), check_large),
        [Peer("A tenth of it", lambda: (small(), check_small), 1 / 12)],
        lambda outcome: outcome[1](outcome[0]),
    )


@row
def sweep_growth(bench):
    client, width = bench.client, bench.draw(4, 64)

    def in_slices(count):
        table = bench.floats(count * 16, width)
        parts = [((16 * i, 0), part) for i, part in enumerate(np.split(table, count))]
        state = {"w": ws.Sliced(table.shape, parts)}
        return lambda: client.read(client.save("sliced", state), "w"), equal_to(table)

    def tensors(count):
        table = bench.floats(count, width)
        state = {f"layer{i}": {"w": part} for i, part in enumerate(table)}

        def check(loaded):
            assert np.array_equal([layer["w"] for layer in loaded.values()], table)

        return lambda: client.load(client.save("nested", state)), check

    def chain(length):
        table = bench.floats(100_000, width)
        ref = client.save(name := f"chain-{length}", {"w": table})
        for _ in range(length):
            ids = bench.rng.choice(len(table), 50, replace=False)
            table[ids] = bench.floats(50, width)
            ref = client.save(name, {}, base=ref, row_updates={"w": (ids, table[ids])})
        return lambda: client.read(ref, "w"), equal_to(table)

    def ids(count):
        old, order = bench.rng.integers(2**62, size=count), bench.rng.permutation(count)
        new = old[order]
        return lambda: client.generate_vocab_remapping(new, old)[0], equal_to(order)

    def rows(count):
        table, order = bench.floats(count, width), bench.rng.permutation(count)
        ref = client.save("table", {"w": table})
        return lambda: client.load_and_remap_matrix(ref, "w", order), equal_to(table[order])

    compare_tenth(bench, "Save and read a tensor in {:,} slices", 10_000, in_slices)
    compare_tenth(bench, "Save and load {:,} nested tensors", 100_000, tensors)
    compare_tenth(bench, "Read the end of a chain of {:,} saves", bench.draw(500, 1500), chain)
    compare_tenth(bench, "Match {:,} integer ids", bench.draw(10**6, 10**7), ids)
    compare_tenth(bench, f"Remap {{:,}} rows of {width}", bench.draw(10**6, 3 * 10**6), rows)


@row
def sweep_versions(bench):
    state = {"w": bench.floats(bench.draw(10, 1000))}
    for count in (10_000, 1000):
        with ws.open(bench.folder / str(count)) as client:
            for _ in range(count):
                client.save("run", state)

    def start(count):
        def run():
            with ws.open(bench.folder / str(count)) as client:
                return client.latest("run")

        return run, equal_to(f"run@{count - 1}")

    compare_tenth(bench, "Start and stop a server on {:,} versions", 10_000, start)
    with ws.open(bench.folder / "10000") as many, ws.open(bench.folder / "1000") as few:
        clients = {10_000: many, 1000: few}

        def listing(count):
            return lambda: len(clients[count].list()), equal_to(count)

        def saving(count):
            client = clients[count]
            return lambda: client.read(client.save("run", state), "w"), equal_to(state["w"])

        compare_tenth(bench, "List {:,} versions", 10_000, listing)
        compare_tenth(bench, "Save and read one more beside {:,}", 10_000, saving)
