"""Holds, fails or lets through the system calls that the seccomp filter reports.

A filter cannot be taken off, and a reported call waits until we answer. So whenever the harness
waits for anything it does so in `Interceptors.wait`, which serves every filtered process meanwhile.
"""

import contextlib
import errno
import fcntl
import os
import platform
import select
import socket
import struct
import time
from collections.abc import Iterable

from mailwright_sim.stepping.blind_spots import AFTER_THE_REPLY, not_stepped
from mailwright_sim.stepping.decoder import ONLY_NOTED, Decoder
from mailwright_sim.stepping.held import CHANGES_FILES, Held, HeldStep, ServerStep
from mailwright_sim.stepping.linux.descriptors import await_server_hang_up, borrow, hang_up
from mailwright_sim.stepping.linux.seccomp import ARCHITECTURES
from mailwright_sim.stepping.linux.syscalls import UNKNOWN, SystemCall, by_number
from mailwright_sim.stepping.paths import read_proc
from mailwright_sim.stepping.step import FaultKind

_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_SYNC_WAKE_UP = _CONTINUE = 1
_NOTIFICATION = struct.Struct("QI4xiI8x6Q")
_BLANK = bytes(_NOTIFICATION.size)
_ANSWER = struct.Struct("QqiI")
_SA_RESTART, _SIG_IGN = 0x10000000, 1
_SKIPPED_SLEEPS_IN_A_ROW = 3
_LONGEST_SHORT_WRITE_BYTES = 1 << 16
_LONGEST_POLL_SECONDS = 3600


