"""Tells whether a sleeping process could wake of its own accord."""

import contextlib
import os
import platform
import signal
from pathlib import Path

from mailwright_sim.stepping.linux.syscalls import UNKNOWN, by_number

_C_LIBRARYS_OWN_SIGNALS = 32, 33
_SENT_BY_NO_TIMER = signal.SIGINT, signal.SIGSEGV, signal.SIGBUS, *_C_LIBRARYS_OWN_SIGNALS


def sleeps_until_input(pid: int, pipe: int) -> bool:
    """Whether nothing but a write to this pipe can make it do anything. False if in doubt.

    It then has one thread, which is reading the pipe, and no child and no handler for a timer.
    """
    process = Path(f"/proc/{pid}")
    with contextlib.suppress(OSError, ValueError):
        number, descriptor, *_ = (process / "syscall").read_text().split()
        status = dict(
            line.split(b":", 1) for line in (process / "status").read_bytes().splitlines()
        )
        harmless = sum(1 << each - 1 for each in _SENT_BY_NO_TIMER)
        return (
            by_number(platform.machine()).get(int(number), UNKNOWN).name == "read"
            and os.path.samestat((process / f"fd/{int(descriptor, 16)}").stat(), os.fstat(pipe))
            and int(status[b"Threads"]) == 1
            and not int(status[b"SigCgt"], 16) & ~harmless
            and not (process / f"task/{pid}/children").read_bytes()
        )
    return False
