"""A read-only HTTP server for small answers."""

import logging
import socket
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple
from urllib.parse import unquote

from jobtide.runtime.errors import InputError
from jobtide.runtime.settings import split_address

log = logging.getLogger(__name__)

PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class Response(NamedTuple):
    status: int
    content_type: str
    body: bytes


def listen_on(address: str, answer: Callable[[str], Response]) -> None:
    """As `serve`, at the address that --listen gives. Raises InputError."""
    try:
        host, port = split_address(address)
    except ValueError as error:
        raise InputError(f"--listen: {error}") from None
    log.info("listening on %s:%d", host, serve(host, port, answer))


def serve(host: str, port: int, answer: Callable[[str], Response]) -> int:
    """Answer GET requests by their path, in the background. Returns the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_GET(self) -> None:
            try:
                status, content_type, body = answer(unquote(self.path.partition("?")[0]))
            except Exception:
                log.exception("cannot answer %s", self.path)
                status, content_type, body = 500, "text/plain", b"the service's log says why\n"
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, request: object, client_address: object) -> None:
            """A client that hangs up costs only its own request."""
            log.debug("a request from %s failed", client_address, exc_info=True)

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    Thread(target=server.serve_forever, name="http", daemon=True).start()
    return server.server_port