class Interceptor:
    """Serves one agent, with its threads and children.

    While it is `holding`, their steps collect in `paused`. Otherwise every call goes through.
    """

    def __init__(self, listener: int, pid: int) -> None:
        self.listener = listener
        self.decoder = Decoder(pid)
        self.holding = False
        self.in_request = True
        self.skips_sleep = True
        self.paused: list[HeldStep] = []
        self.sleeps = 0
        """How often it has slept since its last step."""
        self.helpers: set[int] = set()
        """Its other threads and processes that have made a call while it was held."""
        self.steps_in_parallel = False
        """Two of its threads have been at a step at once."""
        self.calls_served = 0
        self.is_alone = True
        """No other thread or process has ever made a call."""
        self._pid = self._last_thread = pid
        self._ever_locked: set[int] = set()
        self._architecture = ARCHITECTURES[platform.machine()]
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
        id, thread, number, architecture, *args = _NOTIFICATION.unpack(notification)
        call = self._calls.get(number, UNKNOWN) if architecture == self._architecture else UNKNOWN
        self.calls_served += 1
        if thread != self._pid:
            self.is_alone = False
            if self.holding:
                self.helpers.add(thread)
        if call.verb == "sleep":
            self._answer(id, flags=0 if self._may_skip_sleep(thread) else _CONTINUE)
            return False
        try:
            step = self._decode(Held(id, thread, call.name, args), call)
        except (OSError, OverflowError, struct.error):
            step = None  # A bad argument, which the kernel will refuse in its own words.
        if not step:
            self._answer(id, flags=_CONTINUE)
            return False
        # A thread that is here again had its held call cancelled by a signal.
        self.paused = [*(old for old in self.paused if old.held.thread != thread), step]
        self.steps_in_parallel |= len(self.paused) > 1
        return True

    def _decode(self, held: Held, call: SystemCall) -> HeldStep | None:
        decoder, (first, second, *_) = self.decoder, held.args
        if call.verb in ONLY_NOTED:
            decoder.note(held, call)
            return None
        match call.verb:
            case "handle":
                self._restart_calls_after_handler(held)
                return None
            case "close-many":
                if held.thread == self._pid and any(
                    first <= n <= second for n in self._ever_locked
                ):
                    decoder.blind_spots.add(not_stepped(call.name))
                return None
            case "close" if self.is_alone and first not in self._ever_locked:
                return None  # It can free no lock, and finding that out from /proc is slow.
            case "lock":
                self._ever_locked.add(first)
            case "replace":
                decoder.note_copied_descriptor(held)
        if self.holding:
            return decoder.step(held, call)
        if not self.in_request and call.verb in CHANGES_FILES and decoder.step(held, call):
            decoder.blind_spots.add(AFTER_THE_REPLY)
        return None

    def _restart_calls_after_handler(self, held: Held) -> None:
        """Add SA_RESTART to a signal handler that is being installed.

        A signal can interrupt the wait for our answer. Without the flag, calls that never block,
        such as `rename`, would then fail with an EINTR that only stepping can cause.
        """
        if action := held.args[1]:
            handler, flags = self.decoder.memory.words(held.thread, action, 2)
            if handler > _SIG_IGN and not flags & _SA_RESTART:
                self.decoder.memory.write_word(held.thread, action + 8, flags | _SA_RESTART)

    def let_go(self, step: HeldStep, fault: FaultKind | None = None) -> None:
        """Let a held call through, or make it meet one of the I/O faults."""
        held = self.paused.pop([s.held.thread for s in self.paused].index(step.held.thread)).held
        self.sleeps, self._last_thread = 0, held.thread
        if fault is None:
            self._answer(held.id, flags=_CONTINUE)
        elif fault == "short-write":
            self._write_half(held)
        else:
            if isinstance(step, ServerStep):
                # A client may wait to read why its send failed, so the connection has to end.
                hang_up(connection := step.connection())
                await_server_hang_up(connection)
            self._answer(held.id, error=-getattr(errno, fault))

    def _write_half(self, held: Held) -> None:
        """A filter cannot change a call's arguments, so we do the shorter write in its place."""
        try:
            data = self.decoder.data(held, _LONGEST_SHORT_WRITE_BYTES)
            with open(borrow(held.thread, held.args[0]), "wb", buffering=0) as file:  # noqa: PTH123
                half, at_offset = data[: (len(data) + 1) // 2], held.name.startswith("pwrite")
                done = (
                    os.pwrite(file.fileno(), half, held.args[3]) if at_offset else file.write(half)
                )
        except OSError:
            done = 0
        self._answer(held.id, value=done, flags=0 if done else _CONTINUE)

    def stop_holding(self) -> None:
        self.holding = False
        self.helpers.clear()
        while self.paused:
            self.let_go(self.paused[0])

    def is_asleep(self) -> bool:
        """Whether every thread is held or waits for something, and none ran while we looked."""
        held = {step.held.thread for step in self.paused}
        try:
            threads = set(map(int, os.listdir(f"/proc/{self._pid}/task")))  # noqa: PTH208
        except OSError:
            return False
        first = [_context_switches(thread) for thread in (threads | self.helpers) - held]
        return None not in first and first == [
            _context_switches(t) for t in (threads | self.helpers) - held
        ]

    def borrow_connections(self) -> list[socket.socket]:
        """Copies of its sockets to servers. Raises OSError where that is not allowed."""
        descriptors = self.decoder.server_descriptors()
        return [socket.socket(fileno=borrow(self._pid, each)) for each in descriptors]

    def _may_skip_sleep(self, thread: int) -> bool:
        if not self.holding or thread != self._last_thread:
            return False
        self.sleeps += 1
        return self.skips_sleep and self.sleeps <= _SKIPPED_SLEEPS_IN_A_ROW

    def _answer(self, id: int, *, value: int = 0, error: int = 0, flags: int = 0) -> None:
        try:  # noqa: SIM105 (a context manager would cost more than the call)
            fcntl.ioctl(self.listener, _SEND, bytearray(_ANSWER.pack(id, value, error, flags)))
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
        interceptor.decoder.memory.close()
        os.close(interceptor.listener)

    def wait(
        self, descriptors: Iterable[int], seconds: float, event: int = select.POLLIN
    ) -> list[int] | None:
        """The descriptors that are ready: none if a call was held first, None if time ran out."""
        deadline = time.monotonic() + seconds
        self._watch(dict.fromkeys(descriptors, event))
        while events := self._poller.poll(min(seconds, _LONGEST_POLL_SECONDS) * 1000):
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


def _context_switches(thread: int) -> bytes | None:
    """A sleeping thread's count of context switches, or None if it can run."""
    status = read_proc(f"/proc/{thread}/status")
    is_asleep = status.partition(b"State:\t")[2][:1] in b"SZ"
    return status.partition(b"\nvoluntary")[2] if is_asleep else None
