"""Stand-ins for daemons that hang."""

import contextlib
import socket


@contextlib.contextmanager
def hung_addresses(count):
    """Loopback ports of our own that take connections and never answer."""
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=128))
            for _ in range(count)
        ]
        yield [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]
