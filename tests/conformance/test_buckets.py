"""One replica, and all that an S3 service may do to it."""

import collections
import signal
import time

import numpy as np
import pytest

import warmstore as ws
from support.arrays import assert_same, assert_same_tensors, flip_bit, random_array
from support.object_store import BUCKET, settings_for
from support.s3_proxy import error
from support.server import Server, run_program

ONE = {"w": np.ones(3)}


@pytest.fixture
def refusal(objects, prefix, tmp_path):
    """What a server says that will not start."""

    def start(url=f"s3://{BUCKET}/{prefix}", store=tmp_path / "refused", **settings):
        flags = "--store", store, "--listen=127.0.0.1:0", "--objects", url
        ended = run_program("serve", *flags, env=settings_for(objects.url) | settings, timeout=60)
        assert ended.returncode == 1
        return ended.stderr

    return start


def test_bad_settings_are_named(refusal):
    assert "SignatureDoesNotMatch" in refusal(AWS_SECRET_ACCESS_KEY="wrong")
    assert "AWS_ACCESS_KEY_ID" in refusal(AWS_ACCESS_KEY_ID="")
    assert "NoSuchBucket" in refusal("s3://absent/prefix")
    assert "is not like s3://BUCKET/PREFIX" in refusal("tests/prefix")


def test_a_service_that_ignores_conditional_puts_is_refused(refusal, proxy):
    def pretend(request, forward):
        status, headers, body = forward()
        return (200, [], b"") if status == 412 else (status, headers, body)

    proxy.handle = pretend
    assert "ignores conditional puts" in refusal(AWS_ENDPOINT_URL_S3=proxy.url)


def test_a_session_token_is_sent_and_signed(refusal, proxy):
    seen = []
    proxy.handle = lambda request, _: seen.append(request.headers) or error(403, "ExpiredToken")
    settings = {"AWS_SESSION_TOKEN": "for-now", "AWS_REGION": "eu-north-1"}
    assert "ExpiredToken" in refusal(AWS_ENDPOINT_URL_S3=proxy.url, **settings)
    assert seen[0]["x-amz-security-token"] == "for-now"
    assert "/eu-north-1/s3/" in seen[0]["Authorization"]
    assert "x-amz-security-token" in seen[0]["Authorization"]


def test_nothing_else_is_taken_for_a_store(refusal, replica, objects, prefix, tmp_path):
    objects.put(f"other/{prefix}/data/{'0' * 32}", b"somebody's")
    assert "is not a store" in refusal(f"s3://{BUCKET}/other/{prefix}")
    with ws.open(tmp_path / "local") as local:
        local.save("run", ONE)
    assert "holds versions of its own" in refusal(store=tmp_path / "local")
    server = replica()
    server.stop()
    assert "serve it with --objects" in run_program("ls", "--store", server.store).stderr


def test_a_gap_or_damage_in_the_log_is_refused(refusal, replica, objects, prefix):
    server = replica()
    for _ in range(3):
        server.connect().save("run", ONE)
    entry = objects.under(f"{prefix}/log/")[2]
    flip_bit(entry, 30)
    assert "fails its checksum" in refusal()
    entry.unlink()
    assert "later entries are there" in refusal()


def test_throttling_conflicts_and_lost_replies_change_nothing(replica, proxy, rng):
    tries = collections.Counter()

    def misbehave(request, forward):
        call = request.command, request.path, request.headers["Range"]
        tries[call] += 1
        if tries[call] % 4 == 1:
            return error(503, "SlowDown")
        if tries[call] % 4 == 2 and request.headers["If-None-Match"]:
            return error(409, "ConditionalRequestConflict")
        if tries[call] % 4 == 2 and request.command == "POST":
            return error(200, "InternalError")
        answer = forward()
        return None if tries[call] % 4 == 3 else answer

    proxy.handle = misbehave
    client, state = replica(via=proxy.url).connect(), {"w": random_array(rng, (5_000_000,))}
    assert [client.save("run", state) for _ in range(2)] == ["run@0", "run@1"]
    client.delete("run@0")
    assert_same_tensors(client.load("run"), state)
    assert [version.ref for version in replica().connect().list()] == ["run@1"]


def test_a_save_waits_for_a_service_that_is_away(replica, proxy):
    client, back_at = replica(via=proxy.url).connect(), time.monotonic() + 3
    proxy.handle = lambda _, forward: forward() if time.monotonic() > back_at else None
    assert client.save("run", ONE) == "run@0"
    assert time.monotonic() > back_at


def test_a_replica_stops_while_the_service_does_not_answer(replica, objects):
    server = replica("--objects-grace=1")
    objects.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(ws.DeadlineExceededError):
            server.connect(timeout=2).list()
        assert server.stop() == 0
    finally:
        objects.process.send_signal(signal.SIGCONT)


