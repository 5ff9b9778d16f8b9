"""The `warmstore` program that comes inside this package."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from . import _native
from ._errors import InternalError, error_for

PROGRAM = Path(__file__).with_name("bin") / "warmstore"


def run(
    connection: _native.Connection,
    command: str,
    arguments: Sequence[str | os.PathLike[str]],
    options: Mapping[str, object],
) -> Any:
    """Runs a command against the connection's server, and returns its JSON result.

    An option that is None or False is left out. The progress bar goes to our own stderr.
    """
    flags = [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in options.items()
        if value is not None and value is not False
    ]
    with os.fdopen(os.memfd_create("status"), "rb") as status:
        descriptor = status.fileno()
        finished = subprocess.run(
            [PROGRAM, "--json", f"--status-fd={descriptor}", command, *flags, "--", *arguments],
            env=os.environ | connection.as_variables(),
            stdout=subprocess.PIPE,
            pass_fds=[descriptor],
            check=False,
        )
        status.seek(0)
        code, _, message = status.read().partition(b" ")
    if code:
        raise error_for(int(code), message)
    if finished.returncode != 0:
        raise InternalError(f"`warmstore {command}` ended with status {finished.returncode}")
    return json.loads(finished.stdout)


def main() -> NoReturn:
    os.execv(PROGRAM, ["warmstore", *sys.argv[1:]])
