"""Times contenders in turn, checks their results, and collects the figures."""

import contextlib
import gc
import os
import re
import shutil
import statistics
import subprocess
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from support.server import Server

ROWS = {}
BOUND = "The bound"


def row(function):
    ROWS[function.__name__] = function
    return function


@dataclass
class Peer:
    """`goal` is the ratio to reach: the peer's time over ours."""

    name: str
    run: Callable
    goal: float | None = None


class Figure(NamedTuple):
    """The cells of a line of a table."""

    workload: str
    ours: str
    peer: str = ""
    theirs: str = ""
    ratio: str = ""
    goal: str = ""


class Bench:
    """A folder, and a server in its own process, reached over loopback TCP."""

    def __init__(self, folder, repeats, seed):
        self.folder, self.repeats = folder, repeats
        self.rng = np.random.default_rng(seed)
        self.figures = []
        self._running = contextlib.ExitStack()
        self.serve()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._running.close()

    def serve(self, *flags, listen="127.0.0.1:0", **client_options):
        """In place of the last server."""
        self._running.close()
        self.server = Server(
            self.folder / "store", "--data-root", self.folder, *flags, listen=listen
        )
        self._running.callback(self.server.stop)
        self.client = self._running.enter_context(self.server.connect(**client_options))

    def serve_on_unix_socket(self):
        self.serve(listen=f"unix:{self.folder}/socket")

    def floats(self, *shape):
        return self.rng.random(shape, np.float32)

    def draw(self, least, most):
        """Any order of magnitude between them is as likely."""
        return round(least * (most / least) ** self.rng.random())

    def forget(self, bundle, *paths):
        """Removes the last turn's results, so that no turn pays for that or passes on them."""
        for version in self.client.list(bundle):
            self.client.delete(version.ref)
        for path in paths:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        os.sync()

    def empty_cache(self):
        os.sync()
        for file in filter(Path.is_file, self.folder.rglob("*")):
            with contextlib.suppress(FileNotFoundError), file.open("rb") as opened:
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def compare(self, workload, ours, peers, check, between=lambda: None):
        """Each contender runs once to warm up, and `check` sees every result.

        `between` runs before each turn, untimed.
        """
        runs = [ours, *(peer.run for peer in peers)]
        times, quickest = [[] for _ in runs], 0
        for _ in range(1 + self.repeats):
            for run, taken in zip(runs, times, strict=True):
                between()
                gc.collect()
                warm_free_memory(quickest)
                start = time.perf_counter()
                result = run()
                taken.append(time.perf_counter() - start)
                check(result)
                del result
            quickest = min(map(min, times))
        our_time, *peer_times = (statistics.median(taken[1:]) for taken in times)
        for peer, peer_time in zip(peers, peer_times, strict=True):
            self.report(workload, our_time, peer.name, peer_time, peer.goal)

    def report(self, workload, ours, peer, theirs, goal=None, unit=None):
        """Less is better. `unit` writes each figure, by default as a time."""
        ratio, unit = theirs / ours, unit or seconds
        verdict = "" if goal is None else f"{goal:.2g}x" + " **missed**" * (ratio < goal)
        shown = f"{ratio:.3g}x" if ratio < 100 else f"{ratio:.0f}x"
        self.note(workload, unit(ours), peer, unit(theirs), shown, verdict)

    def report_bound(self, workload, ours, bound, unit=None):
        self.report(workload, ours, BOUND, bound, 1, unit)

    def note(self, *cells):
        self.figures.append(Figure(*cells))
        print(" | ".join(cells), flush=True)


def warm_free_memory(duration):
    """Touches and frees more memory than a run of that many seconds can fill, up to 2 GiB.

    A VM may give its host whatever has been free for two seconds, and touching that again is up to
    fifty times as slow. The cost would fall on whoever follows the slowest contender.
    """
    np.empty(int(min(30 * duration, 2) * 2**30), np.uint8)[::4096] = 1


def seconds(time_taken):
    return f"{time_taken:.3g} s" if time_taken >= 0.9995 else f"{1000 * time_taken:.3g} ms"


def mebibytes(size):
    return f"{size / 2**20:,.0f} MiB"


def run_for_peak(*command, env=None):
    """The sum of the peak resident sizes of a command and of any private server that it starts."""
    mark = uuid.uuid4().hex
    peaks, ours = {}, {}
    settings = os.environ | (env or {}) | {"BENCH_MARK": mark}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=settings, **quiet) as process:
        while process.poll() is None:
            for folder in Path("/proc").glob("[0-9]*"):
                with contextlib.suppress(OSError, TypeError):  # It may end at any moment.
                    if int(folder.name) >= process.pid and not ours.get(folder):
                        ours[folder] = mark.encode() in (folder / "environ").read_bytes()
                    if ours.get(folder):
                        status = (folder / "status").read_text()
                        peaks[folder] = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
            time.sleep(0.01)
    assert process.returncode == 0
    return sum(peaks.values())


def equal_to(expected):
    def check(result):
        assert np.array_equal(result, expected)

    return check
