"""A real server process."""

import os
import re
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import warmstore as ws
from warmstore._program import PROGRAM

ROOT = Path(__file__).parents[2]
TOKEN = "token-for-tests"
READ_TOKEN = "token-for-readers"


def run_program(*arguments, env=None, **options):
    return subprocess.run(
        [PROGRAM, *map(str, arguments)],
        env=os.environ | {"WARMSTORE_TOKEN": TOKEN} | (env or {}),
        capture_output=True,
        text=True,
        check=False,
        **options,
    )


class Server:
    transfer_buffers = 0

    def __init__(self, store, *flags, listen="127.0.0.1:0", env=None, **popen):
        self.store = Path(store)
        self.address = listen
        self._flags = [str(flag) for flag in flags]
        self._env, self._popen = env or {}, popen
        self.start()

    def start(self):
        """Takes the address that it had before, if any."""
        tokens = {"WARMSTORE_TOKEN": TOKEN, "WARMSTORE_READ_TOKEN": READ_TOKEN}
        self.process = subprocess.Popen(
            [PROGRAM, "serve", "--store", self.store, "--listen", self.address, *self._flags],
            env=os.environ | tokens | self._env,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True} | self._popen,
        )
        with self.process.stdout as output:
            line = output.readline()
        assert line.startswith("listening on "), f"the server ended with {self.process.wait()}"
        self.address = line.removeprefix("listening on ").strip()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop(signal.SIGKILL)

    def connect(self, **options):
        return ws.connect(self.address, token=TOKEN, **options)

    def client_settings(self):
        return {"WARMSTORE_SERVER": self.address, "WARMSTORE_TOKEN": TOKEN}

    def run(self, *arguments, **options):
        """Runs a client command against this server."""
        return run_program(*arguments, env=self.client_settings(), **options)

    def run_example(self, name, *arguments):
        """What one of the C++ examples prints."""
        command = [ROOT / "build" / "tests" / f"{name}_example", *map(str, arguments)]
        return subprocess.check_output(command, env=os.environ | self.client_settings(), text=True)

    def stored_files(self, kinds=("data", "manifests")):
        return sorted(file for kind in kinds for file in self.store.glob(f"{kind}/*"))

    def stored_bytes(self, kinds=("data", "manifests")):
        return sum(file.stat().st_size for file in self.stored_files(kinds))

    def assert_collected(self, most_files=0):
        """A local store gives space back before it answers."""
        assert len(self.stored_files()) <= most_files

    def open_files(self):
        return list(Path(f"/proc/{self.process.pid}/fd").iterdir())

    def peak_memory(self):
        return 1024 * self._figure("status", "VmHWM")

    def bytes_read(self):
        """From files. Sockets are read by other calls, which this does not count."""
        return self._figure("io", "rchar")

    def bytes_written(self):
        return self._figure("io", "wchar")

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _figure(self, file, name):
        text = Path(f"/proc/{self.process.pid}/{file}").read_text()
        return int(re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)[1])


class OutsideServer(Server):
    """One that runs already, such as in a container."""

    def __init__(self, address, pid, store):
        self.address, self.process, self.store = address, SimpleNamespace(pid=pid), Path(store)
