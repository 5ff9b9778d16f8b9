"""Loading: over the network, and on the same host."""

import numpy as np

from . import senders
from .harness import Peer, row
from .saving import Checkpoints


class Transfer:
    """Arrays that are stored, and the existing ones that each contender fills with them."""

    def __init__(self, bench, count=256, elements=2**20):
        self.bench, self.saved = bench, bench.floats(count, elements)
        self.ref = bench.client.save("run", {f"w{i}": array for i, array in enumerate(self.saved)})
        np.save(file := bench.folder / "saved.npy", self.saved)
        self.targets = {f"w{i}": np.empty(elements, np.float32) for i in range(count)}
        self.ends = file, self.targets.values()

    def compare(self, workload, peers):
        def wipe():
            for target in self.targets.values():
                target.fill(0)

        def check(_):
            assert all(map(np.array_equal, self.targets.values(), self.saved))

        def load():
            return self.bench.client.load(self.ref, into=self.targets)

        self.bench.compare(workload, load, peers, check, wipe)


@row
def load(bench):
    transfer = Transfer(bench)
    with (
        senders.plain_socket(*transfer.ends) as plain,
        senders.arrow_flight(*transfer.ends) as flight,
    ):
        peers = [Peer("Plain TCP, array to array", plain, 0.8), Peer("Arrow Flight", flight)]
        transfer.compare("Load 256 x 4 MiB into existing tensors", peers)


@row
def same_host(bench):
    import tensorflow as tf
    import torch
    import torch.distributed.checkpoint as dcp
    from safetensors import safe_open

    from support.tf_files import write_checkpoint

    bench.serve_on_unix_socket()
    state = Checkpoints(bench, 256, 2**20)
    state.clear()
    for save in (state.save, state.save_dcp, state.save_safetensors, state.save_orbax):
        save()
    prefix, names = str(write_checkpoint(state.folder / "tf", state.arrays)), list(state.arrays)
    targets = {name: torch.empty_like(tensor) for name, tensor in state.tensors.items()}

    def wipe():
        for target in targets.values():
            target.zero_()

    def restore():
        tensors = tf.raw_ops.RestoreV2(
            prefix=prefix, tensor_names=names, shape_and_slices=[""] * 256, dtypes=["float32"] * 256
        )
        return dict(zip(names, tensors, strict=True))

    def load_dcp():
        dcp.load(targets, checkpoint_id=state.folder / "dcp")
        return targets

    def load_safetensors():
        with safe_open(state.folder / "state.safetensors", "pt") as file:
            return {name: target.copy_(file.get_tensor(name)) for name, target in targets.items()}

    peers = [
        Peer("PyTorch DCP", load_dcp, 2),
        Peer("safetensors, unverified", load_safetensors, 0.7),
    ]
    workload = "Load 256 x 4 MiB on the same host, into existing tensors"
    bench.compare(
        workload, lambda: bench.client.load("run", into=targets), peers, state.check, wipe
    )

    peers = [Peer("TensorFlow RestoreV2", restore, 2), Peer("Orbax", state.load_orbax)]
    workload = "Load 256 x 4 MiB on the same host, into new tensors"
    bench.compare(workload, lambda: bench.client.load("run"), peers, state.check)

    def save_again():
        wipe()
        state.clear()
        state.save_dcp()
        state.save()

    workload = "Load 256 x 4 MiB on the same host, straight after their save"
    peers = [Peer("PyTorch DCP", load_dcp)]
    bench.compare(
        workload, lambda: bench.client.load("run", into=targets), peers, state.check, save_again
    )
