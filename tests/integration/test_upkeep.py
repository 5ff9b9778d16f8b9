"""Rewinding, retention, collection and repair."""

import json
import math
import shutil

import numpy as np
import pytest

import warmstore as ws
from support.arrays import assert_same, flip_bit, random_array
from support.stubs import AUTHORIZATION, assemble, channel_to
from support.waiting import wait_until


def steps(client, name):
    return [version.step for version in client.list(name)]


def save_steps(client, name, numbers):
    for step in numbers:
        client.save(name, {"w": np.full(5000, step)}, step)


def data_bytes(server):
    return server.stored_bytes(["data"])


def test_a_rewind_can_be_redone_or_undone(server, client, name):
    save_steps(client, name, [5, 6, 7])
    assert client.rewind(f"{name}@5") == [f"{name}~1@6", f"{name}~1@7"]
    assert (client.latest(name), client.rewind(f"{name}@5")) == (f"{name}@5", [])
    assert client.load(f"{name}~1@7")["w"][0] == 7

    client.save(name, {"redone": np.ones(1)})
    with pytest.raises(ws.AlreadyExistsError, match=f"{name}@6"):
        client.restore(f"{name}~1@6")
    assert server.run("rewind", f"{name}@5").stdout == f"moved 1 versions to {name}~2@6\n"
    assert client.restore(f"{name}~1") == [f"{name}@6", f"{name}@7"]
    assert client.load(f"{name}@6")["w"][0] == 6


def test_a_rewind_needs_a_step_that_exists(client, name):
    save_steps(client, name, [5])
    with pytest.raises(ws.NotFoundError):
        client.rewind(f"{name}@4")
    with pytest.raises(ws.InvalidArgumentError, match="needs a step"):
        client.rewind(name)
    with pytest.raises(ws.InvalidArgumentError, match="set aside"):
        client.save(f"{name}~1", {})
    assert steps(client, name) == [5]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, [1, 2, 3, 4, 5, 6, 7]),
        ({"keep_last": 2}, [6, 7]),
        ({"keep_every": 3}, [3, 6, 7]),
        ({"keep_best": 2, "metric": "loss"}, [2, 5, 7]),
        ({"keep_best": 1, "metric": "loss", "higher_is_better": True, "keep_last": 2}, [1, 6, 7]),
        ({"keep_best": 1, "metric": "misspelt"}, [1, 2, 3, 4, 5, 6, 7]),
    ],
)
def test_retention(client, name, rule, expected):
    client.set_retention(name, **rule)
    for step, loss in enumerate([9, 1.5, math.nan, None, 2, 3, 4], 1):
        client.save(name, {}, step, metadata={"loss": loss})
    assert steps(client, name) == expected


def test_a_save_below_the_last_steps_is_not_deleted_at_once(client, name):
    client.set_retention(name, keep_last=1)
    save_steps(client, name, [100, 5])
    assert steps(client, name) == [5, 100]


def test_pins_and_retention_outlive_the_server(own_server, own_client):
    save_steps(own_client, "run", [1, 2, 3])
    assert own_server.run("pin", "run@1").returncode == 0
    rule = json.loads(own_server.run("retain", "run", "--keep-last", 1, "--json").stdout)
    assert (rule["keep_last"], rule["pinned_steps"]) == (1, [1])
    own_server.stop(9)
    own_server.start()
    save_steps(own_client, "run", [4])
    assert steps(own_client, "run") == [1, 4]
    assert own_client.retention("run") == ws.Retention(1, None, None, "", False, [1])
    with pytest.raises(ws.FailedPreconditionError, match="pinned"):
        own_client.delete("run@1")
    own_client.unpin("run@1")
    assert steps(own_client, "run") == [4]


