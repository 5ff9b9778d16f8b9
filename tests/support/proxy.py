"""A loopback proxy that can lose a server's replies."""

import contextlib
import socket
import threading


class LossyProxy:
    """When a reply holds the bytes `lose`, cuts that connection in place of passing it on. Once."""

    def __init__(self, server, lose):
        self.lose = lose
        self._server = ("127.0.0.1", int(server.address.rpartition(":")[2]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(self._server)
                for ends in ((client, server, False), (server, client, True)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target, is_reply):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 16):
                if is_reply and self.lose and self.lose in data:
                    self.lose = None
                    break
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)
