"""Runs 64 clients in two halves, and fails on a wrong result, a leak or too much memory."""

import argparse
import collections
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import stubs
from support.server import Server

from .clients import Client, prepare

CLIENTS, MEMORY_LIMIT = 64, 2**29
# gRPC starts and ends a few threads of its own as it sees fit.
SPARE_THREADS = 4


def holdings(server):
    process = Path(f"/proc/{server.process.pid}")
    descriptors, threads = (len(list((process / kind).iterdir())) for kind in ("fd", "task"))
    return {"descriptors": descriptors, "threads": threads, "stored bytes": server.stored_bytes()}


def run_half(server, pb, seconds, first_number):
    end = time.monotonic() + seconds
    with ThreadPoolExecutor(CLIENTS) as pool:
        numbers = range(first_number, first_number + CLIENTS)
        futures = [pool.submit(Client(server, pb, number).run_until, end) for number in numbers]
        probe = [sys.executable, "-m", "soak.probe", server.address, str(seconds)]
        subprocess.run(probe, check=True)
        done = collections.Counter(job for future in futures for job in future.result())
    print(f"{done.total()} jobs: {dict(done)}")
    time.sleep(5)
    print(f"then the server holds {holdings(server)}", flush=True)
    return holdings(server)


parser = argparse.ArgumentParser(prog="./run soak", description=__doc__)
parser.add_argument("seconds", type=float, nargs="?", default=600)
seconds = parser.parse_args().seconds
with tempfile.TemporaryDirectory() as name:
    folder, pb = Path(name), stubs.generate(name)
    flags = ["--data-root", folder, "--memory-limit", MEMORY_LIMIT]
    with Server(folder / "store", *flags) as server, server.connect() as client:
        prepare(client, folder)
        stored = holdings(server)["stored bytes"]
        first, second = (run_half(server, pb, seconds / 2, n) for n in (0, CLIENTS))
        print(f"peak memory: {server.peak_memory() >> 20} MiB of {MEMORY_LIMIT >> 20}")
        assert server.peak_memory() <= MEMORY_LIMIT
        assert first["stored bytes"] == second["stored bytes"] == stored
        assert second["descriptors"] <= first["descriptors"]
        assert second["threads"] <= first["threads"] + SPARE_THREADS
        assert client.verify() == []
        assert server.stop() == 0
