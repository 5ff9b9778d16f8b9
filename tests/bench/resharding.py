"""Saving on 4 ranks and loading on 3, cut on the other axis."""

import json
import os
import shutil
import statistics
import time

import warmstore as ws
from support.server import TOKEN

from .harness import report, row, seconds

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


@row
def reshard(bench):
    from support.gloo import start_job, wait_for

    def show(workload, ours, peer, goal=None):
        report(workload, seconds(ours), "PyTorch DCP", seconds(peer), peer / ours, goal)

    phases = []
    for ranks, workload in (
        (4, "Save 1 GiB on 4 ranks"),
        (3, "Load it on 3, cut on the other axis"),
    ):
        wait_for(
            start_job(
                ranks, run_rank, bench.server.address, bench.folder, bench.repeats, ranks == 4
            )
        )
        phases.append(json.loads((bench.folder / "times.json").read_text()))
        show(workload, *phases[-1])
    show("Both together", *map(sum, zip(*phases, strict=True)), goal=2)
