"""One process's access to the session tables: its transactions, its presence and its waits."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from mailwright._common.errors import Refused
from mailwright._common.system import fork
from mailwright._stores.interface.presence import Presence
from mailwright._stores.interface.store import Store
from mailwright._stores.waiting import Waiter
from mailwright.sessions import _ledger
from mailwright.sessions._operations import upkeep
from mailwright.sessions._records import SessionRecord
from mailwright.sessions._transaction import Transaction

RECHECK_SECONDS = 1.0
"""How often a wait polls for what no store signals: a host's death, or a timeout."""


Amendment = Callable[[Transaction, SessionRecord], None]


class StoreClient:
    """Shared by a `Sessions` and each `Session` and `Verbs` that it makes."""

    def __init__(
        self, store: Store, clock: Callable[[], datetime], random_bytes: Callable[[int], bytes]
    ) -> None:
        self.store = store
        self.waiter = Waiter(store)
        self._clock = clock
        self._random_bytes = random_bytes
        self.after_fork()
        fork.reset_in_children(self)

    def after_fork(self) -> None:
        self._presence: Presence | None = None
        self._presence_lock = threading.Lock()
        self.amendments: dict[str, dict[str, Amendment]] = {}
        """By session and call: what must still be done because that call met a `StoreError`."""

    @property
    def token(self) -> str | None:
        """The token of this process's presence, if it has one. Sessions store it as `host`."""
        presence = self._presence
        return presence.token if presence and not presence.ended else None

    def ensure_presence(self) -> str:
        """Start a presence unless one lasts, and return its token."""
        with self._presence_lock:
            if not self._presence or self._presence.ended:
                self._presence = self.store.presence()
            return self._presence.token

    def close(self) -> None:
        self.waiter.close()
        if self._presence:
            self._presence.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Lock the tables, do the upkeep that is due, and commit at the end.

        A `Refused` commits too, since a refusal writes a ledger line and may cut a pair off.
        """
        refused = None
        with self.store.tables.transaction() as tables:
            # The time is read under the lock, so that it follows the order of the commits.
            now_ms = (self._clock() - _ledger.EPOCH) // timedelta(milliseconds=1)
            tx = Transaction(
                tables, now_ms, self.store.reconnect_ms, self._is_present, self._random_bytes
            )
            upkeep.catch_up(tx)
            try:
                yield tx
            except Refused as error:
                refused = error
            upkeep.return_mail_of_lost_sessions(tx)
            tx.commit()
        if refused:
            raise refused

    def _is_present(self, token: str) -> bool:
        return token == self.token or self.store.is_present(token)
