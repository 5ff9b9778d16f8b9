"""The package lives beside other libraries, installs with pip, and answers grpcurl."""

import base64
import json
import os
import shutil
import subprocess
import sys

import pytest

from support.server import ROOT, TOKEN

USE = """
import numpy as np, warmstore as ws
with ws.open("store") as client:
    assert client.load(client.save("run", {"w": np.arange(3)}))["w"].tolist() == [0, 1, 2]
"""
LIBRARIES = {
    "tensorflow": "import tensorflow as tf; assert sum(tf.data.Dataset.range(3)) == 3",
    "torch": "import torch; assert torch.ones(2).sum() == 2",
    "jax": "import jax.numpy as jnp; assert jnp.ones(2).sum() == 2",
    "pyarrow": "import pyarrow, pyarrow.flight; assert pyarrow.array([1, 2]).sum().as_py() == 3",
    "grpc": "import grpc; grpc.insecure_channel('unix:unused').close()",
}
LIBRARIES["all"] = "\n".join(LIBRARIES[name] for name in ("torch", "grpc", "pyarrow", "tensorflow"))


@pytest.mark.parametrize("first", ["warmstore", "library"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_any_import_order(tmp_path, library, first):
    steps = [USE] * (first == "warmstore") + [LIBRARIES[library], USE, LIBRARIES[library]]
    subprocess.run([sys.executable, "-c", "\n".join(steps)], cwd=tmp_path, check=True)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("source", [ROOT, f"git+file://{ROOT}"], ids=["folder", "git"])
def test_pip_builds_a_package_with_the_program_inside(tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    tools = tmp_path / "venv" / "bin"
    # The same compiler, and a build folder beside ./run's, let ccache reuse its objects.
    command = [tools / "pip", "install", "-q", "--config-settings=build-dir=build-wheel", source]
    subprocess.run(command, env={"CXX": "c++"} | dict(os.environ), check=True)
    shutil.rmtree(ROOT / "build-wheel", ignore_errors=True)
    output = subprocess.check_output([tools / "python", ROOT / "examples" / "remap.py"])
    assert output.startswith(b"kept 6 of 8 rows")
    assert subprocess.check_output([tools / "warmstore", "--version"]).startswith(b"warmstore 0.")


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl_finds_and_calls_the_services(server):
    def grpcurl(*flags, method):
        command = [
            "grpcurl",
            "-plaintext",
            "-H",
            f"authorization: Bearer {TOKEN}",
            *flags,
            server.address,
            method,
        ]
        return subprocess.check_output(command, text=True)

    assert {"warmstore.v1.BundleService", "warmstore.v1.RemapService"} <= {
        *grpcurl(method="list").split()
    }
    a, b = (base64.b64encode(token).decode() for token in (b"a", b"b"))
    request = json.dumps({"new_vocab": {"tokens": [b]}, "old_vocab": {"tokens": [a, b]}})
    response = grpcurl("-d", request, method="warmstore.v1.RemapService/GenerateVocabRemapping")
    assert json.loads(response)["remapping"] == ["1"]
