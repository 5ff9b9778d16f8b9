import multiprocessing
import os
import signal
import stat
import subprocess
import sys
import threading

import numpy as np
import pytest

import warmstore as ws
from support.server import PROGRAM, TOKEN, Server, run_program

ONE = {"w": np.ones(2, np.float32)}


@pytest.mark.parametrize(("how", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_versions_outlive_the_server(own_server, own_client, how, status):
    own_client.save("run", ONE)
    assert own_server.stop(how) == status
    restart = threading.Timer(0.3, own_server.start)
    restart.start()
    assert own_client.load("run")["w"].tolist() == [1, 1]  # The call waits for it.
    restart.join()


def test_a_client_that_has_stopped_reading_cannot_keep_the_server_up(own_server):
    script = f"""if True:
        import os, signal, warmstore as ws
        client = ws.connect({own_server.address!r}, token={TOKEN!r})
        iterator = client.iterate(ws.Dataset.range(10**9).map(lambda n: ws.fill([2**20], n)))
        [next(iterator) for _ in range(50)]
        os.kill(os.getpid(), signal.SIGSTOP)
    """
    with subprocess.Popen([sys.executable, "-c", script]) as trainer:
        try:
            assert os.WIFSTOPPED(os.waitpid(trainer.pid, os.WUNTRACED)[1])
            assert own_server.stop() == 0
        finally:
            trainer.kill()


def test_a_second_server_is_refused(own_server, tmp_path):
    same_store = run_program("serve", "--store", own_server.store, "--listen", "127.0.0.1:0")
    assert same_store.returncode == 1
    assert "another server is using the store" in same_store.stderr
    same_port = run_program("serve", "--store", tmp_path / "other", "--listen", own_server.address)
    assert same_port.returncode == 1
    assert "already in use" in same_port.stderr


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(ws.FailedPreconditionError, match="not a store.*thesis.tex"):
        ws.open(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "FORMAT").write_text("warmstore format 99\n")
    with pytest.raises(ws.FailedPreconditionError, match="format 99"):
        ws.open(tmp_path)


def test_a_unix_socket(tmp_path):
    with (
        Server(tmp_path / "store", listen=f"unix:{tmp_path}/s") as server,
        server.connect() as client,
    ):
        assert client.save("run", ONE) == "run@0"


def test_nobody_gets_in_without_the_token(server):
    with pytest.raises(ws.UnauthenticatedError, match="not this server's"):
        ws.connect(server.address, token="guess").list()
    with pytest.raises(ws.UnauthenticatedError, match="no token"):
        ws.connect(server.address)


def test_one_user_sets_up_no_token(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    command = [PROGRAM, "serve", "--store", tmp_path / "store", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            monkeypatch.setenv("WARMSTORE_SERVER", process.stdout.readline().split()[-1])
            assert ws.connect().list() == []
        finally:
            process.terminate()
    assert stat.S_IMODE((tmp_path / "warmstore" / "token").stat().st_mode) == 0o600


def test_the_default_address_is_loopback():
    assert "127.0.0.1:7070" in run_program("serve", "--help").stdout


def test_an_absent_server_is_named(own_server):
    own_server.stop()
    with pytest.raises(ws.UnavailableError, match=own_server.address):
        own_server.connect().list()


def test_a_timeout_bounds_a_call(own_server):
    own_server.process.send_signal(signal.SIGSTOP)
    with pytest.raises(ws.DeadlineExceededError):
        own_server.connect(timeout=0.2).list()


def test_a_private_server_is_shared_and_ends_with_its_last_user(tmp_path):
    with ws.open(tmp_path / "store") as first:
        with ws.open(tmp_path / "store") as second:
            second.save("run", ONE)
        assert "run@0" in run_program("ls", "--store", tmp_path / "store").stdout
        assert first.latest("run") == "run@0"
    with pytest.raises(ws.FailedPreconditionError, match="closed"):
        first.list()
    with Server(tmp_path / "store") as server, server.connect() as client:
        assert client.latest("run") == "run@0"


def test_a_private_server_ends_when_its_user_is_killed(tmp_path):
    script = f"import os, warmstore as ws; c = ws.open({str(tmp_path)!r}); os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    with ws.open(tmp_path) as client:
        assert client.list() == []
    with Server(tmp_path) as server:
        assert server.stop() == 0


def test_a_child_can_connect_once_its_parent_has_closed_its_clients(server):
    script = f"""if True:
        import os, warmstore as ws
        for _ in range(2):
            with ws.connect({server.address!r}, token={TOKEN!r}) as client:
                client.list()
            if os.fork():
                assert os.wait()[1] == 0
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=100)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_an_error_rather_than_a_hang(client):
    def use_in_child():
        try:
            client.list()
        except ws.FailedPreconditionError:
            os._exit(3)

    client.list()
    child = multiprocessing.get_context("fork").Process(target=use_in_child)
    child.start()
    child.join(30)
    assert child.exitcode == 3
    client.list()
