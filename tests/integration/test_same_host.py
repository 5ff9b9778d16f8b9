"""On a Unix socket, the client reads the data files itself."""

import os
import queue
import tempfile
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import warmstore as ws
from support.arrays import (
    FIXED_WIDTH,
    assert_same,
    assert_same_tensors,
    flip_bit,
    random_array,
    random_cuts,
    sliced,
)
from support.server import TOKEN, Server
from support.stubs import AUTHORIZATION, assemble, channel_to
from support.waiting import wait_until

pytestmark = pytest.mark.local_disk


@pytest.fixture
def sockets():
    """A socket's path must be short."""
    with tempfile.TemporaryDirectory() as folder:
        yield f"unix:{folder}"


@pytest.fixture
def own_server(tmp_path, sockets):
    with Server("store", listen=f"{sockets}/server", cwd=tmp_path) as running:
        running.store = tmp_path / "store"
        yield running


@pytest.fixture
def table(own_client, rng):
    array = random_array(rng, (5000, 300))
    own_client.save("run", {"w": array})
    return array


def test_the_server_reads_none_of_the_bytes(own_server, own_client, table, rng):
    rows, before = rng.permutation(len(table)), own_server.bytes_read()
    assert_same(own_client.load("run")["w"], table)
    assert_same(own_client.load("run", into={"w": np.empty_like(table)})["w"], table)
    assert_same(own_client.read("run", "w", np.s_[7:, 5:200]), table[7:, 5:200])
    assert_same(own_client.gather("run", "w", rows), table[rows])
    assert_same(own_client.load_and_remap_matrix("run", "w", rows), table[rows])
    assert own_server.bytes_read() - before < table.nbytes / 100


