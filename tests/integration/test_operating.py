"""Settings, metrics, logs, backups and installing."""

import http.client
import json
import re
import shutil
import socket
import subprocess

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import warmstore as ws
from support.ports import free_ports
from support.server import READ_TOKEN, ROOT, TOKEN, Server, run_program
from support.waiting import wait_until

MEBIBYTE = {"w": np.ones(2**18, np.float32)}


def reads_files(server, folder):
    (folder / "lines.txt").write_text("one\n")
    with server.connect() as client:
        return list(client.iterate(ws.Dataset.text_lines("lines.txt"))) == [b"one"]


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_configuration_file(tmp_path, start, end):
    (root := tmp_path / "a # b").mkdir()
    lines = ["[serve] # x", f'data-root = "{root}"', 'listen = "overridden by the flag"']
    lines += ["max-calls = 1_000", "iterator-idle = 9.5", "allow-plaintext = false", "", ""]
    (tmp_path / "warmstore.toml").write_bytes((start + end.join(lines)).encode())
    with Server(tmp_path / "store", "--config", tmp_path / "warmstore.toml") as server:
        assert reads_files(server, root)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[serve]\ndata-rot = '.'", "data-rot"),
        ("[serve]\niterator-idle = -1", "iterator-idle"),
        ("[serve]\nallow-plaintext = ''", "allow-plaintext"),
        ("[serve]\nallow-plaintext =", "line 2"),
    ],
)
def test_a_mistake_in_it_is_named(tmp_path, text, named):
    (tmp_path / "warmstore.toml").write_text(text)
    result = run_program(
        "serve", "--store", tmp_path, "--config", tmp_path / "warmstore.toml", timeout=30
    )
    assert result.returncode == 2
    assert named in result.stderr


def test_environment_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("WARMSTORE_DATA_ROOT", str(tmp_path))
    with Server(tmp_path / "store") as server:
        assert reads_files(server, tmp_path)


def test_health(own_server):
    assert own_server.run("health").stdout == "serving\n"
    assert run_program("health", "--store", own_server.store).returncode == 0
    own_server.stop()
    assert own_server.run("health").returncode == 1
    assert "no server has" in run_program("health", "--store", own_server.store).stderr


def scrape(log):
    connection = http.client.HTTPConnection(re.search(r"http://(.*)/metrics", log.read_text())[1])
    connection.request("GET", "/metrics")
    families = text_string_to_metric_families(connection.getresponse().read().decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics(tmp_path):
    log, flags = tmp_path / "log", ["--metrics-listen", "127.0.0.1:0"]
    with log.open("w") as file, Server(tmp_path / "store", *flags, stderr=file) as server:
        client = server.connect()
        client.load(client.save("run", MEBIBYTE))
        with pytest.raises(ws.NotFoundError):
            client.load("absent")
        iterator = client.iterate(ws.Dataset.range(10**9))
        next(iterator)
        figures = scrape(log)
        assert figures["warmstore_calls_total", "Save", "OK"] == 1
        assert figures["warmstore_calls_total", "Show", "NOT_FOUND"] == 1
        assert figures["warmstore_call_seconds_bucket", "Show", "+Inf"] == 2
        assert figures["warmstore_running_calls", "Iterate"] == 1
        assert figures["warmstore_working_seconds_total", "Iterate"] > 0
        for key in [
            ("warmstore_received_bytes_total", "Save"),
            ("warmstore_sent_bytes_total", "Read"),
            ("warmstore_store_bytes",),
        ]:
            assert 2**20 < figures[key] < 2**21
        assert 2**20 < figures["process_resident_memory_bytes",] <= server.peak_memory()
        iterator.close()
        wait_until(lambda: scrape(log)["warmstore_running_calls", "Iterate"] == 0)
        assert server.stop() == 0


def test_a_name_cannot_forge_a_log_entry_and_no_token_is_logged(tmp_path):
    log, name = tmp_path / "log", 'w"}\n{"level":"forged'
    with (
        log.open("w") as file,
        Server(tmp_path / "store", "--log-format", "json", stderr=file) as server,
    ):
        client = server.connect()
        client.save("run", {name: MEBIBYTE["w"]})
        (data_file,) = server.store.glob("data/*")
        with data_file.open("r+b") as data:
            data.seek(2**19)
            data.write(b"damage")
        with pytest.raises(ws.DataLossError):
            client.load("run")
        with pytest.raises(ws.UnauthenticatedError):
            ws.connect(server.address, token="a-wrong-token").list()
        server.stop()
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    assert [entry["level"] for entry in entries] == ["info", "error", "info"]
    assert "forged" in entries[1]["message"]
    assert not any(token in log.read_text() for token in (TOKEN, READ_TOKEN, "a-wrong-token"))


@pytest.mark.local_disk
def test_a_backup_of_a_running_store(own_server, own_client, tmp_path):
    own_client.save("run", MEBIBYTE)
    own_client.pin("run@0")
    backup = tmp_path / "backup"
    backup.mkdir(0o700)
    shutil.copy(own_server.store / "FORMAT", backup)
    for folder in ("policies", "manifests", "data"):
        shutil.copytree(own_server.store / folder, backup / folder)
        own_client.save("run", {"step": np.ones(1)}, base="run")
    with ws.open(backup) as restored:
        assert restored.verify() == []
        assert [version.ref for version in restored.list()] == ["run@0", "run@1"]
        assert restored.load("run")["w"].sum() == 2**18
        assert restored.retention("run").pinned_steps == [0]


def test_a_project_finds_the_installed_client(tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(trainer C CXX)
        find_package(warmstore 0.1 REQUIRED)
        add_executable(trainer "{ROOT}/examples/iterate.cc")
        target_link_libraries(trainer PRIVATE warmstore::client)
    """)
    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "prefix")
    run("cmake", "-S.", "-Bout", "-GNinja", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    run("cmake", "--build", "out")
    assert run(tmp_path / "prefix/bin/warmstore", "--version").startswith("warmstore 0.1")
    with Server(tmp_path / "store") as server:
        settings = [f"WARMSTORE_SERVER={server.address}", f"WARMSTORE_TOKEN={TOKEN}"]
        assert run("env", *settings, "out/trainer").startswith("[10, 20]")


def test_a_servers_variables_do_not_reach_client_commands(server, tmp_path):
    settings = {"WARMSTORE_SERVER": server.address, "WARMSTORE_MEMORY_LIMIT": "much"}
    assert run_program("ls", env=settings).returncode == 0
    settings = {"WARMSTORE_OBJECTS": "not a bucket"}
    assert run_program("ls", "--store", tmp_path, env=settings).returncode == 0


def test_a_bad_scraper_holds_up_nothing(tmp_path):
    address = "127.0.0.1", free_ports(1)[0]
    with Server(tmp_path, f"--metrics-listen=127.0.0.1:{address[1]}") as server:
        with socket.create_connection(address) as endless, pytest.raises(ConnectionError):
            endless.sendall(b"GET /" + b"x" * (64 << 20))
        with socket.create_connection(address) as idle, socket.create_connection(address) as good:
            idle.sendall(b"GET /")
            good.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            assert b" 200 " in good.recv(100)
            assert server.stop() == 0
