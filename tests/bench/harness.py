"""Times contenders in turn, checks their results, and prints the table."""

import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from support.server import Server

ROWS = {}


def row(function):
    ROWS[function.__name__] = function
    return function


@dataclass
class Peer:
    """`goal` is the ratio to reach: the peer's time over ours."""

    name: str
    run: Callable
    goal: float | None = None


class Bench:
    """A folder, and a server in its own process, reached over loopback TCP."""

    def __init__(self, folder, repeats, seed):
        self.folder, self.repeats = folder, repeats
        self.rng = np.random.default_rng(seed)
        self.server = Server(folder / "store")
        self.client = self.server.connect()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.close()
        self.server.stop()

    def floats(self, *shape):
        return self.rng.random(shape, np.float32)

    def compare(self, workload, ours, peers, check, between=lambda: None):
        """Each contender runs once to warm up, and `check` sees every result.

        `between` runs before each turn, untimed.
        """
        runs = [ours, *(peer.run for peer in peers)]
        times = [[] for _ in runs]
        for _ in range(1 + self.repeats):
            for run, taken in zip(runs, times, strict=True):
                between()
                gc.collect()
                start = time.perf_counter()
                result = run()
                taken.append(time.perf_counter() - start)
                check(result)
                del result
        our_time, *peer_times = (statistics.median(taken[1:]) for taken in times)
        for peer, peer_time in zip(peers, peer_times, strict=True):
            figures = seconds(our_time), peer.name, seconds(peer_time)
            report(workload, *figures, peer_time / our_time, peer.goal)


def seconds(time_taken):
    return f"{time_taken:.3g} s" if time_taken >= 1 else f"{1000 * time_taken:.3g} ms"


def mebibytes(size):
    return f"{size / 2**20:,.0f} MiB"


def report(workload, ours, peer, theirs, ratio, goal):
    verdict = "" if goal is None else f"{goal:g}x" + " (missed)" * (ratio < goal)
    shown = f"{ratio:.3g}" if ratio < 100 else f"{ratio:.0f}"
    print(f"| {workload} | {ours} | {peer} | {theirs} | {shown}x | {verdict} |", flush=True)


def equal_to(expected):
    def check(result):
        assert np.array_equal(result, expected)

    return check