def test_space_comes_back_from_partly_dead_files(own_server, own_client, rng):
    small, middling, large = (random_array(rng, (size, 1000)) for size in (900, 100, 3000))
    own_client.save("run", {"large": large, "small": small, "middling": middling})
    own_client.save("run", {"large": np.zeros(1)}, base="run")
    own_client.delete("run@0")
    wait_until(lambda: data_bytes(own_server) < 1.01 * (small.nbytes + middling.nbytes))

    own_client.save("run", {"middling": np.zeros(1)}, base="run")
    own_client.delete("run@1")
    wait_until(lambda: own_client.gc() >= 0 and data_bytes(own_server) < 1.01 * small.nbytes)
    assert_same(own_client.load("run")["small"], small)


def test_nothing_goes_from_under_a_running_read(own_server, own_client, pb, rng):
    first, second = random_array(rng, (1 << 24,)), random_array(rng, (1000,))
    own_client.save("run", {"second": second, "kept": np.ones(1)})
    own_client.save("run", {"first": first}, base="run")
    own_client.save("run", {"first": None, "second": None}, base="run")
    request = pb.ReadRequest(ref="run@1", selections=[{"name": "first"}, {"name": "second"}])
    with channel_to(own_server) as channel:
        parts = pb.BundleServiceStub(channel).Read(iter([request]), metadata=AUTHORIZATION)
        next(parts)
        own_client.delete("run@0")
        own_client.delete("run@1")
        own_client.gc()
        *_, last = parts
    assert assemble([last.frame], second.nbytes) == second.tobytes()
    wait_until(lambda: data_bytes(own_server) < 1000)


@pytest.mark.parametrize("harm", ["lose", "stale"])
def test_the_catalog_is_rebuilt(own_server, own_client, tmp_path, harm):
    catalog = own_server.store / "catalog"
    save_steps(own_client, "run", [1, 2])
    shutil.copytree(catalog, tmp_path / "stale")
    own_client.delete("run@1")
    save_steps(own_client, "run", [3])
    own_server.stop()
    shutil.rmtree(catalog)
    if harm == "stale":
        shutil.copytree(tmp_path / "stale", catalog)
    own_server.start()
    assert (steps(own_client, "run"), own_client.verify()) == ([2, 3], [])


def test_repair_sets_a_damaged_version_aside(own_server, own_client):
    save_steps(own_client, "run", [1])
    sound = own_server.stored_files()
    own_client.save("run", {"w": np.zeros(5000), "other": np.arange(3)})
    flip_bit(next(file for file in own_server.stored_files() if file not in sound), 1000)
    assert "run~damaged1@2" in own_server.run("repair").stdout
    assert (own_client.latest("run"), own_client.verify()) == ("run@1", [])
    assert own_client.read("run~damaged1@2", "other").tolist() == [0, 1, 2]


def test_repair_writes_a_manifest_again_from_the_catalog(own_server, own_client):
    save_steps(own_client, "run", [1])
    flip_bit(own_server.stored_files()[-1], 40)
    assert [damage.ref for damage in own_client.verify()] == ["run@1"]
    assert "from the catalog" in own_client.repair()["run@1"]
    assert own_client.verify() == []


@pytest.mark.local_disk
def test_an_unreadable_manifest_stops_collection_until_a_repair(own_server, own_client):
    save_steps(own_client, "run", [1, 2, 3])
    files = own_server.stored_files()
    own_server.stop()
    flip_bit(files[-1], 40)
    shutil.rmtree(own_server.store / "catalog")
    own_server.start()
    with pytest.raises(ws.DataLossError, match="run@3 is damaged"):
        own_client.latest("run")
    own_client.delete("run@1")
    with pytest.raises(ws.FailedPreconditionError, match="warmstore repair"):
        own_client.gc()
    assert len(list(own_server.store.glob("data/*"))) == 3

    assert list(own_client.repair()) == ["run@3"]
    assert len(list(own_server.store.glob("damaged/*"))) == 3
    assert own_client.load("run")["w"][0] == 2
    own_client.delete("run@2")
    assert (own_client.gc(), own_server.stored_files()) == (0, [])
