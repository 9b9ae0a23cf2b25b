"""The connections that a process has to one database, which all its stores there share."""

import weakref

from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.pool import Pool
from mailwright._stores.postgres.presence import Presences
from mailwright._stores.postgres.watch import Listener


class Server:
    """A pool for calls, one connection for presences and one that listens. All open on demand."""

    def __init__(self) -> None:
        self.pool = Pool()
        self.presences = Presences(self.pool)
        self.listener = Listener(self.pool)
        self._users: weakref.WeakSet[object] = weakref.WeakSet()

    @classmethod
    def join(cls, address: Address, user: object) -> "Server":
        """The one for this address's database and login, kept open until `user` leaves."""
        server = _servers.setdefault(address.conninfo, cls())
        server.add_user(user)
        return server

    def add_user(self, user: object) -> None:
        self._users.add(user)

    def leave(self, user: object) -> None:
        self._users.discard(user)
        if not self._users:
            self.listener.close()
            self.presences.close()
            self.pool.close()


_servers: "weakref.WeakValueDictionary[str, Server]" = weakref.WeakValueDictionary()
