"""Saves and loads of other kinds."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from support.certificates import make_certificate

from .. import senders
from ..harness import Peer, equal_to, row
from ..saving import Checkpoints, sync
from ..transfers import Transfer


def compare_with_safetensors(bench, count, elements, cold=False):
    state = Checkpoints(bench, count, elements)
    label = f"{count:,} tensors of {elements:,} floats"
    peers = [Peer("safetensors", state.save_safetensors, 1)]
    bench.compare(f"Save {label}, durably", state.save, peers, state.check_saved, state.clear)
    state.save()
    bench.compare(
        "Load them" + ", cold cache" * cold,
        lambda: bench.client.load("run", framework="torch"),
        [Peer("safetensors", state.read_safetensors, 1)],
        state.check,
        bench.empty_cache if cold else lambda: None,
    )


@row
def sweep_checkpoints(bench):
    compare_with_safetensors(bench, bench.draw(2, 30), bench.draw(10, 3000))
    compare_with_safetensors(bench, 100_000, bench.draw(4, 200))
    compare_with_safetensors(bench, count := bench.draw(30, 600), 2**26 // count, cold=True)


@row
def sweep_strings(bench):
    import tensorflow as tf

    from support.tf_files import write_checkpoint

    lengths = bench.rng.integers(0, bench.draw(10, 200), bench.draw(100_000, 1_000_000))
    strings = np.array([b"x" * length for length in lengths], object)
    prefix = bench.folder / "strings"

    def save_tensorflow():
        write_checkpoint(prefix, {"s": strings})
        for file in bench.folder.glob("strings.*"):
            sync(file)

    def check_saved(ref):
        equal_to(strings)(bench.client.read(ref, "s") if ref else load_tensorflow())

    def load_tensorflow():
        return tf.raw_ops.RestoreV2(
            prefix=str(prefix), tensor_names=["s"], shape_and_slices=[""], dtypes=[tf.string]
        )[0].numpy()

    bench.compare(
        f"Save {len(strings):,} strings of up to {lengths.max()} bytes, durably",
        lambda: bench.client.save("run", {"s": strings}),
        [Peer("TensorFlow SaveV2", save_tensorflow, 1)],
        check_saved,
        lambda: bench.forget("run", *bench.folder.glob("strings.*")),
    )
    bench.client.save("run", {"s": strings})
    peers = [Peer("TensorFlow RestoreV2", load_tensorflow, 1)]
    bench.compare("Load them", lambda: bench.client.read("run", "s"), peers, equal_to(strings))


@row
def sweep_tls(bench):
    certificate = make_certificate(bench.folder, "server")
    bench.serve("--tls-cert", certificate[0], "--tls-key", certificate[1], tls_ca=certificate[0])
    transfer = Transfer(bench, count := bench.draw(30, 600), 2**26 // count)
    with senders.plain_socket(*transfer.ends, certificate) as plain:
        peers = [Peer("Python's ssl, array to array", plain, 1)]
        transfer.compare(f"Load 256 MiB in {count} tensors over TLS", peers)


@row
def sweep_clients(bench):
    table = bench.floats(64 * bench.draw(2000, 8000), 128)
    bench.client.save("run", {"w": table})
    clients = [bench.server.connect() for _ in range(64)]
    cuts = [np.s_[rows[0] : rows[-1] + 1] for rows in np.split(np.arange(len(table)), 64)]

    def read_on(count):
        def read(i):
            return [clients[i].read("run", "w", cut) for cut in cuts[i::count]]

        with ThreadPoolExecutor(count) as pool:
            shares = list(pool.map(read, range(count)))
        return [shares[i % count][i // count] for i in range(64)]

    def check(parts):
        assert all(np.array_equal(part, table[cut]) for part, cut in zip(parts, cuts, strict=True))

    for count in (4, 16, 64):
        workload = f"{count} clients read a table of {table.nbytes >> 20} MiB in 64 parts"
        peers = [Peer("One client", lambda: read_on(1), 1)]
        bench.compare(workload, lambda count=count: read_on(count), peers, check)
    for client in clients:
        client.close()
