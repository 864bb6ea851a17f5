"""What waits for carbon or for Kafka: a bounded folder of batches.

The folder is a stored format. Each batch is a gzip file named SEQUENCE-COUNT.STATE.v1.gz, so a
damaged file costs only itself. It holds COUNT Graphite lines for the forwarder, and one poll for a
poller. A sent batch's modification time is when it was sent.
"""

import contextlib
import gzip
import logging
import os
import re
import threading
import zlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from jobtide.events import FindingKind
from jobtide.runtime.errors import InputError
from jobtide.runtime.state import claim_state_file

log = logging.getLogger(__name__)

_FILE_NAME = re.compile(r"(\d+)-(\d+)\.(waiting|sent)\.v1\.gz")
# A file takes whole blocks of the disk.
_BLOCK_BYTES = 4096
_MAX_DAMAGED_FILES = 10


class BatchState(StrEnum):
    """WAITING -> SENT when its receiver has it. SENT -> deleted after the resend window."""

    WAITING = "waiting"
    SENT = "sent"


@dataclass(eq=False)
class Batch:
    """What one `put` stored."""

    sequence: int
    # How many points or polls it holds.
    count: int
    size: int
    state: BatchState = BatchState.WAITING
    # When the resend window began. None if it was not sent since its receiver was last away.
    sent_epoch: float | None = None
    # Its file; or, while the disk does not take it, its compressed content.
    path: Path | None = None
    data: bytes = b""

    @property
    def file_name(self) -> str:
        return f"{self.sequence:012}-{self.count}.{self.state}.v1.gz"


class Loss(NamedTuple):
    """Points or polls that will never be sent."""

    kind: FindingKind
    items: int
    reason: str


def claim_folder(state_directory: str | None, name: str, waiting: str) -> Path | None:
    """A backlog's folder. If it cannot be had: None, and a warning that says what is `waiting`."""
    try:
        folder = claim_state_file(state_directory, name)
        folder.mkdir(mode=0o700, exist_ok=True)
        stored_batches(folder)
    except (InputError, OSError) as error:
        log.warning("%s; %s in memory only, and a restart loses them", error, waiting)
        return None
    return folder


def stored_batches(folder: Path) -> list[Batch]:
    """The folder's batches, oldest first. Raises OSError."""
    batches = []
    for path in folder.iterdir():
        if name := _FILE_NAME.fullmatch(path.name):
            status, state = path.stat(), BatchState(name[3])
            sent_epoch = status.st_mtime if state is BatchState.SENT else None
            size = _on_disk(status.st_size)
            batches.append(Batch(int(name[1]), int(name[2]), size, state, sent_epoch, path))
    return sorted(batches, key=lambda batch: batch.sequence)


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


