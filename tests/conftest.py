import contextlib
import itertools
import json
import os
import uuid

import numpy as np
import pytest

import warmstore as ws
from support import stubs
from support.server import ROOT, TOKEN, OutsideServer, Server

pytest.register_assert_rewrite("support.arrays")

_numbers = itertools.count()

# Describes a server to use in place of the shared one. It may run as another user.
OUTSIDE = os.environ.get("WARMSTORE_TEST_SERVER")
# The URL of an S3 service. The fixtures' servers are then replicas in front of it.
OBJECT_STORE = os.environ.get("WARMSTORE_TEST_OBJECT_STORE")


def _start(store, data_root, prefix, *replica_flags):
    if not OBJECT_STORE:
        return Server(store, "--data-root", data_root)
    from support.object_store import Objects
    from support.replica import Replica

    return Replica(store, Objects(OBJECT_STORE), prefix, "--data-root", data_root, *replica_flags)


def pytest_runtest_setup(item):
    if OBJECT_STORE and item.get_closest_marker("local_disk"):
        pytest.skip("it is about the files of a local store")


@pytest.fixture
def tmp_path(tmp_path):
    if OUTSIDE:
        tmp_path.chmod(0o755)
    return tmp_path


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    """Keeps the tests away from the user's token and server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.delenv("WARMSTORE_TOKEN", raising=False)
        patch.delenv("WARMSTORE_SERVER", raising=False)
        yield


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by all tests, each of which keeps to its own `name`. It can read each `tmp_path`."""
    data_root = tmp_path_factory.getbasetemp()
    if OUTSIDE:
        data_root.chmod(0o755)
        yield OutsideServer(**json.loads(OUTSIDE))
        return
    with _start(tmp_path_factory.mktemp("store"), data_root, f"shared-{os.getpid()}") as running:
        yield running
        assert running.stop() == 0


@pytest.fixture(scope="session")
def client(server, tmp_path_factory):
    """With a bucket, its calls take turns between two replicas."""
    with contextlib.ExitStack() as stack:
        addresses = [server.address]
        if OBJECT_STORE:
            folders = tmp_path_factory.mktemp("store"), tmp_path_factory.getbasetemp()
            addresses.append(stack.enter_context(_start(*folders, server.prefix)).address)
        yield stack.enter_context(ws.connect(addresses, token=TOKEN))


@pytest.fixture
def own_server(tmp_path):
    with _start(tmp_path / "store", tmp_path, uuid.uuid4().hex, "--objects-grace=1") as running:
        yield running
        for file in running.stored_files():  # Some are large, and pytest keeps old folders.
            file.unlink(missing_ok=True)


@pytest.fixture
def own_client(own_server):
    with own_server.connect() as connected:
        yield connected


@pytest.fixture
def name():
    """A bundle that no other test uses."""
    return f"bundle-{next(_numbers)}"


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def pb(tmp_path_factory):
    """Every message and stub of the protocol, from the stock generator."""
    return stubs.generate(tmp_path_factory.mktemp("stubs"))


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the public sample files are not at {folder}")
    return folder
