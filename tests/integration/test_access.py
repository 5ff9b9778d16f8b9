"""Tokens and TLS."""

import functools
import os
import stat

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import warmstore as ws
from support.certificates import make_certificate
from support.server import READ_TOKEN, ROOT, TOKEN, Server, run_program
from support.stubs import channel_to

ONE = {"w": np.ones(2, np.float32)}
REFLECTION = [
    f"/grpc.reflection.{v}.ServerReflection/ServerReflectionInfo" for v in ("v1", "v1alpha")
]
ONLY_READING = {"List", "Show", "Read", "Verify", "Diff", "Iterate", "Exchange"}
ONLY_READING |= {"GenerateVocabRemapping", "LoadAndRemapMatrix", "ServerReflectionInfo"}


@pytest.fixture
def methods(pb):
    """Every method in proto/, so that a new one cannot be forgotten."""
    pool = pb.DESCRIPTOR.pool
    files = [pool.FindFileByName(path.name) for path in (ROOT / "proto").glob("*.proto")]
    services = [service for file in files for service in file.services_by_name.values()]
    paths = [f"/{s.full_name}/{method.name}" for s in services for method in s.methods]
    assert len(paths) >= 18
    return paths + REFLECTION


def code_of(server, method, authorization):
    headers = [("authorization", authorization)] if authorization else []
    with channel_to(server) as channel:
        call = channel.stream_stream(method)(iter([b""]), metadata=headers)
        try:
            list(call)
        except grpc.RpcError as error:
            return error.code()
        return grpc.StatusCode.OK


@pytest.mark.parametrize("header", [None, "Bearer guess", "Bearer ", TOKEN, f"Bearer {TOKEN}x"])
def test_every_method_but_health_needs_a_token(server, methods, header):
    codes = {method: code_of(server, method, header) for method in methods}
    assert codes == dict.fromkeys(methods, grpc.StatusCode.UNAUTHENTICATED)


def test_health_needs_none(server):
    with channel_to(server) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == answer.SERVING


def test_every_writing_method_refuses_the_read_only_token(server, methods):
    for method in methods:
        code = code_of(server, method, f"Bearer {READ_TOKEN}")
        assert code not in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.UNIMPLEMENTED)
        is_refused = code == grpc.StatusCode.PERMISSION_DENIED
        assert is_refused == (method.rpartition("/")[2] not in ONLY_READING), method


def test_the_read_only_token_reads(server, client, name):
    ref = client.save(name, ONE)
    with ws.connect(server.address, token=READ_TOKEN) as reader:
        assert reader.load(ref)["w"].tolist() == [1, 1]
        with pytest.raises(ws.PermissionDeniedError, match="Delete needs the full token"):
            reader.delete(ref)


def test_a_pipeline_cannot_read_the_tokens(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "warmstore").mkdir()
    (tmp_path / "warmstore" / "token").write_text(TOKEN)
    (tmp_path / "link").symlink_to("warmstore/token")
    with Server(tmp_path / "store", "--data-root", tmp_path) as server:
        for path in ("warmstore/token", "w*/*", "link", "store/run/address"):
            with pytest.raises(ws.PermissionDeniedError, match="secrets"):
                ws.connect(server.address, token=READ_TOKEN).iterate(ws.Dataset.text_lines(path))


def test_the_two_tokens_must_differ(tmp_path):
    result = run_program("serve", "--store", tmp_path, env={"WARMSTORE_READ_TOKEN": TOKEN})
    assert result.returncode == 1
    assert "the same as the full one" in result.stderr


def test_the_store_is_private_to_its_user(own_server, own_client):
    own_client.save("run", ONE)
    for path in [own_server.store, *own_server.store.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0"])
def test_listening_beyond_loopback_needs_tls_or_a_flag(tmp_path, address):
    result = run_program("serve", "--store", tmp_path / "store", "--listen", address)
    assert result.returncode == 1
    assert "--allow-plaintext" in result.stderr
    assert not (tmp_path / "store").exists()


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Gives the certificate and the key of a party that vouches for itself."""
    return functools.partial(make_certificate, tmp_path_factory.mktemp("certificates"))


def serve_with_tls(folder, pem, *flags):
    cert, key = pem("server")
    return Server(folder / "store", "--tls-cert", cert, "--tls-key", key, *flags)


def test_tls(tmp_path, pem, monkeypatch):
    ca = pem("server")[0]
    with serve_with_tls(tmp_path, pem) as server, server.connect(tls_ca=ca) as client:
        client.import_checkpoint(ROOT / "examples" / "toy.safetensors", "toy")
        assert client.read("toy", "embedding", np.s_[1, 0]) == 1
        assert list(client.iterate(ws.Dataset.range(2))) == [0, 1]
        with pytest.raises(ws.UnavailableError, match="without TLS"):
            server.connect().list()
        with pytest.raises(ws.UnavailableError, match="with a TLS certificate"):
            server.connect(tls_ca=pem("stranger")[0]).list()

        monkeypatch.setenv("WARMSTORE_TLS_CA", os.fspath(ca))
        assert "toy@0" in server.run("ls").stdout
        assert "toy@0" in run_program("ls", "--store", server.store).stdout
        assert server.stop() == 0


def test_client_certificates(tmp_path, pem):
    def connect(party):
        cert, key = pem(party) if party else (None, None)
        return server.connect(tls_ca=pem("server")[0], tls_cert=cert, tls_key=key)

    with serve_with_tls(tmp_path, pem, "--tls-client-ca", pem("trainer")[0]) as server:
        assert connect("trainer").save("run", ONE) == "run@0"
        for party in (None, "stranger"):
            with pytest.raises(ws.UnavailableError):
                connect(party).list()
        assert server.stop() == 0


def test_wrong_tls_files_are_named(tmp_path, pem):
    def complaint(*flags):
        result = run_program("serve", "--store", tmp_path, "--listen", "127.0.0.1:0", *flags)
        assert result.returncode == 1
        return result.stderr

    cert, key = pem("server")
    assert "together" in complaint("--tls-cert", cert)
    assert "needs --tls-cert" in complaint("--tls-client-ca", cert)
    assert "no PEM CERTIFICATE" in complaint("--tls-cert", key, "--tls-key", cert)
    assert "absent.key" in complaint("--tls-cert", cert, "--tls-key", "absent.key")
    assert "that of the certificate" in complaint("--tls-cert", cert, "--tls-key", pem("other")[1])


def test_a_token_file_that_is_a_link_is_secret_too(tmp_path, monkeypatch):
    (tmp_path / "warmstore").mkdir()
    (tmp_path / "dotfile").write_text("secret")
    (tmp_path / "warmstore/token").symlink_to(tmp_path / "dotfile")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with (
        Server(tmp_path / "store", "--data-root", tmp_path) as server,
        pytest.raises(ws.PermissionDeniedError, match="secrets"),
    ):
        list(server.connect().iterate(ws.Dataset.text_lines("dotfile")))
