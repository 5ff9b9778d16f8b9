import contextlib
import os
import shutil
import uuid

import pytest

from support.object_store import ObjectStore
from support.replica import Replica
from support.s3_proxy import S3Proxy

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
os.environ.setdefault("JAX_PLATFORMS", "cpu")


@pytest.fixture(scope="session")
def hub():
    """Downloads a public model by name, and gives its folder."""
    from support.models import download

    return download


@pytest.fixture(scope="session")
def objects(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed")
    with ObjectStore(tmp_path_factory.mktemp("objects")) as running:
        yield running


@pytest.fixture
def prefix():
    return f"a b+é/{uuid.uuid4().hex}"


@pytest.fixture
def replica(objects, prefix, tmp_path):
    """Starts one more replica of this test's store."""
    with contextlib.ExitStack() as stack:

        def start(*flags, **options):
            folder = tmp_path / uuid.uuid4().hex
            return stack.enter_context(Replica(folder, objects, prefix, *flags, **options))

        yield start
    for stored in objects.under(f"{prefix}/data/"):
        stored.unlink()


@pytest.fixture
def proxy(objects):
    with S3Proxy(objects.url) as running:
        yield running
