"""A stand-in for carbon's plain-text port, which keeps the lines that it reads."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


@contextmanager
def listening(port, handle):
    """Serve each connection with `handle(connection)`. Leaving closes them all."""
    connections = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            connections.append(self.request)
            with suppress(OSError):
                handle(self.request)

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield
        finally:
            server.shutdown()
            for connection in connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def carbon_at(port):
    """Gives the list of the lines that have come."""
    lines = []

    def read(connection):
        for line in connection.makefile("rb"):
            lines.append(line.decode().strip())

    with listening(port, read):
        yield lines


@contextmanager
def hung_carbon_at(port):
    """The kernel accepts connections, and nothing reads them."""
    with socket.create_server(("127.0.0.1", port)):
        yield
