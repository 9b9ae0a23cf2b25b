"""A pool of idle connections. It opens another when it is empty, so no thread waits for one."""

import contextlib

from mailwright._stores.postgres.client import schema
from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.connection import Connection

MAX_IDLE = 4


class Pool:
    """Idle connections to one database. Stores that differ only in their schema may share it."""

    def __init__(self) -> None:
        self._idle: list[Connection] = []

    def borrow(self, address: Address) -> Connection:
        """An idle connection that still works, or else a new one."""
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).is_alive():
                pass
            return connection
        return Connection(address)

    def borrow_for_tables(self, address: Address) -> Connection:
        """As `borrow`, with the store's tables made and on the search path."""
        connection = self.borrow(address)
        if connection.current_store is not address:
            try:
                schema.use_store(connection, address)
            except BaseException:
                connection.close()
                raise
        return connection

    def give_back(self, connection: Connection) -> None:
        if connection.is_idle and len(self._idle) < MAX_IDLE:
            self._idle.append(connection)
        else:
            connection.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
