"""Dead letters: messages that a service refuses, kept whole with the reason."""

from confluent_kafka import Message
from msgspec.structs import replace

from jobtide.bus.clients import MAX_MESSAGE_BYTES
from jobtide.events import DeadLetter

_MAX_REASON_CHARS = 2000


def dead_letter(message: Message, reason: str) -> DeadLetter:
    try:
        headers = dict(message.headers() or ())
    except (UnicodeError, SystemError):  # a header's name is not UTF-8
        headers = {}
    letter = DeadLetter(
        topic=message.topic() or "",
        partition=message.partition() or 0,
        offset=message.offset() or 0,
        reason=reason[:_MAX_REASON_CHARS],
        value=message.value(),
        headers={k: v if isinstance(v, bytes) else b"" for k, v in headers.items()},
    )
    is_too_large = len(letter.value or b"") > MAX_MESSAGE_BYTES // 2
    return without_copy(letter) if is_too_large else letter


def without_copy(letter: DeadLetter) -> DeadLetter:
    """The dead letter for a message that is too large to copy. It only says where that is."""
    reason = f"{letter.reason}; too large to copy, so read it at its offset"
    return replace(letter, reason=reason, value=None, headers={})
