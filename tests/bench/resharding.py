"""Saving on 4 ranks and loading on 3, cut on the other axis."""

import json
import os
import shutil
import statistics
import time

import numpy as np

import warmstore as ws
from support.server import TOKEN

from .harness import Peer, row

COUNT, SIDE = 16, 4096


def run_rank(address, folder, repeats, is_saving):
    import torch
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Shard, distribute_tensor

    client, mesh = (
        ws.connect(address, token=TOKEN),
        init_device_mesh("cpu", (dist.get_world_size(),)),
    )
    whole = torch.arange(SIDE * SIDE, dtype=torch.float32).reshape(SIDE, SIDE)
    expected = distribute_tensor(whole, mesh, [Shard(0 if is_saving else 1)], src_data_rank=None)
    state = {f"w{i}": expected + i for i in range(COUNT)}

    def prepare(way):
        if not is_saving:
            for tensor in state.values():
                tensor.zero_()
        elif dist.get_rank() == 0:
            if way == "peer":
                shutil.rmtree(folder / "dcp", ignore_errors=True)
            elif latest := client.latest("run"):
                client.delete(latest)
            os.sync()

    def run(way):
        if way == "peer":
            (dcp.save if is_saving else dcp.load)(state, checkpoint_id=folder / "dcp")
        elif is_saving:
            dcp.save(state, storage_writer=ws.torch.StorageWriter(client, "run"))
        else:
            dcp.load(state, storage_reader=ws.torch.StorageReader(client, "run"))

    times = {"ours": [], "peer": []}
    for way in [*times] * (1 + repeats):
        prepare(way)
        dist.barrier()
        start = time.perf_counter()
        run(way)
        dist.barrier()
        times[way].append(time.perf_counter() - start)
        for i, tensor in enumerate(state.values()):
            assert torch.equal(tensor.to_local(), expected.to_local() + i)
    if dist.get_rank() == 0:
        medians = [statistics.median(taken[1:]) for taken in times.values()]
        (folder / "times.json").write_text(json.dumps(medians))


def compare_with_dcp(bench, goal, where=""):
    from support.gloo import start_job, wait_for

    phases = []
    for ranks, workload in (
        (4, "Save 1 GiB on 4 ranks"),
        (3, "Load it on 3, cut on the other axis"),
    ):
        arguments = bench.server.address, bench.folder, bench.repeats, ranks == 4
        wait_for(start_job(ranks, run_rank, *arguments))
        phases.append(json.loads((bench.folder / "times.json").read_text()))
        bench.report(workload + where, phases[-1][0], "PyTorch DCP", phases[-1][1])
    ours, theirs = map(sum, zip(*phases, strict=True))
    bench.report("That save plus that warm load" + where, ours, "PyTorch DCP", theirs, goal)


@row
def reshard(bench):
    compare_with_dcp(bench, 2)
    bench.serve_on_unix_socket()
    compare_with_dcp(bench, None, ", on the same host")


@row
def reshard_jax(bench):
    import jax
    import orbax.checkpoint as ocp

    def spread(array, devices, *axes):
        mesh = jax.sharding.Mesh(jax.devices()[:devices], "x")
        return jax.device_put(array, jax.NamedSharding(mesh, jax.P(*axes)))

    side, path = SIDE // 12 * 12, bench.folder / "orbax"  # JAX cuts only evenly.
    arrays = {f"w{i}": bench.floats(side, side) for i in range(COUNT)}
    by_rows = {name: spread(array, 4, "x") for name, array in arrays.items()}
    by_columns = dict.fromkeys(arrays, spread(np.zeros((side, side), np.float32), 3, None, "x"))

    def save():
        return bench.client.save("run", by_rows)

    def load():
        return jax.block_until_ready(bench.client.load("run", into=dict(by_columns)))

    def check(state):
        assert all(np.array_equal(state[name], array) for name, array in arrays.items())
        assert state["w0"].sharding == by_columns["w0"].sharding

    with ocp.StandardCheckpointer() as orbax:

        def save_orbax():
            orbax.save(path, by_rows)
            orbax.wait_until_finished()

        def load_orbax():
            return jax.block_until_ready(orbax.restore(path, by_columns))

        def check_saved(ref):
            check(load() if ref else load_orbax())

        workload = "Save 1 GiB from 4 JAX devices"
        bench.compare(
            workload,
            save,
            [Peer("Orbax", save_orbax)],
            check_saved,
            lambda: bench.forget("run", path),
        )
        save()
        workload = "Load it on 3 JAX devices, cut on the other axis"
        bench.compare(workload, load, [Peer("Orbax", load_orbax)], check)
