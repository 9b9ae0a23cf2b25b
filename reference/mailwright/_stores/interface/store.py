"""What every store offers. A store knows no rule, and reports its failures as `StoreError`."""

from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from mailwright._stores.interface.presence import Presence

if TYPE_CHECKING:
    from mailwright._stores.interface.mail import MailStore
    from mailwright._stores.interface.tables import TableStore


class Watch(Protocol):
    """Signals each change on a channel, and may also signal when nothing has changed."""

    def fileno(self) -> int:
        """A descriptor that becomes readable on a change, for `select` or an event loop."""

    def clear(self) -> None:
        """Forget the changes heard so far. Never blocks."""

    def close(self) -> None: ...


class Store(Protocol):
    """Holds mailboxes and session tables, for any number of processes.

    Safe across threads. After a fork the child shares no lock, presence or connection.
    """

    @property
    def mail(self) -> "MailStore": ...

    @property
    def tables(self) -> "TableStore": ...

    def now(self) -> datetime:
        """The time that all users of this store agree on, in UTC. The default clock."""

    def presence(self) -> Presence:
        """Start a new presence for this process."""

    def is_present(self, token: str) -> bool:
        """Whether the presence with this token still lasts, in any process."""

    def watch(self, channel: str) -> Watch:
        """Watch a channel, which is a recipient's name, or `.` and a session's key."""

    def close(self) -> None:
        """Close the store. Its presences and watches must have been closed by their owners."""
