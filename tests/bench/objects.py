"""A store in a bucket, beside rclone on the same S3 service."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from support.object_store import BUCKET, ObjectStore, settings_for
from support.replica import Replica, connect
from support.s3_proxy import S3Proxy

from .harness import Peer, mebibytes, row, seconds


def rclone(objects, *arguments):
    settings = settings_for(objects.url) | {
        "RCLONE_S3_PROVIDER": "SeaweedFS",
        "RCLONE_S3_ENDPOINT": objects.url,
        "RCLONE_S3_ENV_AUTH": "true",
        "RCLONE_CONFIG": os.devnull,
        "PATH": os.environ["PATH"],
    }
    subprocess.run(["rclone", "--quiet", *arguments], env=settings, check=True)


@row
def bucket(bench):
    table, folder = bench.floats(2**21, 128), bench.folder
    table.tofile(folder / "table")
    (folder / "objects").mkdir()
    remote, loaded = f":s3:{BUCKET}/rclone/table", np.empty_like(table)
    with (
        ObjectStore(folder / "objects") as objects,
        Replica(folder / "replica", objects, "store") as replica,
    ):
        client = replica.connect()

        def start_cold():
            replica.kill_and_wipe()
            replica.start()
            client.list()
            loaded.fill(0)
            (folder / "copy").unlink(missing_ok=True)
            os.sync()

        def check_saved(ref):
            if ref is None:
                assert objects.under("rclone/")[0].size == table.nbytes
            else:
                assert np.array_equal(client.load(ref)["w"], table)

        def check_loaded(state):
            got = state["w"] if state else np.fromfile(folder / "copy", np.float32)
            assert np.array_equal(got.ravel(), table.ravel())

        def upload():
            rclone(objects, "copyto", "--no-check-dest", folder / "table", remote)

        bench.compare(
            "Save 1 GiB to a bucket",
            lambda: client.save("run", {"w": table}),
            [Peer("rclone", upload, 0.7)],
            check_saved,
            start_cold,
        )
        bench.compare(
            "Load 1 GiB from a bucket through a new replica",
            lambda: client.load("run", into={"w": loaded}),
            [Peer("rclone", lambda: rclone(objects, "copyto", remote, folder / "copy"), 0.7)],
            check_loaded,
            start_cold,
        )
        rows = bench.rng.choice(len(table), 1000, replace=False)
        with (
            S3Proxy(objects.url) as proxy,
            Replica(folder / "counted", objects, "store", via=proxy.url) as counted,
        ):
            assert np.array_equal(counted.connect().gather("run", "w", rows), table[rows])
            fetched, bound = proxy.bytes_fetched, table.nbytes / 10
        bench.report_bound("Fetched for 1,000 random rows of it", fetched, bound, mebibytes)


@row
def replica_costs(bench):
    """What docs/sizing.md is worked from."""
    state, ranks = {"w": bench.floats(2**21, 128)}, 256
    (bench.folder / "objects").mkdir()
    with ObjectStore(bench.folder / "objects") as objects:
        for workload, call in [
            ("saved", lambda client: client.save("run", state)),
            ("loaded from the bucket", lambda client: client.load("run")),
        ]:
            with Replica(bench.folder / "replica", objects, "store") as replica:
                call(replica.connect())
                taken = seconds(replica.cpu_seconds())
            bench.note(f"A replica's CPU time for 1 GiB {workload}", taken)

        with (
            S3Proxy(objects.url) as proxy,
            Replica(bench.folder / "first", objects, "store", via=proxy.url) as first,
            Replica(bench.folder / "second", objects, "store", via=proxy.url) as second,
            ThreadPoolExecutor(ranks) as pool,
        ):
            client = connect(first, second)

            def save(rank):
                with client.writer("ranks", 0, rank, ranks, "launch") as writer:
                    writer.put("w", np.array([rank]), [rank], [ranks])

            proxy.requests = []
            list(pool.map(save, range(ranks)))
            each = len(proxy.requests) / ranks
            assert client.load("ranks")["w"].tolist() == list(range(ranks))
        bench.note(f"Requests for each of {ranks} ranks, saving on two replicas", f"{each:.1f}")
