import json
import os
import shutil
import subprocess
import sys

import pytest

import warmstore as ws
from support.ports import free_ports
from support.server import READ_TOKEN, ROOT, TOKEN

pytestmark = pytest.mark.timeout(3600)

FILES = ["-f", ROOT / "docker/compose.yaml", "-f", ROOT / "tests/docker/compose.test.yaml"]


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options).strip()


@pytest.fixture
def address():
    return f"127.0.0.1:{free_ports(1)[0]}"


@pytest.fixture
def compose(base_image, address, tmp_path):
    def run(*arguments, **settings):
        settings = {"BASE": base_image, "ADDRESS": address, "TEST_FILES": str(tmp_path)} | settings
        return output_of(
            "docker-compose", *FILES, "--profile=*", *arguments, env=os.environ | settings
        )

    tmp_path.chmod(0o755)
    run("build", "server")
    yield run
    run("down", "--volumes")


def test_the_port_is_only_published_on_loopback():
    for folder in (ROOT, ROOT / "docker"):
        settings = json.loads(output_of("docker-compose", "config", "--format=json", cwd=folder))
        assert [port["host_ip"] for port in settings["services"]["server"]["ports"]] == [
            "127.0.0.1"
        ]


def test_versions_and_tokens_outlive_the_containers(compose, address):
    compose("up", "--wait", "server")
    assert compose("exec", "server", "id", "-u") == "10001"
    token, read_token = (
        compose("exec", "server", "cat", f"/config/warmstore/{name}")
        for name in ("token", "read-token")
    )
    assert "saved line@10" in compose("run", "--rm", "--build", "trainer")
    compose("down")
    compose("up", "--wait", "server")
    assert compose("run", "--rm", "trainer").endswith("saved line@20: y = 3.00 x + 1.00")

    with ws.connect(address, token=token) as client:
        assert len(list(client.iterate(ws.Dataset.text_lines("new_vocab.txt")))) == 8
    with ws.connect(address, token=read_token) as reader:
        assert [version.ref for version in reader.list()] == ["line@10", "line@20"]
        with pytest.raises(ws.PermissionDeniedError):
            reader.delete("line@10")


def test_two_replicas_share_a_bucket_that_outlives_them(compose, address):
    second = f"127.0.0.1:{free_ports(1)[0]}"
    settings = {"SECOND_ADDRESS": second, "WEED": shutil.which("weed")}

    def start():
        compose("up", "--wait", "--build", "replica-2", WARMSTORE_OBJECTS_SECRET=TOKEN, **settings)
        return compose("exec", "replica-1", "cat", "/config/warmstore/token")

    token = start()
    ws.connect(address, token=token).save("run", {"step": 7})
    assert ws.connect(second, token=token).load("run") == {"step": 7}
    compose("down")
    assert ws.connect([address, second], token=start()).load("run") == {"step": 7}


def test_the_wheel_needs_only_python(compose):
    output = compose(
        "run", "--rm", "--build", "--no-deps", "trainer", "python", "/examples/remap.py"
    )
    assert "kept 6 of 8 rows" in output


def test_the_integration_tests_pass_against_the_container(compose, address, tmp_path):
    (root := tmp_path / "tests").mkdir()
    compose("up", "--wait", "server", TOKEN=TOKEN, READ_TOKEN=READ_TOKEN, DATA_ROOT=str(root))
    (container,) = json.loads(output_of("docker", "inspect", compose("ps", "-q", "server")))
    (store,) = (m["Source"] for m in container["Mounts"] if m["Destination"] == "/store")
    outside = {"address": address, "pid": container["State"]["Pid"], "store": store}
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            ROOT / "tests/integration",
            f"--basetemp={root}",
        ],
        env=os.environ | {"WARMSTORE_TEST_SERVER": json.dumps(outside)},
        check=True,
    )


def test_demo_and_test_need_nothing_installed_first(base_image):
    # The compiler's cache saves most of the build, but only in the same locale.
    cache = output_of("ccache", "--get-config=cache_dir")
    place = ["--workdir", ROOT, "--volume", f"{cache}:/ccache", "--env=CCACHE_DIR=/ccache"]
    place += ["--env=LANG", "--env=LC_ALL"]
    script = "tar -x && ./run demo && ./run test"
    with subprocess.Popen(["git", "archive", "HEAD"], cwd=ROOT, stdout=subprocess.PIPE) as files:
        command = [
            "docker",
            "run",
            "--rm",
            "-i",
            "--init",
            "--network=host",
            *place,
            base_image,
            "sh",
            "-c",
            script,
        ]
        assert subprocess.run(command, stdin=files.stdout, check=False).returncode == 0