class Backlog:
    """A queue of batches that one thread may `put` to while another sends them.

    A batch stays after it is sent, until `expire`, since carbon may have it only in its cache.
    Past `max_bytes` the oldest go, which are the sent ones first. Without a folder, and while the
    disk takes nothing, batches wait in memory within the same bound.
    """

    def __init__(
        self, folder: Path | None, max_bytes: int, setting: str, on_loss: Callable[[Loss], None]
    ) -> None:
        """`setting` is the name of `max_bytes`. Raises OSError if the folder cannot be read."""
        self._folder = folder
        self._max_bytes = max_bytes
        self._setting = setting
        self._on_loss = on_loss
        self._lock = threading.Lock()
        # Every batch is in one of these two, in order. A restart sends all of them again.
        self._to_send = deque(stored_batches(folder) if folder else ())
        self._sent: deque[Batch] = deque()
        self._unwritten: deque[Batch] = deque()
        self._bytes = sum(batch.size for batch in self._to_send)
        self._sequence = self._to_send[-1].sequence if self._to_send else 0
        self._has_warned_of_window = False
        # Why the last write failed, if it did.
        self.write_error: str | None = None

    def put(self, content: bytes, count: int) -> Batch:
        """Store the content as one batch. It does not wait for the sender."""
        data = gzip.compress(content, compresslevel=3, mtime=0)
        with self._lock:
            self._sequence += 1
            batch = Batch(self._sequence, count, _on_disk(len(data)), data=data)
            self._to_send.append(batch)
            self._unwritten.append(batch)
            self._bytes += batch.size
            self._trim()
            self._write()
        return batch

    def oldest(self) -> tuple[Batch, bytes] | None:
        """The next batch to send, with its content. Batches that cannot be read are set aside."""
        with self._lock:
            while self._to_send:
                batch = self._to_send[0]
                try:
                    data = batch.path.read_bytes() if batch.path else batch.data
                    return batch, zlib.decompress(data, wbits=16 + zlib.MAX_WBITS)
                except (OSError, zlib.error) as error:
                    self._set_aside(self._to_send.popleft(), error)
            return None

    def mark_sent(self, batch: Batch, now: float) -> None:
        """Note that the receiver has the batch that `oldest` gave."""
        with self._lock:
            if not self._to_send or self._to_send[0] is not batch:
                return  # it was dropped meanwhile
            self._sent.append(self._to_send.popleft())
            if batch.sent_epoch is not None:
                return
            batch.state, batch.sent_epoch = BatchState.SENT, now
            if batch.path:
                # If this fails, a restart only sends the batch once more.
                with contextlib.suppress(OSError):
                    os.utime(batch.path, (now, now))
                    batch.path = batch.path.rename(batch.path.with_name(batch.file_name))

    def rewind(self, restart_window: bool) -> None:
        """Send every batch again, since carbon may have lost its cache."""
        with self._lock:
            self._to_send.extendleft(reversed(self._sent))
            self._sent.clear()
            for batch in self._to_send if restart_window else ():
                batch.sent_epoch = None

    def expire(self, now: float, window_seconds: float) -> None:
        """Delete the batches that were sent before the whole resend window."""
        with self._lock:
            # The distance counts both ways, since the clock may have been set back.
            while self._sent and abs(now - (self._sent[0].sent_epoch or 0)) >= window_seconds:
                self._delete(self._sent.popleft())

    def is_all_sent(self) -> bool:
        with self._lock:
            return not self._to_send

    def waiting_count(self) -> int:
        """How many points or polls were never sent."""
        with self._lock:
            return sum(each.count for each in self._to_send if each.state is BatchState.WAITING)

    def used_ratio(self) -> float:
        """The share of the bound that is taken by batches that were never sent."""
        with self._lock:
            waiting = (each.size for each in self._to_send if each.state is BatchState.WAITING)
            return min(sum(waiting) / self._max_bytes, 1)

    def _trim(self) -> None:
        dropped = 0
        # The newest batch stays, however large, or a small bound would let nothing through.
        while self._bytes > self._max_bytes and len(self._sent) + len(self._to_send) > 1:
            batch = (self._sent or self._to_send).popleft()
            self._delete(batch)
            if batch.state is BatchState.WAITING:
                dropped += batch.count
            elif not self._has_warned_of_window:
                self._has_warned_of_window = True
                log.warning("%s cuts short the window for resending", self._setting)
        if dropped:
            reason = f"the backlog is full at {self._setting} = {self._max_bytes}"
            self._on_loss(Loss(FindingKind.BACKLOG_FULL, dropped, reason))

    def _write(self) -> None:
        while self._folder and self._unwritten:
            batch = self._unwritten[0]
            new = self._folder / "new"
            try:
                with new.open("wb") as file:
                    file.write(batch.data)
                    file.flush()
                    os.fsync(file.fileno())
                batch.path = new.replace(self._folder / batch.file_name)
            except OSError as error:
                self.write_error = f"cannot write to {self._folder}: {error.strerror}"
                return
            self._unwritten.popleft().data = b""
        self.write_error = None

    def _delete(self, batch: Batch) -> None:
        self._bytes -= batch.size
        if batch.path is None:
            self._unwritten.remove(batch)
            return
        # A file that stays is only sent once more.
        with contextlib.suppress(OSError):
            batch.path.unlink()

    def _set_aside(self, batch: Batch, error: Exception) -> None:
        assert batch.path
        with contextlib.suppress(OSError):
            batch.path.rename(f"{batch.path}.damaged")
            for old in sorted(batch.path.parent.glob("*.damaged"))[:-_MAX_DAMAGED_FILES]:
                old.unlink()
        self._bytes -= batch.size
        count = batch.count if batch.state is BatchState.WAITING else 0
        reason = f"{batch.path} cannot be read ({error}) and is set aside"
        self._on_loss(Loss(FindingKind.STATE_SET_ASIDE, count, reason))
