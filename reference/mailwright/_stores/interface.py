"""What every store offers. A store knows no rule, and reports its failures as `StoreError`."""

from datetime import datetime
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from mailwright._stores.mail import MailStore
    from mailwright._stores.tables import TableStore


class Presence(Protocol):
    """A sign of life that ends, with no timer, when its process or connection does."""

    @property
    def token(self) -> str: ...

    @property
    def ended(self) -> bool:
        """True once it is closed or its connection is lost, and in a forked child."""

    def close(self) -> None:
        """Never fails, may be repeated, and in a forked child leaves the parent's alone."""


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