def test_a_new_replica_starts_from_the_checkpoint_and_listings_are_paged(
    replica, objects, prefix, proxy
):
    first = replica()
    client = first.connect()
    for step in range(1030):
        client.save("run", {"w": np.array(step)})
    client.pin("run@3")
    time.sleep(2)
    first.kill_and_wipe()
    second = replica("--objects-grace=1", via=proxy.url)
    assert len(proxy.requests) < 60
    client = second.connect()
    assert (len(client.list()), client.load("run@77")["w"]) == (1030, 77)
    assert client.retention("run").pinned_steps == [3]

    objects.put(f"{prefix}/data/{'f' * 32}", b"a stray on the last page")
    objects.put(f"{prefix}/data/notes", b"somebody's")
    second.assert_collected(most_files=2 * 1030 + 1)
    assert objects.under(f"{prefix}/data/notes")
    flip_bit(objects.under(f"{prefix}/checkpoint")[0], 100)
    assert len(replica().connect().list()) == 1030


def test_reads_fetch_little_more_than_they_need_and_then_use_the_cache(replica, proxy, rng):
    table, small = random_array(rng, (1 << 18, 128)), random_array(rng, (4000, 1024))
    writer = replica().connect()
    writer.save("table", {"w": table})
    writer.save("small", {f"w{n}": row for n, row in enumerate(small)})
    client = replica(via=proxy.url).connect()

    def cost_of(read, expected):
        proxy.requests, proxy.bytes_fetched = [], 0
        assert_same(read(), expected)
        return sum("/data/" in path for _, path in proxy.requests), proxy.bytes_fetched

    rows = rng.choice(len(table), 125)
    assert cost_of(lambda: client.gather("table", "w", rows), table[rows])[1] < table.nbytes / 20
    assert cost_of(lambda: client.gather("table", "w", rows), table[rows])[0] == 0
    part = np.s_[100_000:120_000]
    assert cost_of(lambda: client.read("table", "w", part), table[part])[1] < 1.05 * 20_000 * 512
    requests, fetched = cost_of(lambda: np.stack(list(client.load("small").values())), small)
    assert (requests < 60, fetched < 1.1 * small.nbytes) == (True, True)


def test_the_cache_is_bounded_and_its_damage_is_mended(replica, rng):
    server, table = replica("--objects-cache=16MiB"), random_array(rng, (50_000, 256))
    client = server.connect()
    client.save("run", {"w": table})
    assert_same(client.load("run")["w"], table)
    slabs = [file for file in server.open_files() if "/scratch/" in str(file.readlink())]
    assert 8 << 20 < sum(slab.stat().st_size for slab in slabs) <= 16 << 20
    for slab in slabs:
        flip_bit(slab, 0)
    assert_same(client.read("run", "w", np.s_[-10_000:]), table[-10_000:])


def test_a_version_whose_manifest_is_damaged_keeps_its_data(replica, objects, prefix):
    writer = replica().connect()
    writer.save("run", ONE)
    sound = objects.under(f"{prefix}/manifests/")
    writer.save("run", {"w": np.zeros(3)})
    flip_bit(next(o for o in objects.under(f"{prefix}/manifests/") if o not in sound), 40)
    server = replica("--objects-grace=1")
    client = server.connect()
    assert list(client.repair()) == ["run@1"]
    assert (client.latest("run"), client.verify()) == ("run@0", [])
    client.delete("run@0")
    server.assert_collected(most_files=2)
    time.sleep(3)
    assert len(server.stored_files()) == 2


def test_a_local_store_goes_to_a_bucket_and_back(replica, tmp_path, rng):
    server, state = replica(), {"w": random_array(rng, (100_000, 32))}
    with ws.open(tmp_path / "before") as local:
        local.save("run", state, 3)
    to_bucket = "--store", tmp_path / "before", "--to-server", server.address
    assert run_program("copy", "--all", *to_bucket).returncode == 0
    assert server.run("copy", "run", "--to-store", tmp_path / "after").returncode == 0
    with ws.open(tmp_path / "after") as local:
        assert_same_tensors(local.load("run@3"), state)


def test_pipelines_read_only_under_the_data_root(objects, prefix, tmp_path):
    for key in ("root/a/1.txt", "root/a/2.txt", "root/a/b/3.txt", "root/a/.4.txt", "root2/5.txt"):
        objects.put(f"{prefix}/{key}", f"{key}\r\n".encode())
    root = f"s3://{BUCKET}/{prefix}/root"
    with Server(tmp_path, "--data-root", root, env=settings_for(objects.url)) as server:
        client = server.connect()

        def lines(path):
            return [bytes(line) for line in client.iterate(ws.Dataset.text_lines(path))]

        assert lines("a/*.txt") == [b"root/a/1.txt", b"root/a/2.txt"]
        assert lines(f"{root}/a/b/../1.txt") == [b"root/a/1.txt"]
        for path in ("../root2/5.txt", "a/../../root2/*", f"{root}2/5.txt", "/etc/hostname"):
            with pytest.raises(ws.PermissionDeniedError, match="outside"):
                lines(path)
        with pytest.raises(ws.NotFoundError):
            lines("b/*")

        iterator = client.iterate(ws.Dataset.text_lines("a/1.txt"))
        objects.put(f"{prefix}/root/a/1.txt", b"changed")
        assert lines("a/1.txt") == [b"changed"]
        with pytest.raises(ws.FailedPreconditionError, match="changed"):
            client.iterate(ws.Dataset.text_lines("a/1.txt"), iterator.state())