@pytest.mark.parametrize("seed", range(12))
def test_slices_and_patches_read_as_numpy_does(own_client, seed):
    rng = np.random.default_rng(seed)
    dtype, width = FIXED_WIDTH[rng.integers(len(FIXED_WIDTH))], int(4000 ** rng.random())
    table = random_array(
        rng, (rng.integers(1 << 20, 12 << 20) // dtype.itemsize // width, width), dtype
    )
    ref = own_client.save("run", {"w": sliced(table, random_cuts(rng, table.shape))})
    often_changed = rng.choice(len(table), len(table) // 40, replace=False)
    for _ in range(seed % 4):
        ids = rng.choice(often_changed, len(often_changed) // 2, replace=False)
        table[ids] = random_array(rng, (len(ids), width), dtype)
        ref = own_client.save("run", {}, base=ref, row_updates={"w": (ids, table[ids])})

    assert_same(own_client.load(ref)["w"], table)
    box = np.s_[rng.integers(len(table)) // 2 :, rng.integers(width) // 2 :]
    assert_same(own_client.read(ref, "w", box), table[box])
    rows = rng.integers(len(table), size=min(len(table), 200_000))
    assert_same(own_client.gather(ref, "w", rows), table[rows])


def test_missing_cells_and_remapped_columns_come_beside_referrals(own_client, table, rng):
    rows = np.where(rng.random(len(table)) < 0.2, -1, rng.permutation(len(table)))
    for columns in (None, rng.permutation(300)):
        expected = np.where(rows[:, None] < 0, 0, table[rows]).astype(table.dtype)
        found = own_client.load_and_remap_matrix("run", "w", rows, columns, None, ws.init.zeros())
        assert_same(found, expected if columns is None else expected[:, columns])


def test_many_tensors_in_many_files(own_client, rng):
    state = {f"w{i}": random_array(rng, (i % 100,)) for i in range(10_000)}
    ref = own_client.save("run", state)
    for i in range(80):
        state[f"w{i * 7}"] = array = random_array(rng, (3000,))
        ref = own_client.save("run", {f"w{i * 7}": array}, base=ref)
    descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    assert_same_tensors(own_client.load(ref), state)
    assert len(os.listdir("/proc/self/fd")) <= descriptors  # noqa: PTH208


def test_of_targets_that_share_memory_the_later_wins(own_client, rng):
    state = {f"w{i}": random_array(rng, (600_000,)) for i in range(8)}
    own_client.save("run", state)
    for _ in range(20):
        tied = np.empty_like(state["w0"])
        own_client.load("run", into=dict.fromkeys(state, tied))
        assert_same(tied, state["w7"])


def test_damage_names_the_tensor_and_spares_the_rest(own_server, own_client, table):
    (file,) = own_server.stored_files(["data"])
    flip_bit(file, table.nbytes // 10)
    with pytest.raises(ws.DataLossError, match='"w" in run@0.*fails its checksum'):
        own_client.load("run")
    before = own_server.bytes_read()
    assert_same(own_client.read("run", "w", np.s_[1000:]), table[1000:])
    assert own_server.bytes_read() - before < table.nbytes / 100

    os.truncate(file, table.nbytes // 2)
    with pytest.raises(ws.DataLossError, match='"w" in run@0.*cut off'):
        own_client.read("run", "w", np.s_[1000:])


def test_the_token_is_still_needed(own_server, table):
    with pytest.raises(ws.UnauthenticatedError):
        ws.connect(own_server.address, token="wrong").load("run")


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
def test_a_user_who_cannot_open_the_files_is_sent_the_bytes(own_server, own_client, table):
    before = own_server.bytes_read()
    os.seteuid(65534)
    try:
        loaded = own_client.load("run")
    finally:
        os.seteuid(0)
    assert_same(loaded["w"], table)
    assert own_server.bytes_read() - before >= table.nbytes


def start_read(pb, channel):
    """Gives the responses, and what ends the stream of requests."""
    requests = queue.SimpleQueue()
    requests.put(pb.ReadRequest(ref="run", all_arrays=True, takes_referrals=True))
    read = pb.BundleServiceStub(channel).Read
    return read(iter(requests.get, None), metadata=AUTHORIZATION), lambda: requests.put(None)


def test_files_stay_until_the_client_has_read_them(pb, own_server, own_client, table):
    with channel_to(own_server) as channel:
        responses, end = start_read(pb, channel)
        referral = next(responses).referral
        own_client.delete("run@0")
        _, position, size, *_ = referral.segments
        assert referral.is_last
        assert (
            np.fromfile(referral.files[0].path, "u1", size, offset=position).tobytes()
            == table.tobytes()
        )
        end()
        assert list(responses) == []
    wait_until(lambda: not own_server.stored_files())


def test_no_path_is_sent_over_tcp(pb, tmp_path):
    with Server(tmp_path / "store") as server, channel_to(server) as channel:
        server.connect().save("run", {"w": (array := np.arange(1 << 18))})
        responses, end = start_read(pb, channel)
        end()
        responses = list(responses)
    assert assemble((part.frame for part in responses), array.nbytes) == array.tobytes()
    assert [part.referral for part in responses if part.HasField("referral")] == [
        pb.Referral(is_last=True)
    ]


@pytest.mark.parametrize("change", ["path", "inode"])
def test_another_file_in_its_place_is_not_read(pb, own_server, own_client, table, sockets, change):
    """As after a compaction, or when the server is in a container."""
    own_client.save("other", {"w": np.zeros_like(table)})

    changed = []

    class Relay(pb.BundleServiceServicer):
        def Show(self, request, context):
            context.set_trailing_metadata([("warmstore-referrals", "1")])
            return real.Show(request, metadata=AUTHORIZATION)

        def Read(self, requests, context):
            for response in real.Read(requests, metadata=AUTHORIZATION):
                for file in response.referral.files:
                    (other,) = set(map(bytes, own_server.stored_files(["data"]))) - {file.path}
                    changed.append(file.path)
                    file.path = other if change == "inode" else b"/absent"
                yield response

    with channel_to(own_server) as channel, ThreadPoolExecutor(4) as pool:
        real, relay = pb.BundleServiceStub(channel), grpc.server(pool)
        pb.add_BundleServiceServicer_to_server(Relay(), relay)
        relay.add_insecure_port(f"{sockets}/relay")
        relay.start()
        try:
            assert_same(ws.connect(f"{sockets}/relay", token=TOKEN).load("run")["w"], table)
        finally:
            relay.stop(0).wait()
    assert changed
