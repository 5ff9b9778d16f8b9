"""Runs a function as the ranks of a real torch.distributed job."""

import os
import tempfile

import torch.distributed as dist
import torch.multiprocessing


def _as_rank(rank, world_size, folder, function, arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/peers", rank=rank, world_size=world_size)
    function(*arguments)
    dist.barrier()
    dist.destroy_process_group()


def start_job(world_size, function, *arguments):
    settings = (world_size, tempfile.mkdtemp(), function, arguments)
    return torch.multiprocessing.spawn(_as_rank, settings, world_size, join=False)


def wait_for(job):
    while not job.join():
        pass
