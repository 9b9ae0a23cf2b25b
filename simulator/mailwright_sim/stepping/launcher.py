"""Puts a seccomp filter on this process, and hands its listener to the harness.

Run as a program, it then becomes the backend's command. It imports only the standard library, so
that it starts quickly.
"""

import ctypes
import os
import signal
import socket
import struct
import sys

DEBUGGABLE = "MAILWRIGHT_DEBUGGABLE"
"""From Linux 5.19 a held call is shielded from signals. This variable lets a debugger's in."""

_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_NEW_LISTENER = 1 << 3
_WAIT_KILLABLE = 1 << 5


def submit(channel_fd: int, private_fd: int, seccomp_number: int, program: bytes) -> None:
    """Send the listener down the channel, or else the reason why there is none and exit."""
    # Until the harness has the listener, nobody can answer for a call that the filter reports.
    with socket.socket(fileno=channel_fd) as first:
        try:
            with socket.socket(fileno=os.dup2(channel_fd, private_fd)) as channel:
                listener = _install(seccomp_number, program)
                socket.send_fds(channel, [b"ok"], [listener])
        except OSError as error:
            first.send(f"seccomp is not to be had here ({error.strerror})".encode())
            os._exit(1)
    os.close(listener)


def _install(seccomp_number: int, program: bytes) -> int:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(*map(ctypes.c_long, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    for shield in (0,) if DEBUGGABLE in os.environ else (_WAIT_KILLABLE, 0):
        arguments = map(ctypes.c_long, (seccomp_number, _SET_MODE_FILTER, _NEW_LISTENER | shield))
        if (listener := int(libc.syscall(*arguments, header))) >= 0:
            return listener
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _become(channel_fd: str, private_fd: str, number: str, program: str, *argv: str) -> None:
    submit(int(channel_fd), int(private_fd), int(number), bytes.fromhex(program))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    _become(*sys.argv[1:])
