"""examples/train.py, as it is run and as it is killed."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time

from support.elements import plain
from support.server import ROOT

COMMAND = sys.executable, ROOT / "examples" / "train.py"


@contextlib.contextmanager
def running(*arguments, server=None):
    """Leaving the block kills all that is left of the job."""
    settings = server.client_settings() if server else {}
    with subprocess.Popen(
        [*COMMAND, *arguments],
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            yield job
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def test_it_resumes_on_more_ranks_and_warm_starts():
    with running() as job:
        lines = job.communicate()[0].splitlines()
    assert job.returncode == 0
    assert lines[3:6] == [
        "2 ranks saved run@20 at 236 examples",
        "killed at step 23",
        "3 ranks saved run@25 at 296 examples",
    ]
    assert lines[-2:] == [
        "3 ranks saved run@51 at 600 examples",
        "warm-started on 42 words; the old ones kept their rows: True",
    ]


def test_kills_at_random_moments_change_no_bit_of_the_weights(own_server, own_client):
    def finish(run):
        with running(run, "2", server=own_server) as job:
            job.communicate()
        assert job.returncode == 0
        assert own_client.latest(run) == f"{run}@51"
        return own_client.load(run)

    def await_moment(job):
        """Anywhere in about the time from one save to the next."""
        assert job.stdout.readline()
        start = time.monotonic()
        job.stdout.readline()
        time.sleep(draw.random() * min(time.monotonic() - start, 0.1))

    draw = random.Random(6)
    for victims in (["trainer"], ["server", "trainer"], ["server"]):
        with running("disturbed", "2", server=own_server) as job:
            await_moment(job)
            if "server" in victims:
                own_server.stop(signal.SIGKILL)
                own_server.start()
            if "trainer" not in victims:
                job.communicate()  # It goes on, unless a save was cut off.
        assert own_client.latest("disturbed")
    disturbed = own_client.load("disturbed") if job.returncode == 0 else finish("disturbed")
    calm = finish("calm")
    assert (disturbed.pop("step"), disturbed.pop("seen")) == (calm.pop("step"), calm.pop("seen"))
    assert plain(disturbed) == plain(calm)
