"""A Docker engine of the tests' own, which needs root but no registry and no firewall rules."""

import shutil
import subprocess

import pytest

from support.server import ROOT
from support.waiting import wait_until

FOLDER = ROOT / "build" / "docker"


def succeeds(*command):
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture(scope="session", autouse=True)
def engine(tmp_path_factory):
    sockets = tmp_path_factory.mktemp("engine")
    FOLDER.mkdir(parents=True, exist_ok=True)
    command = [
        "dockerd",
        f"--host=unix://{sockets}/socket",
        f"--data-root={FOLDER}/root",
        f"--exec-root={sockets}",
        f"--pidfile={sockets}/pid",
        *["--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none"],
    ]
    with (
        (FOLDER / "engine.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as daemon,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            patch.setenv("DOCKER_HOST", f"unix://{sockets}/socket")
            patch.setenv("DOCKER_BUILDKIT", "0")
            wait_until(lambda: succeeds("docker", "info"))
            yield
        finally:
            daemon.terminate()
            daemon.wait()
            succeeds("umount", sockets / "netns" / "default")


@pytest.fixture(scope="session")
def base_image(engine):
    """A minimal Debian 12, which reaches packages as this machine does."""
    name, tree = "debian-12-minimal", FOLDER / "base"
    if succeeds("docker", "image", "inspect", name):
        return name
    shutil.rmtree(tree, ignore_errors=True)
    subprocess.run(["debootstrap", "--variant=minbase", "bookworm", tree], check=True)
    shutil.rmtree(tree / "var/cache/apt/archives")
    shutil.copytree("/etc/apt/apt.conf.d", tree / "etc/apt/apt.conf.d", dirs_exist_ok=True)
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", tree / "etc/host-ca.crt")
    (tree / "etc/pip.conf").write_text("[global]\ncert = /etc/host-ca.crt\n")
    with subprocess.Popen(["tar", "-cC", tree, "."], stdout=subprocess.PIPE) as tar:
        subprocess.run(["docker", "import", "-", name], stdin=tar.stdout, check=True)
    shutil.rmtree(tree)
    return name
