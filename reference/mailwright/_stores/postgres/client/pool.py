"""Idle connections. A thread borrows one for as long as it needs it, so none waits for another."""

import contextlib

from mailwright._stores.postgres.client import schema
from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.connection import Connection

MAX_IDLE = 4


class Pool:
    """Stores that differ only in their schema may share one."""

    def __init__(self) -> None:
        self._idle: list[Connection] = []

    def borrow(self, address: Address) -> Connection:
        """One that the server has hung up on while it was idle is passed over."""
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).is_alive():
                pass
            return connection
        return Connection(address)

    def borrow_for_tables(self, address: Address) -> Connection:
        connection = self.borrow(address)
        if connection.turned_to is not address:
            try:
                schema.turn_to(connection, address)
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
