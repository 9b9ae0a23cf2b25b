"""Answers for the system calls of filtered processes.

A filter cannot be taken off, and a reported call waits until we answer. So whenever the harness
waits for anything it does so in `Interceptors.wait`, which serves every filtered process meanwhile.
"""

import contextlib
import fcntl
import os
import platform
import select
import socket
import struct
import time
from collections.abc import Iterable
from pathlib import Path

from mailwright_sim.stepping.connections import borrow
from mailwright_sim.stepping.decoder import Decoder
from mailwright_sim.stepping.held import Held, HeldStep
from mailwright_sim.stepping.syscalls import by_number

_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_SYNC_WAKE_UP = _CONTINUE = 1
_NOTIFICATION = struct.Struct("QI4xi12x6Q")
_BLANK = bytes(_NOTIFICATION.size)
_ANSWER = struct.Struct("QqiI")
_SKIPPED_SLEEPS_IN_A_ROW = 3


class Interceptor:
    """One process with its threads and children. While `holding`, its steps collect in `paused`."""

    def __init__(self, listener: int, pid: int) -> None:
        self.listener = listener
        self.decoder = Decoder(pid)
        self.holding = False
        self.skips_sleep = True
        self.paused: list[HeldStep] = []
        self.sleeps = 0
        """How often it has slept since its last step."""
        self.helpers: set[int] = set()
        """Its other threads and processes that have made a call while it was held."""
        self.calls_served = 0
        self.is_alone = True
        """No other thread or process has ever made a call."""
        self._pid = self._last_thread = pid
        self._ever_locked: set[int] = set()
        self._calls = by_number(platform.machine())
        with contextlib.suppress(OSError):  # From Linux 6.6: hand the core straight over.
            fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)

    def serve(self) -> bool:
        """Take one reported call, and say whether it is now held."""
        notification = bytearray(_BLANK)
        try:
            fcntl.ioctl(self.listener, _RECEIVE, notification)
        except (FileNotFoundError, InterruptedError):
            return False
        id, thread, number, *args = _NOTIFICATION.unpack(notification)
        call = self._calls[number]
        flags = _CONTINUE
        self.calls_served += 1
        if thread != self._pid:
            self.is_alone = False
        if call.verb == "lock":
            self._ever_locked.add(args[0])
        try:
            if call.verb == "close" and self.is_alone and args[0] not in self._ever_locked:
                pass  # It can free no lock, and finding that out from /proc is slow.
            elif call.verb in ("connect", "share"):
                self.decoder.note(thread, call, args)
            elif self.holding:
                if thread != self._pid:
                    self.helpers.add(thread)
                if call.verb == "sleep":
                    flags = 0 if self._may_skip_sleep(thread) else _CONTINUE
                elif step := self.decoder.step(Held(id, thread, call.name), call, args):
                    # A thread that is here again had its held call cancelled by a signal.
                    self.paused = [old for old in self.paused if old.held.thread != thread]
                    self.paused.append(step)
                    return True
        except (OSError, OverflowError, struct.error):
            pass  # A bad argument, which the kernel will refuse in its own words.
        self._answer(id, 0, flags)
        return False

    def let_go(self, step: HeldStep, error: int = 0) -> None:
        """Let a held call through, or fail it with this errno."""
        held = self.paused.pop([s.held.thread for s in self.paused].index(step.held.thread)).held
        self.sleeps, self._last_thread = 0, held.thread
        self._answer(held.id, -error, 0 if error else _CONTINUE)

    def stop_holding(self) -> None:
        self.holding = False
        self.helpers.clear()
        while self.paused:
            self.let_go(self.paused[0])

    def is_asleep(self) -> bool:
        """Whether every thread is held or waits for something, and none ran while we looked."""
        held = {step.held.thread for step in self.paused}
        try:
            threads = {int(task.name) for task in Path(f"/proc/{self._pid}/task").iterdir()}
        except OSError:
            return False
        first = [_rest(thread) for thread in (threads | self.helpers) - held]
        return None not in first and first == [_rest(t) for t in (threads | self.helpers) - held]

    def borrow_connections(self) -> list[socket.socket]:
        """Copies of its sockets to servers. Raises OSError where that is not allowed."""
        return [borrow(self._pid, descriptor) for descriptor in self.decoder.server_descriptors()]

    def _may_skip_sleep(self, thread: int) -> bool:
        if thread != self._last_thread:
            return False
        self.sleeps += 1
        return self.skips_sleep and self.sleeps <= _SKIPPED_SLEEPS_IN_A_ROW

    def _answer(self, id: int, error: int, flags: int) -> None:
        try:  # noqa: SIM105 (a context manager would cost more than the call)
            fcntl.ioctl(self.listener, _SEND, bytearray(_ANSWER.pack(id, 0, error, flags)))
        except FileNotFoundError:
            pass  # The thread has died or been interrupted.


class Interceptors:
    """All the interceptors of one pool, which has none where processes cannot be stepped."""

    def __init__(self) -> None:
        self._interceptors: dict[int, Interceptor] = {}
        self._poller = select.poll()
        self._watched: dict[int, int] = {}

    def add(self, interceptor: Interceptor) -> None:
        self._watch({})  # The listener may have the number of one that has been closed.
        self._interceptors[interceptor.listener] = interceptor
        self._poller.register(interceptor.listener, select.POLLIN)

    def remove(self, interceptor: Interceptor) -> None:
        self._ignore(interceptor.listener)
        interceptor.decoder.close()
        os.close(interceptor.listener)

    def wait(
        self, descriptors: Iterable[int], seconds: float, event: int = select.POLLIN
    ) -> list[int] | None:
        """The descriptors that are ready: none if a call was held first, None if time ran out."""
        deadline = time.monotonic() + seconds
        self._watch(dict.fromkeys(descriptors, event))
        while events := self._poller.poll(seconds * 1000):
            ready, held = [], False
            for descriptor, happened in events:
                if descriptor not in self._interceptors:
                    ready.append(descriptor)
                elif happened & select.POLLIN:
                    held |= self._interceptors[descriptor].serve()
                else:
                    self._ignore(descriptor)
            if ready or held:
                return ready
            if (seconds := deadline - time.monotonic()) < 0:
                return []
        return None

    def _watch(self, events: dict[int, int]) -> None:
        """One step after another waits on the same descriptors, so they stay registered."""
        if events != self._watched:
            for descriptor in self._watched:
                self._poller.unregister(descriptor)
            for descriptor, event in events.items():
                self._poller.register(descriptor, event)
            self._watched = events

    def _ignore(self, listener: int) -> None:
        if self._interceptors.pop(listener, None):
            self._poller.unregister(listener)


def _rest(thread: int) -> bytes | None:
    """A sleeping thread's count of context switches, or None if it can run."""
    try:
        status = Path(f"/proc/{thread}/status").read_bytes()
    except OSError:
        return b""
    return status.partition(b"\nvoluntary")[2] if status.split(b"State:\t")[1][0] in b"SZ" else None
