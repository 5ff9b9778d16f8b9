"""Saving: large, many, in the background, and incrementally."""

import os
import warnings

import numpy as np

from .harness import Peer, row

warnings.filterwarnings("ignore", "torch.distributed is")


def sync(path):
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


class Checkpoints:
    """The same tensors, saved and loaded by each contender."""

    def __init__(self, bench, count, elements):
        import torch

        self.bench, self.folder = bench, bench.folder / "peers"
        self.arrays = {f"w{i}": bench.floats(elements) for i in range(count)}
        self.tensors = {name: torch.from_numpy(array) for name, array in self.arrays.items()}

    def clear(self):
        self.bench.forget("run", self.folder)
        self.folder.mkdir()

    def check(self, loaded):
        assert all(np.array_equal(loaded[name], array) for name, array in self.arrays.items())

    def check_saved(self, ref):
        if isinstance(ref, str):
            self.check(self.bench.client.load(ref))

    def save(self):
        return self.bench.client.save("run", self.tensors)

    def save_dcp(self):
        import torch.distributed.checkpoint as dcp

        dcp.save(self.tensors, checkpoint_id=self.folder / "dcp")

    def save_torch(self):
        import torch

        torch.save(self.tensors, self.folder / "state.pt")
        sync(self.folder / "state.pt")

    def save_safetensors(self):
        import safetensors.torch

        safetensors.torch.save_file(self.tensors, self.folder / "state.safetensors")
        sync(self.folder / "state.safetensors")

    def read_safetensors(self):
        """Its tensors are mapped, so that only a copy reads them."""
        import safetensors.torch

        mapped = safetensors.torch.load_file(self.folder / "state.safetensors")
        return {name: tensor.clone() for name, tensor in mapped.items()}

    def save_orbax(self):
        import orbax.checkpoint as ocp

        with ocp.StandardCheckpointer() as checkpointer:
            checkpointer.save(self.folder / "orbax", self.arrays)

    def load_orbax(self):
        import orbax.checkpoint as ocp

        with ocp.StandardCheckpointer() as checkpointer:
            return checkpointer.restore(self.folder / "orbax", self.arrays)

    def save_raw(self):
        with (self.folder / "raw").open("wb", buffering=0) as file:
            for array in self.arrays.values():
                file.write(array)
            os.fsync(file.fileno())


@row
def save(bench):
    state = Checkpoints(bench, 256, 2**20)
    peers = [
        Peer("PyTorch DCP", state.save_dcp, 1.5),
        Peer("Orbax", state.save_orbax),
        Peer("safetensors + fsync", state.save_safetensors),
        Peer("A plain write + fsync", state.save_raw, 0.7),
    ]
    bench.compare("Save 256 x 4 MiB, durably", state.save, peers, state.check_saved, state.clear)

    copies = {name: np.empty_like(array) for name, array in state.arrays.items()}

    def copy():
        for name, array in state.arrays.items():
            np.copyto(copies[name], array)

    bench.compare(
        "Time that save_async blocks for 256 x 4 MiB",
        lambda: bench.client.save_async("run", state.tensors),
        [Peer("A plain copy", copy, 0.77)],
        lambda future: future and state.check_saved(future.result()),
        state.clear,
    )


@row
def many_tensors(bench):
    import safetensors.torch
    import torch
    import torch.distributed.checkpoint as dcp

    state = Checkpoints(bench, 20_000, 1024)
    ways = {
        "torch.save": state.save_torch,
        "safetensors": state.save_safetensors,
        "PyTorch DCP": state.save_dcp,
    }
    peers = [Peer(name, way, 3) for name, way in ways.items()]
    bench.compare("Save 20,000 x 4 KiB, durably", state.save, peers, state.check_saved, state.clear)

    state.clear()
    for way in (state.save, *ways.values()):
        way()
    targets = {name: torch.empty_like(tensor) for name, tensor in state.tensors.items()}
    ways = {
        "torch.load": lambda: torch.load(state.folder / "state.pt"),
        "safetensors": lambda: safetensors.torch.load_file(state.folder / "state.safetensors"),
        "PyTorch DCP": lambda: dcp.load(targets, checkpoint_id=state.folder / "dcp") or targets,
    }
    peers = [Peer(name, way, 3) for name, way in ways.items()]
    bench.compare(
        "Load 20,000 x 4 KiB",
        lambda: bench.client.load("run", framework="torch"),
        peers,
        state.check,
    )


@row
def incremental(bench):
    client, table = bench.client, bench.floats(2_000_000, 128)
    client.save("run", {"w": table})
    client.set_retention("run", keep_last=1)
    update = {}

    def change_rows():
        ids = bench.rng.choice(len(table), len(table) // 100, replace=False)
        table[ids] = rows = bench.floats(len(ids), 128)
        update["w"] = ids, rows

    def save_update():
        return client.save("run", {}, base="run", row_updates=update)

    def save_whole():
        return client.save("whole", {"w": table})

    def check_update(ref):
        assert np.array_equal(client.gather(ref, "w", update["w"][0]), update["w"][1])
        if ref.startswith("whole"):
            client.delete(ref)
            change_rows()

    change_rows()
    peers = [Peer("Our own full save", save_whole, 10)]
    bench.compare("Save 1% of the rows of 2,000,000 x 128", save_update, peers, check_update)

    # Reads are timed where they are slowest: just before the last fold.
    written, sizes = bench.server.bytes_written(), []
    for _ in range(200):
        before = bench.server.bytes_written()
        save_update()
        sizes.append(bench.server.bytes_written() - before)
        change_rows()
    mean = (bench.server.bytes_written() - written) / 200 / table.nbytes
    bench.report_bound("Mean write of 200 such saves in a chain", mean, 0.05, "{:.1%}".format)
    *_, earlier, last = (i for i, size in enumerate(sizes) if size > table.nbytes)
    for _ in range((last - earlier) - (len(sizes) - last) - 1):
        save_update()
        change_rows()
    table[:] = client.load("run")["w"]
    save_whole()
    target = {"w": np.empty_like(table)}
    bench.compare(
        "Load a chain of such saves at its longest",
        lambda: client.load("run", into=target),
        [Peer("Our own load of a full save", lambda: client.load("whole", into=target), 0.5)],
        lambda loaded: np.testing.assert_array_equal(loaded["w"][::97], table[::97]),
    )
