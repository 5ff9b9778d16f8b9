import itertools

import pytest

from support.server import Server

_launches = itertools.count()


@pytest.fixture(scope="session")
def eager_server(tmp_path_factory):
    """Takes a snapshot before every step, so that even a small restore reads an archive."""
    flags = "--data-root", tmp_path_factory.getbasetemp(), "--snapshot-spacing", 0
    with Server(tmp_path_factory.mktemp("store"), *flags) as running:
        yield running
        assert running.stop() == 0


@pytest.fixture(scope="session")
def eager(eager_server):
    with eager_server.connect(timeout=60) as connected:
        yield connected


@pytest.fixture(params=["eager", "client"])
def either(request):
    """A client of the server that always takes snapshots, and one of a server with defaults."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def launch():
    """Makes the iterators of all the ranks of a new group."""

    def make(client, dataset, world_size, *state, **options):
        options |= {"group": f"launch-{next(_launches)}", "world_size": world_size}
        return [client.iterate(dataset, *state, rank=r, **options) for r in range(world_size)]

    return make
