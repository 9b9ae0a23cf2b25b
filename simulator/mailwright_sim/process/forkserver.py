"""Forks the agents of a Python backend, which spares each the interpreter's start and its imports.

Its standard input is a socket to the harness. Each request is a letter and a number, and is
answered with one number:

    f   fork an agent onto the three descriptors that came along; a fourth asks for a filter
    w   wait for this child and give its status
    p   the same without waiting, or STILL_RUNNING
"""

import contextlib
import gc
import os
import platform
import socket
import sys

from mailwright_sim.adapters import python
from mailwright_sim.clock.frozen import FrozenClock
from mailwright_sim.process.spawner import FORK_MESSAGE, STILL_RUNNING
from mailwright_sim.stepping import launcher, syscalls


def _serve(target: str, fork_safe: bool) -> None:
    clock = FrozenClock()
    factory = None
    if fork_safe:
        with contextlib.suppress(Exception):  # Each agent will try again, and say what is wrong.
            factory = python.load(target)
            factory()  # For the sake of what it imports.
    clock.freeze()
    if not factory:
        clock.thaw()  # freezegun has now looked through the modules, and remembers them.
    machine = platform.machine()
    program = syscalls.filter_program(machine) if machine in syscalls.ARCHITECTURES else b""
    gc.freeze()
    descriptors = _await_fork()
    os.setsid()
    for standard, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    for channel in descriptors[3:]:
        launcher.submit(channel, syscalls.PRIVATE_FD, syscalls.SECCOMP_NUMBERS[machine], program)
    python.serve(target, clock, factory, lowest_fd=syscalls.PRIVATE_FD if descriptors[3:] else 3)


def _await_fork() -> list[int]:
    """Returns only in a new child, with its descriptors."""
    with socket.socket(fileno=os.dup(0)) as harness:
        while True:
            message, descriptors, _, _ = socket.recv_fds(harness, FORK_MESSAGE.size, 4)
            if not message:
                sys.exit()
            letter, pid = FORK_MESSAGE.unpack(message)
            if letter == b"f":
                if not (answer := os.fork()):
                    return descriptors
                for descriptor in descriptors:
                    os.close(descriptor)
            else:
                ended, status = os.waitpid(pid, os.WNOHANG if letter == b"p" else 0)
                answer = os.waitstatus_to_exitcode(status) if ended else STILL_RUNNING
            harness.send(FORK_MESSAGE.pack(letter, answer))


if __name__ == "__main__":
    _serve(sys.argv[1], fork_safe=sys.argv[2] == "True")
