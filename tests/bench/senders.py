"""Other ways to move arrays between two processes. Run as a program, it is the sending one."""

import contextlib
import socket
import ssl
import subprocess
import sys

import numpy as np


def send_plainly(arrays, *certificate):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        connection = listener.accept()[0]
    if certificate:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(*certificate)
        connection = context.wrap_socket(connection, server_side=True)
    while connection.recv(1):
        for array in arrays:
            connection.sendall(array)


def send_by_flight(arrays):
    import pyarrow as pa
    from pyarrow import flight

    table = pa.Table.from_batches(pa.record_batch([array], ["values"]) for array in arrays)

    class Server(flight.FlightServerBase):
        def do_get(self, context, ticket):
            return flight.RecordBatchStream(table)

    server = Server("grpc://127.0.0.1:0")
    print(server.port, flush=True)
    server.serve()


@contextlib.contextmanager
def _port_of(*arguments):
    with subprocess.Popen([sys.executable, __file__, *arguments], stdout=subprocess.PIPE) as sender:
        try:
            yield int(sender.stdout.readline())
        finally:
            sender.kill()


@contextlib.contextmanager
def plain_socket(file, targets, certificate=()):
    """Gives what fills `targets` with the rows of the array in `file`, which the sender holds."""
    with _port_of("plain", file, *certificate) as port:
        connection = socket.create_connection(("127.0.0.1", port))
        if certificate:
            context = ssl.create_default_context(cafile=certificate[0])
            connection = context.wrap_socket(connection, server_hostname="127.0.0.1")

        def receive():
            connection.send(b"!")
            for target in targets:
                if certificate:
                    stream.readinto(target)
                else:
                    connection.recv_into(target, 0, socket.MSG_WAITALL)

        with connection, connection.makefile("rb") as stream:
            yield receive


@contextlib.contextmanager
def arrow_flight(file, targets):
    """As `plain_socket`."""
    from pyarrow import flight

    with _port_of("flight", file) as port, flight.connect(f"grpc://127.0.0.1:{port}") as client:

        def receive():
            for target, chunk in zip(targets, client.do_get(flight.Ticket(b"")), strict=True):
                np.copyto(target, chunk.data.column(0).to_numpy())

        yield receive


if __name__ == "__main__":
    way, path, *rest = sys.argv[1:]
    {"plain": send_plainly, "flight": send_by_flight}[way](np.load(path), *rest)
