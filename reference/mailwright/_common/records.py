"""The values that pass between the rules, the stores and the library's callers."""

import zlib
from datetime import datetime
from typing import Literal

from msgspec import Struct

from mailwright._common.taints import Taint

PENDING = "pending"
CLAIMED = "claimed"
SET_ASIDE = "set-aside"
DELIVERED = "delivered"
DISMISSED = "dismissed"
UNREADABLE = "unreadable"
UNRESOLVED = (PENDING, CLAIMED, SET_ASIDE)
RESOLVED = (DELIVERED, DISMISSED)


def checksum(body: str) -> int:
    """Tells most bodies apart without reading them. It fits in 32 unsigned bits."""
    return zlib.crc32(body.encode())


class Entry(Struct, frozen=True):
    """Where a message stands. Every field after `checksum` can change.

    `claimer` is the token of the presence that holds the claim, and `failures` counts the failed
    handovers since the message was sent or retried.
    """

    id: str
    checksum: int
    status: str = PENDING
    claimer: str | None = None
    failures: int = 0
    redelivery: bool = False
    resolved_at: datetime | None = None
    delivered_to: str | None = None


class Message(Entry, frozen=True, kw_only=True):
    """A message on file. `taint` is what it counts as having."""

    sender: str
    sender_session: str | None
    to: str
    body: str
    reply_to: str | None
    taint: Taint
    sent_at: datetime


class Unreadable(Struct, frozen=True):
    """A record that is not a message. `place` tells a person where to find it."""

    id: str
    place: str
    reason: str
    quarantined: bool = True

    def __str__(self) -> str:
        return f"{self.place} is not a readable message: {self.reason}"


class Sent(Struct, frozen=True):
    """With `duplicate`, nothing was written and `message` is the copy that already waits."""

    message: Message
    duplicate: bool = False

    @property
    def id(self) -> str:
        return self.message.id


class Delivery(Struct, frozen=True, kw_only=True):
    """A claimed message. Show the model `text`, which is the body with its label and wrapper."""

    message: Message
    text: str
    wrapped: bool
    origin: Literal["peer"] = "peer"


class LiveRun(Struct, frozen=True):
    producer: str
    session: str
    pid: int
    started_at: datetime
