"""Carbon's plain-text port, with as much proof of delivery as it allows."""

import socket

from jobtide.runtime.errors import OutageError
from jobtide.runtime.settings import CARBON_PORT, split_address

_TIMEOUT_SECONDS = 30


class UnreachableError(OutageError):
    """No connection to carbon could be opened."""


class Carbon:
    """A client of carbon's plain-text port.

    One connection is always open, so a carbon that dies between two batches is noticed.
    """

    def __init__(self, address: str) -> None:
        self._name = address
        self._address = split_address(address, CARBON_PORT)
        self._socket: socket.socket | None = None

    def send(self, lines: bytes) -> None:
        """Return once carbon has read the lines. With none, only check that it is still there.

        Raises OutageError; lines sent before may then be lost too.
        """
        current, self._socket = self._socket or self._connect(), None
        try:
            _check_open(current)
            if not lines:
                self._socket = current
                return
            current.sendall(lines)
            self._socket = self._connect()
            # Carbon closes its side only after reading everything up to our close.
            current.shutdown(socket.SHUT_WR)
            while current.recv(4096):
                pass
        except OSError as error:
            self.close()
            raise OutageError(f"carbon at {self._name}: {error.strerror or error}") from None
        finally:
            if current is not self._socket:
                current.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connect(self) -> socket.socket:
        try:
            connection = socket.create_connection(self._address, _TIMEOUT_SECONDS)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise UnreachableError(f"carbon at {self._name}: {reason}") from None
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return connection


def _check_open(connection: socket.socket) -> None:
    connection.setblocking(False)
    try:
        if connection.recv(4096) == b"":
            raise ConnectionError("it closed the connection")
    except BlockingIOError:
        pass
    finally:
        connection.settimeout(_TIMEOUT_SECONDS)
