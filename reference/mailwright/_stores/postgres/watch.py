"""Watches channels with PostgreSQL's LISTEN, on one connection for the whole process.

- No thread reads that connection. Each watch's descriptor is readable when the connection is, and
  whichever watch is cleared first passes the notifications on to those that they are for.
- A channel is listened to only during a wait. Notifications that nobody reads would fill the
  socket, and leave the server's process stuck in a write.
"""

import contextlib
import selectors
import socket

from mailwright._common import deadline
from mailwright._common.errors import StoreError, StoreTimeout
from mailwright._common.system import fork
from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.connection import Connection
from mailwright._stores.postgres.client.mutex import Mutex
from mailwright._stores.postgres.client.pool import Pool


class Listener:
    """The connection that listens, and the watches that it serves."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._mutex = Mutex()
        self.after_fork()
        fork.reset_in_children(self)

    def after_fork(self) -> None:
        self._connection: Connection | None = None
        self._channels: set[str] = set()
        self._watches: set[ChannelWatch] = set()

    def serve(self, watch: "ChannelWatch", address: Address) -> None:
        """Listen for this watch, on a new connection if need be, and pass on what has come."""
        with self._mutex.held(deadline.seconds()):
            self._watches.add(watch)
            try:
                self._catch_up()
            except StoreTimeout:
                raise
            except StoreError:
                pass  # The connection is lost, and there is time for another.
            if not self._connection or self._connection.closed:
                self._connection, self._channels = self._pool.connect(address), set()
                for each in list(self._watches):
                    each.ring()  # It may have missed a change, and has to use the new socket.
                self._catch_up()
            watch.follow(self._connection)

    def forget(self, watch: "ChannelWatch") -> None:
        self._watches.discard(watch)
        with contextlib.suppress(StoreError), self._mutex.held(0):
            self._catch_up()

    def close(self) -> None:
        with contextlib.suppress(StoreError), self._mutex.held(deadline.seconds()):
            if self._connection:
                self._connection.close()

    def _catch_up(self) -> None:
        """Listen to just the channels that are watched, and ring the watches of those notified."""
        if not self._connection or self._connection.closed:
            return
        watches = list(self._watches)
        wanted = {watch.channel for watch in watches}
        changes = [f"LISTEN {channel}" for channel in wanted - self._channels]
        changes += [f"UNLISTEN {channel}" for channel in self._channels - wanted]
        if changes:
            self._connection.script("; ".join(changes))
            self._channels = wanted
        notified = self._connection.notifications()
        for watch in watches:
            if watch.channel in notified:
                watch.ring()


class ChannelWatch:
    """A `Watch`. It exposes a selector's descriptor, which stays valid after a reconnection."""

    is_reusable = False

    def __init__(self, listener: Listener, address: Address, channel: str) -> None:
        self.channel = address.channel(channel)
        self._listener = listener
        self._address = address
        self._followed: Connection | None = None
        self._selector = selectors.DefaultSelector()
        self._bell, self._clapper = socket.socketpair()
        self._bell.setblocking(False)
        self._clapper.setblocking(False)
        self._selector.register(self._bell, selectors.EVENT_READ)

    def fileno(self) -> int:
        return self._selector.fileno()

    def clear(self) -> bool:
        self._listener.serve(self, self._address)
        with contextlib.suppress(BlockingIOError):
            self._bell.recv(65_536)
        return True

    def ring(self) -> None:
        with contextlib.suppress(OSError):  # It is full, or has just been closed.
            self._clapper.send(b"!")

    def follow(self, connection: Connection) -> None:
        """Become readable whenever this connection is."""
        if connection is not self._followed:
            if self._followed:
                self._selector.unregister(self._followed.fileno())
            self._selector.register(connection.fileno(), selectors.EVENT_READ)
            self._followed = connection

    def close(self) -> None:
        self._listener.forget(self)
        self._selector.close()
        self._bell.close()
        self._clapper.close()
