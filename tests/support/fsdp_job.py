"""A small FSDP training job."""

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard, distribute_tensor

import warmstore as ws

from .server import TOKEN

GRID = torch.arange(70.0).reshape(7, 10).bfloat16()


def _start(seed, grid, axis):
    torch.manual_seed(seed)
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    model = torch.nn.Sequential(torch.nn.Embedding(11, 5), torch.nn.Linear(5, 2))
    fully_shard(model, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1 + seed)
    return model, optimizer, distribute_tensor(grid, mesh, [Shard(axis)])


def _gathered(node):
    if isinstance(node, dict):
        return {key: _gathered(child) for key, child in node.items()}
    if isinstance(node, torch.Tensor):
        return (node.full_tensor() if isinstance(node, DTensor) else node).tolist()
    return node


def _state(model, optimizer, grid, step):
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": moments, "grid": grid, "step": step}


def _train(model, optimizer):
    model(torch.arange(11)).square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()


def train_and_save(address, name, expected):
    client = ws.connect(address, token=TOKEN)
    model, optimizer, grid = _start(0, GRID, 0)
    _train(model, optimizer)
    dcp.save(
        _state(model, optimizer, grid, 1), storage_writer=ws.torch.StorageWriter(client, name, 1)
    )
    _train(model, optimizer)
    state = _state(model, optimizer, grid, 2)
    dcp.async_save(state, storage_writer=ws.torch.StorageWriter(client, name)).result()
    whole = _gathered(state)
    if dist.get_rank() == 0:
        torch.save(whole, expected)


def resume_and_check(address, name, expected):
    client = ws.connect(address, token=TOKEN)
    model, optimizer, grid = _start(1, torch.zeros_like(GRID), 1)
    state = _state(model, optimizer, grid, 0)
    dcp.load(state, storage_reader=ws.torch.StorageReader(client, name))
    set_state_dict(
        model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
    )
    assert _gathered(_state(model, optimizer, grid, state["step"])) == torch.load(expected)
    _train(model, optimizer)
