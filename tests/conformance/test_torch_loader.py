"""PyTorch's view of a dataset, and its position in a DCP checkpoint."""

import itertools
import threading

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp

import warmstore as ws

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

D = ws.Dataset
SHUFFLED = D.range(12).shuffle(12)


def numbers(elements, count=None):
    return [int(element) for element in itertools.islice(elements, count)]


def epochs(loader, last):
    while loader.epoch <= last:
        yield from loader


def test_elements_become_tensors_and_strings_stay(client):
    def element(x):
        return {"x": ws.cast(x, "float32"), "text": b"t", "ids": ws.fill([x], x)}

    (batch,) = ws.torch.DataLoader(client, D.range(3).map(element).ragged_batch(3), devices=["cpu"])
    assert torch.equal(batch["x"], torch.tensor([0.0, 1, 2]))
    assert batch["text"].tolist() == [b"t"] * 3
    assert torch.equal(batch["ids"].values, torch.tensor([1, 2, 2]))
    assert torch.equal(batch["ids"].row_splits, torch.tensor([0, 0, 1, 3]))
    first = next(iter(ws.torch.DataLoader(client, D.range(3).map(element))))
    assert (first["x"].shape, first["x"].dtype, first["text"]) == ((), torch.float32, b"t")


def test_each_loop_is_the_next_epoch(client):
    dataset = D.range(12).shuffle(12, seed=1)
    loader = ws.torch.DataLoader(client, dataset)
    for epoch, count in enumerate([None, 3, None]):
        assert numbers(loader, count) == numbers(client.iterate(dataset, epoch=epoch), count)
    assert loader.epoch == 3


def test_an_unseeded_shuffle_that_does_not_reshuffle_keeps_its_order(client):
    loader = ws.torch.DataLoader(client, D.range(30).shuffle(30, reshuffle_each_iteration=False))
    assert numbers(loader) == numbers(loader) != list(range(30))


@pytest.mark.parametrize("devices", [(), ("cpu", "cpu")])
def test_a_loader_resumes_from_every_position_of_three_epochs(client, devices):
    loader = ws.torch.DataLoader(client, SHUFFLED, devices=devices, prefetch=2)
    seen, saved = [], []
    while loader.epoch < 3:
        saved.append((len(seen), loader.state_dict()))
        for element in loader:
            seen.append(int(element))
            saved.append((len(seen), loader.state_dict()))
    assert len(seen) == 36
    for cut, state in saved:
        restored = ws.torch.DataLoader(client, SHUFFLED, devices=devices)
        restored.load_state_dict(state)
        assert numbers(epochs(restored, 2)) == seen[cut:]


def test_one_rank_alone_may_take_a_state_between_two_loaders(client, name):
    def make(dataset):
        options = {"group": name, "world_size": 2}
        return [ws.torch.DataLoader(client, dataset, rank=r, **options) for r in range(2)]

    train, test = make(SHUFFLED), make(D.range(30).shuffle(30))
    for _ in range(2):
        assert sorted(numbers(train[0]) + numbers(train[1])) == list(range(12))
        train[0].state()
        assert sorted(numbers(test[0]) + numbers(test[1])) == list(range(30))


def test_global_rows_are_those_of_the_batch_at_hand(client):
    loader = ws.torch.DataLoader(client, D.range(5).batch(2), split="batch", devices=["cpu"])
    assert [loader.global_rows for _ in loader] == [2, 2, 1]


def test_behind_pytorchs_loader_it_yields_but_has_no_state(client, name):
    dataset = ws.torch.IterableDataset(client, D.range(5))
    loader = torch.utils.data.DataLoader(dataset, batch_size=None)
    assert numbers(loader) == numbers(loader) == [0, 1, 2, 3, 4]
    with pytest.raises(ws.FailedPreconditionError, match="use ws.torch.DataLoader"):
        dataset.state_dict()
    for position in (dataset, loader, iter(loader)):
        with pytest.raises(ws.Error, match="ws.torch.DataLoader"):
            client.save(name, {"w": np.ones(1)}, iterators={"train": position})


@pytest.mark.filterwarnings("ignore:.*(fork|pickle)")
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_pytorchs_workers_are_refused(client, context):
    loader = torch.utils.data.DataLoader(
        ws.torch.IterableDataset(client, D.range(5)),
        batch_size=None,
        num_workers=1,
        multiprocessing_context=context,
    )
    with pytest.raises(ws.FailedPreconditionError, match="set num_workers=0"):
        list(loader)


class _HeldWriter(ws.torch.StorageWriter):
    """Does nothing in the background until training has gone on."""

    def set_up_storage_writer(self, *args, **kwargs):
        assert self.may_go_on.wait(60)
        super().set_up_storage_writer(*args, **kwargs)


@pytest.mark.parametrize("is_async", [False, True])
def test_dcp_takes_the_position_at_its_call(client, name, is_async):
    loader = ws.torch.DataLoader(client, SHUFFLED)
    elements, state = iter(loader), {"w": torch.zeros(2)}
    writer = _HeldWriter(client, name, iterators={"train": loader})
    writer.may_go_on = threading.Event()
    state["w"] += len(numbers(elements, 4))
    if is_async:
        future = dcp.async_save(state, storage_writer=writer)
    else:
        writer.may_go_on.set()
        dcp.save(state, storage_writer=writer)
    rest = numbers(elements)
    state["w"] += len(rest)
    writer.may_go_on.set()
    if is_async:
        future.result()
    assert client.load(writer.ref)["w"].tolist() == [4, 4]
    assert numbers(ws.torch.DataLoader(client, SHUFFLED, resume=(writer.ref, "train"))) == rest


def test_a_loader_may_be_part_of_dcps_state(client, name):
    loader, restored = (ws.torch.DataLoader(client, SHUFFLED) for _ in range(2))
    elements = iter(loader)
    next(elements)
    state = {"w": torch.ones(1), "data": loader}
    dcp.save(state, storage_writer=ws.torch.StorageWriter(client, name))
    dcp.load(state | {"data": restored}, storage_reader=ws.torch.StorageReader(client, name))
    assert numbers(restored) == numbers(elements)
