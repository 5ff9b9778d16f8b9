"""C++ and the command line, beside the same work from Python."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import safetensors.numpy

import warmstore as ws
from support.server import PROGRAM, ROOT

from ..harness import Peer, equal_to, row
from ..remapping import write_vocabularies
from ..saving import sync

# Noise alone makes equals differ by this much.
AS_FAST = 0.9


def settings_for(bench):
    return os.environ | bench.server.client_settings()


@contextlib.contextmanager
def cpp_client(bench):
    """Gives what has cpp_client.cc do a job, and returns a function that fetches the result."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    program = ROOT / "build" / "tests" / "bench_client"
    with subprocess.Popen([program], cwd=bench.folder, env=settings_for(bench), **pipes) as process:

        def ask(job):
            print(job, file=process.stdin)
            assert process.stdout.readline() == "done\n"
            return fetch

        def fetch(dtype):
            ask("write")
            return np.fromfile(bench.folder / "result", dtype)

        yield ask


@row
def sweep_cpp(bench):
    client, width = bench.client, bench.draw(16, 1024)
    table = bench.floats(bench.draw(2**24, 2**26) // width, width)
    label, loaded = f"{len(table):,} x {width}", np.empty_like(table)
    order, size = bench.rng.permutation(len(table)), bench.draw(10**5, 2 * 10**6)
    order.tofile(bench.folder / "rows")
    new, old, remapping = write_vocabularies(bench, size)
    client.save("table", {"w": table})
    batches = ws.Dataset.range(10**6).shuffle(1000, seed=1).batch(100)

    def iterate():
        return np.concatenate(list(client.iterate(batches)))

    def save():
        client.save("copy", {"w": table})
        return lambda _: client.read("copy", "w")

    def wipe():
        loaded.fill(0)
        bench.forget("copy")

    jobs = {
        "load": (f"load {label}", lambda: client.load("table", into={"w": loaded})["w"], table),
        "save": ("save it", save, table),
        "remap": (
            "remap it",
            lambda: client.load_and_remap_matrix("table", "w", order),
            table[order],
        ),
        "match": (
            f"match {size:,} tokens",
            lambda: client.generate_vocab_remapping(new, old)[0],
            remapping,
        ),
        "iterate": ("shuffle and batch 1,000,000 numbers", iterate, iterate()),
    }
    with cpp_client(bench) as ask:
        for job, (workload, python, expected) in jobs.items():

            def check(result, expected=expected):
                array = result(expected.dtype) if callable(result) else result
                assert np.array_equal(array.ravel(), expected.ravel())

            peers = [Peer("Python", python, AS_FAST)]
            bench.compare(f"C++: {workload}", lambda job=job: ask(job), peers, check, wipe)


@row
def sweep_command_line(bench):
    client, count = bench.client, bench.draw(10, 2000)
    state = {f"w{i}": bench.floats(2**26 // count) for i in range(count)}
    file, out = bench.folder / "in.safetensors", bench.folder / "out.safetensors"
    safetensors.numpy.save_file(state, file)

    def run(*command):
        return subprocess.check_output(command, env=settings_for(bench))

    def check(loaded):
        assert all(np.array_equal(loaded[name], array) for name, array in state.items())

    bench.compare(
        f"Command line: import 256 MiB in {count:,} tensors",
        lambda: run(PROGRAM, "import", file, "run"),
        [Peer("Python", lambda: client.save("run", safetensors.numpy.load_file(file)), AS_FAST)],
        lambda _: check(client.load("run")),
        lambda: bench.forget("run"),
    )
    bench.compare(
        "Command line: export them",
        lambda: run(PROGRAM, "export", "run", out),
        [
            Peer(
                "Python",
                lambda: safetensors.numpy.save_file(client.load("run"), out) or sync(out),
                AS_FAST,
            )
        ],
        lambda _: check(safetensors.numpy.load_file(out)),
        lambda: bench.forget("none", out),
    )

    new, old, remapping = write_vocabularies(bench, size := bench.draw(10**5, 2 * 10**6))
    bench.compare(
        f"Command line: match {size:,} tokens, and print the ids",
        lambda: run(PROGRAM, "remap-vocab", "--new", new, "--old", old),
        [
            Peer(
                "Python",
                lambda: "\n".join(map(str, client.generate_vocab_remapping(new, old)[0].tolist())),
                AS_FAST,
            )
        ],
        lambda text: equal_to(remapping)(np.array(text.split(), np.int64)),
    )

    store, script = (
        bench.folder / "private",
        "import sys, warmstore; print(warmstore.open(sys.argv[1]).latest('run'))",
    )
    with ws.open(store) as private:
        private.save("run", {"w": np.ones(3)})

    def check_listing(text):
        assert b"run@0" in text

    bench.compare(
        "Command line: start a private server, list it and end",
        lambda: run(PROGRAM, "ls", "--store", store),
        [Peer("Python", lambda: run(sys.executable, "-c", script, store), AS_FAST)],
        check_listing,
    )
