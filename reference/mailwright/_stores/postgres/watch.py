"""Watches a channel with PostgreSQL's LISTEN."""

import selectors

from mailwright._common.errors import StoreError
from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.connection import Connection


class ChannelWatch:
    """A `Watch`. It exposes a selector's descriptor, which stays valid after a reconnection."""

    def __init__(self, address: Address, channel: str) -> None:
        self._address = address
        self._channel = address.channel(channel)
        self._connection = self._listen()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._connection.fileno(), selectors.EVENT_READ)

    def fileno(self) -> int:
        return self._selector.fileno()

    def clear(self) -> None:
        """Discard notifications, or reconnect. The caller's next check finds any missed change."""
        try:
            self._connection.discard_notifications()
        except StoreError:
            lost, self._connection = self._connection, self._listen()
            self._selector.unregister(lost.fileno())
            self._selector.register(self._connection.fileno(), selectors.EVENT_READ)

    def close(self) -> None:
        self._selector.close()
        self._connection.close()

    def _listen(self) -> Connection:
        connection = Connection(self._address)
        connection.script(f"LISTEN {self._channel}")
        return connection
