"""Trains a small classifier on several ranks, with checkpoints that hold the data's position.

python examples/train.py                   # all of it, on a private server
python examples/train.py RUN WORLD_SIZE    # one launch, on the server at WARMSTORE_SERVER
"""

import os
import signal
import sys
import tempfile
import uuid
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

import warmstore as ws

WORDS = [f"word-{number}" for number in range(40)]
EPOCHS, BATCH_SIZE, SAVE_EVERY = 3, 12, 5


def sentences() -> ws.Dataset:
    """Made-up data, whose label says whether most of the words are among the first 20."""
    words = np.random.default_rng(0).integers(len(WORDS), size=(200, 5))
    labels = ((words < 20).sum(axis=1) > 2).astype(np.int64)
    return ws.Dataset.from_tensor_slices((words, labels)).global_shuffle(seed=1).batch(BATCH_SIZE)


def new_model(num_words: int) -> tuple[Any, Any]:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.EmbeddingBag(num_words, 8), torch.nn.Linear(8, 2))
    momentum = {name: torch.zeros_like(weight) for name, weight in model.named_parameters()}
    return model, momentum


def train(client: ws.Client, run: str, launch: str, latest: str | None, dies_at: int) -> None:
    rank, world_size = dist.get_rank(), dist.get_world_size()
    model, momentum = new_model(len(WORDS))
    state = {"model": model.state_dict(), "momentum": momentum, "step": 0, "seen": 0}
    if latest:
        dcp.load(state, storage_reader=ws.torch.StorageReader(client, latest))
    loader = ws.torch.DataLoader(
        client,
        sentences(),
        resume=(latest, "train") if latest else None,
        group=launch,
        rank=rank,
        world_size=world_size,
        split="batch",
    )

    def save() -> None:
        writer = ws.torch.StorageWriter(
            client, run, state["step"], vocabularies={"tokens": WORDS}, iterators={"train": loader}
        )
        dcp.save(state, storage_writer=writer)
        if rank == 0:
            print(f"{world_size} ranks saved {writer.ref} at {state['seen']} examples", flush=True)

    while loader.epoch < EPOCHS:
        for words, labels in loader:
            # Dividing by the whole batch's rows gives one gradient for any number of ranks.
            loss = torch.nn.functional.cross_entropy(model(words), labels, reduction="sum")
            model.zero_grad()
            (loss / loader.global_rows).backward()
            for name, weight in model.named_parameters():
                dist.all_reduce(weight.grad)
                weight.data -= 0.1 * momentum[name].mul_(0.9).add_(weight.grad)
            state["step"] += 1
            state["seen"] += int(loader.iterator.all_reduce(len(labels)))
            if state["step"] == dies_at:
                os.kill(os.getpid(), signal.SIGKILL)
            if state["step"] % SAVE_EVERY == 0:
                save()
    if client.latest(run) != f"{run}@{state['step']}":
        save()


def as_rank(rank: int, size: int, folder: str, run: str, store: str | None, dies_at: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/peers", rank=rank, world_size=size)
    with ws.open(store) if store else ws.connect() as client:
        # All take the first rank's name for this launch, and its version to go on from.
        agreed: list[Any] = [uuid.uuid4().hex, client.latest(run)]
        dist.broadcast_object_list(agreed)
        train(client, run, agreed[0], agreed[1], dies_at)
    dist.barrier()
    dist.destroy_process_group()


def launch(run: str, size: int, store: str | None = None, dies_at: int = -1) -> None:
    """Forks the ranks, so this process must not have used a client yet."""
    with tempfile.TemporaryDirectory() as folder:
        job = size, folder, run, store, dies_at
        torch.multiprocessing.start_processes(as_rank, job, size, start_method="fork")


def warm_start(client: ws.Client) -> None:
    more_words = ["hello", *WORDS, "world"]
    client.warm_start("run", "larger", more_words)
    model, _ = new_model(len(more_words))
    client.load("larger", into={"model": model.state_dict()})
    kept = np.array_equal(model[0].weight.data[1:-1], client.read("run", "model/0.weight"))
    print(f"warm-started on {len(more_words)} words; the old ones kept their rows: {kept}")


def tour() -> None:
    with tempfile.TemporaryDirectory() as store:
        try:
            launch("run", 2, store, dies_at=23)
        except torch.multiprocessing.ProcessExitedException:
            print("killed at step 23", flush=True)
        launch("run", 3, store)
        with ws.open(store) as client:
            warm_start(client)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        launch(sys.argv[1], int(sys.argv[2]))
    else:
        tour()
