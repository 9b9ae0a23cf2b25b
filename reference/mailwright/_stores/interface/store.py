"""What every store offers. A store knows no rule, and reports its failures as `StoreError`."""

from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from mailwright._stores.interface.presence import Presence

if TYPE_CHECKING:
    from mailwright._stores.interface.mail import MailStore
    from mailwright._stores.interface.tables import TableStore


class Watch(Protocol):
    """Hears of each change to a channel, and maybe of more. Watch, then check, then wait."""

    def fileno(self) -> int:
        """A descriptor that becomes readable on a change, for `select` or an event loop."""

    def clear(self) -> None:
        """Forget the changes heard so far. Never blocks."""

    def close(self) -> None: ...


class Store(Protocol):
    """Safe across threads. After a fork the child shares no lock, presence or connection."""

    @property
    def mail(self) -> "MailStore": ...

    @property
    def tables(self) -> "TableStore": ...

    def now(self) -> datetime:
        """The time that all users of this store agree on, in UTC. The default clock."""

    def presence(self) -> Presence: ...

    def is_present(self, token: str) -> bool: ...

    def watch(self, channel: str) -> Watch:
        """A channel is a recipient's name, or `.` and a session's key."""

    def close(self) -> None:
        """Each presence and watch is closed by its owner, before this."""
