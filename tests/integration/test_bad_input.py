"""Bad input gets a clear error, the server lives on, and the store is as it was."""

import os
import queue
import signal
import subprocess
import sys

import grpc
import numpy as np
import pytest
from safetensors.numpy import save_file

import warmstore as ws
from support.arrays import assert_same, flip_bit
from support.server import TOKEN
from support.stubs import AUTHORIZATION, channel_to
from support.waiting import wait_until

TABLE = np.arange(100_000, dtype=np.float32).reshape(1000, 100)
HALF = np.zeros((2, 4), np.float32)


@pytest.fixture
def guarded(own_server, own_client):
    """A client of a store that must be unchanged after the test."""
    own_client.save("good", {"w": TABLE})
    files = own_server.stored_files()
    yield own_client
    wait_until(lambda: own_server.stored_files() == files)
    assert [version.ref for version in own_client.list()] == ["good@0"]
    assert_same(own_client.load("good")["w"], TABLE)


def cycle():
    state = []
    state.append(state)
    return state


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"w": ws.Sliced((4, 4), [((0, 0), HALF), ((1, 0), HALF)])}, '"w".*overlap'),
        ({"w": ws.Sliced((4, 4), [((0, 0), HALF)])}, '"w".*cover'),
        ({"w": ws.Sliced((3, 4), [((0, 0), HALF), ((2, 0), HALF)])}, '"w".*does not fit'),
        ({"w": ws.Sliced((4, 4), [((0,), HALF)])}, "'w'.*offset"),
        (
            {"w": ws.Sliced((4, 4), [((0, 0), HALF), ((2, 0), HALF.view("i4"))])},
            "float32 and int32",
        ),
        ({"a/b": HALF, "a": {"b": HALF + 1}}, 'two tensors are named "a/b"'),
        ({"a/b": HALF, "a": {"b": HALF}}, 'two tensors are named "a/b"'),
        ({"w": np.array(["2020"], "datetime64[Y]")}, "'w'.*datetime64"),
        ({"w": np.array([None])}, "'w'.*NoneType"),
        ({"w": {"f": print}}, "'w/f' is a builtin_function"),
        ({"w" * 5000: HALF}, "limit of 4096"),
        (HALF, "dict, list or tuple"),
        (cycle(), "limit of 32 levels"),
    ],
)
def test_a_bad_state_saves_nothing(guarded, state, message):
    with pytest.raises(ws.InvalidArgumentError, match=message):
        guarded.save("bad", state)


@pytest.mark.parametrize("bundle", ["", "../up", "a/b", ".hidden", "a@1", "é", "n" * 129])
def test_a_bad_name_saves_nothing(guarded, bundle):
    with pytest.raises(ws.InvalidArgumentError, match="name"):
        guarded.save(bundle, {"w": HALF})


def test_an_id_out_of_range_is_named(guarded):
    with pytest.raises(ws.InvalidArgumentError, match=r"rows\[1\] is 1000.* has 1000 rows"):
        guarded.gather("good", "w", [0, 1000])
    with pytest.raises(ws.InvalidArgumentError, match=r"rows\[0\] is -1"):
        guarded.gather("good", "w", [-1])
    with pytest.raises(ws.InvalidArgumentError, match="index 100 is out of range for axis 1"):
        guarded.read("good", "w", (0, 100))


@pytest.mark.parametrize("kept", [0, 5, 40, 1000])
def test_a_cut_off_file_imports_nothing(guarded, tmp_path, kept):
    save_file({"w": TABLE}, tmp_path / "cut.safetensors")
    os.truncate(tmp_path / "cut.safetensors", kept)
    with pytest.raises(ws.DataLossError, match="cut.safetensors"):
        guarded.import_checkpoint(tmp_path / "cut.safetensors", "bad")


@pytest.mark.parametrize(
    ("size", "extra", "code", "message"),
    [
        (15, {"commit": True}, "INVALID_ARGUMENT", "1 fewer bytes"),
        (17, {"commit": True}, "INVALID_ARGUMENT", "more bytes"),
        (16, {}, "INVALID_ARGUMENT", "without `commit`"),
        (16, {"commit": True, "crc32c": 1}, "DATA_LOSS", "checksum"),
    ],
)
def test_a_stream_that_breaks_its_word(guarded, own_server, pb, size, extra, code, message):
    request = pb.SaveRequest(name="bad", commit=extra.get("commit"))
    request.frame.MergeFrom(pb.Frame(payload=bytes(size), crc32c=extra.get("crc32c")))
    request.tensors.add(info=pb.TensorInfo(name="w", dtype=pb.DTYPE_FLOAT32, shape=[2, 2]))
    with channel_to(own_server) as channel, pytest.raises(grpc.RpcError, match=message) as caught:
        pb.BundleServiceStub(channel).Save(iter([request]), metadata=AUTHORIZATION)
    assert caught.value.code().name == code


def test_a_cancelled_save_leaves_nothing(guarded, own_server, pb):
    requests = queue.Queue()
    first = pb.SaveRequest(name="bad", frame=pb.Frame(payload=bytes(3 << 20)))
    first.tensors.add(info=pb.TensorInfo(name="w", dtype=pb.DTYPE_UINT8, shape=[1 << 30]))
    requests.put(first)
    for _ in range(3):
        requests.put(pb.SaveRequest(frame=first.frame))
    with channel_to(own_server) as channel:
        stub = pb.BundleServiceStub(channel)
        call = stub.Save.future(iter(requests.get, None), metadata=AUTHORIZATION)
        wait_until(lambda: len(own_server.stored_files()) == 3)
        call.cancel()
        requests.put(None)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_client_that_ends_mid_save_leaves_nothing(guarded, own_server, how):
    script = f"""
import signal, numpy as np, warmstore as ws
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
row = np.zeros(1 << 24, np.uint8)
endless = ws.Sliced([1 << 36], [([i << 24], row) for i in range(1 << 12)])
ws.connect("{own_server.address}", token="{TOKEN}").save("bad", {{"w": endless}})
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: len(own_server.stored_files()) == 3)
        finally:
            process.send_signal(how)
        assert (b"KeyboardInterrupt" in process.stderr.read()) == (how == signal.SIGINT)


def test_a_flipped_stored_bit_fails_only_the_reads_that_touch_it(own_server, own_client):
    own_client.save("run", {"table": TABLE, "other": HALF})
    flip_bit(own_server.stored_files()[0], TABLE.nbytes // 2)
    for read in (
        lambda: own_client.load("run"),
        lambda: own_client.gather("run", "table", [499, 500]),
        lambda: own_client.load_and_remap_matrix("run", "table", range(1000)),
    ):
        with pytest.raises(ws.DataLossError, match='"table" in run@0.*checksum'):
            read()
    assert_same(own_client.read("run", "table", np.s_[:100]), TABLE[:100])
    assert [(damage.ref, damage.tensor) for damage in own_client.verify()] == [("run@0", "table")]
    verified = own_server.run("verify")
    assert (verified.returncode, '"table"' in verified.stdout) == (1, True)
