"""An agent's connections to its server, so that they can be cut and seen to close."""

import contextlib
import ctypes
import functools
import os
import select
import socket
from pathlib import Path

CANNOT_BORROW = "cutting an agent's connection needs pidfd_getfd(2), which is denied"

_PIDFD_GETFD = 438
_HANG_UP_MS = 2000


def borrow(thread: int, descriptor: int) -> socket.socket:
    """A copy of one of this thread's sockets. Raises OSError where that is not allowed."""
    status = Path(f"/proc/{thread}/status").read_bytes()
    process = os.pidfd_open(int(status.partition(b"\nTgid:")[2].split()[0]))
    copy = ctypes.CDLL(None).syscall(*map(ctypes.c_long, (_PIDFD_GETFD, process, descriptor, 0)))
    os.close(process)
    if copy < 0:
        raise PermissionError
    return socket.socket(fileno=copy)


@functools.cache
def can_borrow() -> bool:
    """Docker's default profile, for one, denies the call."""
    with socket.socket(socket.AF_UNIX) as own, contextlib.suppress(OSError):
        borrow(os.getpid(), own.fileno()).close()
        return True
    return False


def hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_WR)


def await_the_servers_end(connection: socket.socket) -> None:
    """A server frees what a lost client held a moment later, and then hangs up too."""
    with connection:
        poller = select.poll()
        poller.register(connection, select.POLLRDHUP)
        poller.poll(_HANG_UP_MS)
