"""Carbon's plain-text port, with as much proof of delivery as it allows."""

import socket

from jobtide.runtime.errors import OutageError
from jobtide.runtime.settings import CARBON_PORT, split_address

_TIMEOUT_SECONDS = 30
# How long a server that has just answered gets to object to the first line.
_OBJECTION_SECONDS = 0.5


class UnreachableError(OutageError):
    """No connection to carbon could be opened, or carbon does not read from it."""


class WrongPortError(UnreachableError):
    """What listens at the address does not take Graphite's plain text."""

    def __init__(self, address: str, answer: bytes) -> None:
        if not answer:
            sign = "it hangs up at the first line, as carbon's pickle and cache query ports do"
        elif answer.startswith((b"HTTP/", b"<")):
            sign = "it answers as a web server does"
        else:
            sign = "it answers, which carbon never does"
        super().__init__(
            f"carbon at {address} is the wrong port: {sign}; "
            f"give the plain-text port, usually {CARBON_PORT}"
        )


class Carbon:
    """A client of carbon's plain-text port.

    One connection is always open, so a carbon that dies between two batches is noticed. The first
    line, and the first after any failure, also tests that the port is the plain-text one.
    """

    def __init__(self, address: str, timeout: float = _TIMEOUT_SECONDS) -> None:
        self._name = address
        self._address = split_address(address, CARBON_PORT)
        self._timeout = timeout
        self._socket: socket.socket | None = None
        self._is_port_tested = False

    def send(self, lines: bytes) -> None:
        """Return once carbon has read the lines. With none, only check that it is still there.

        Raises OutageError; lines sent before may then be lost too.
        """
        try:
            self._send(lines)
        except OutageError:
            self.close()
            raise
        except TimeoutError:
            self.close()
            reason = f"it takes connections, but has read nothing for {self._timeout:g} s"
            raise UnreachableError(f"carbon at {self._name}: {reason}") from None
        except OSError as error:
            self.close()
            raise OutageError(f"carbon at {self._name}: {error.strerror or error}") from None

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self._is_port_tested = False

    def _send(self, lines: bytes) -> None:
        connection = self._socket = self._socket or self._connect()
        if self._has_hung_up(connection, 0):
            raise ConnectionError("it closed the connection")
        if not lines:
            return
        if not self._is_port_tested:
            # A server that is hung could not object, so see first that it reads.
            connection = self._replace(connection)
            first, _, lines = lines.partition(b"\n")
            self._test_port(connection, first)
        connection.sendall(lines)
        self._replace(connection)

    def _test_port(self, connection: socket.socket, line: bytes) -> None:
        """Only the plain-text port takes a line in silence.

        The others would close just as it does once we have closed, so they must get time before.
        """
        # Carbon ignores the carriage return, and some web servers wait for one.
        connection.sendall(line + b"\r\n")
        if self._has_hung_up(connection, _OBJECTION_SECONDS):
            raise WrongPortError(self._name, b"")
        self._is_port_tested = True

    def _has_hung_up(self, connection: socket.socket, wait: float) -> bool:
        connection.settimeout(wait)
        try:
            self._expect_end(connection)
        except (BlockingIOError, TimeoutError):
            return False
        except ConnectionResetError:
            return True
        finally:
            connection.settimeout(self._timeout)
        return True

    def _replace(self, connection: socket.socket) -> socket.socket:
        """Open the next connection, and wait until carbon has read all of this one."""
        with connection:
            self._socket = self._connect()
            # Carbon closes its side only after reading everything up to our close.
            connection.shutdown(socket.SHUT_WR)
            self._expect_end(connection)
        return self._socket

    def _expect_end(self, connection: socket.socket) -> None:
        if answer := connection.recv(4096):
            raise WrongPortError(self._name, answer)

    def _connect(self) -> socket.socket:
        try:
            connection = socket.create_connection(self._address, self._timeout)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise UnreachableError(f"carbon at {self._name}: {reason}") from None
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return connection
