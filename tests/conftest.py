import itertools
import json
import os

import numpy as np
import pytest

from support import stubs
from support.server import ROOT, OutsideServer, Server

pytest.register_assert_rewrite("support.arrays")

_numbers = itertools.count()

# Describes a server to use in place of the shared one. It may run as another user.
OUTSIDE = os.environ.get("WARMSTORE_TEST_SERVER")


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
    with Server(tmp_path_factory.mktemp("store"), "--data-root", data_root) as running:
        yield running
        assert running.stop() == 0


@pytest.fixture(scope="session")
def client(server):
    with server.connect() as connected:
        yield connected


@pytest.fixture
def own_server(tmp_path):
    with Server(tmp_path / "store", "--data-root", tmp_path) as running:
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
