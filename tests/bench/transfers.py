"""Loading, beside the plain network."""

import socket
import subprocess
import sys

import numpy as np

from .harness import Peer, row

COUNT, ELEMENTS = 256, 2**20

SENDER = """
import socket, sys
import numpy as np
arrays = np.load(sys.argv[2])
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
    while connection.recv(1):
        for array in arrays:
            connection.sendall(array)
"""


@row
def load(bench):
    saved = bench.floats(COUNT, ELEMENTS)
    ref = bench.client.save("run", {f"w{i}": array for i, array in enumerate(saved)})
    np.save(bench.folder / "saved.npy", saved)
    targets = {f"w{i}": np.empty(ELEMENTS, np.float32) for i in range(COUNT)}

    def wipe():
        for target in targets.values():
            target.fill(0)

    def check(_):
        assert all(map(np.array_equal, targets.values(), saved))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        command = [sys.executable, "-c", SENDER, port, bench.folder / "saved.npy"]
        with subprocess.Popen(command), listener.accept()[0] as connection:

            def plain_tcp():
                connection.send(b"!")
                for target in targets.values():
                    connection.recv_into(target, 0, socket.MSG_WAITALL)

            bench.compare(
                "Load 256 x 4 MiB into existing tensors",
                lambda: bench.client.load(ref, into=targets),
                [Peer("plain TCP, array to array", plain_tcp, 0.65)],
                check,
                wipe,
            )
