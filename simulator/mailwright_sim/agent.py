"""One process of a backend. Every wait on it is bounded in real time, and every buffer in size."""

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

import psutil

from mailwright_sim.backend import Backend
from mailwright_sim.errors import BackendError
from mailwright_sim.protocol import R, Request, WaitMail
from mailwright_sim.warden import Warden, kill_tree
from mailwright_sim.wire import Reply, decode_reply, encode_request

MAX_REPLY_BYTES = 16 * 1024 * 1024
_STDERR_TAIL_BYTES = 2000
_CHUNK_BYTES = 1 << 16

TrafficLog = Callable[[int, str, bytes], None]
"""Is given a process id, `>` for a request or `<` for a reply, and the line."""


class Agent:
    """Any breach of the protocol kills the process and raises `BackendError`."""

    def __init__(
        self, backend: Backend, warden: Warden, timeout_seconds: float, log: TrafficLog | None
    ) -> None:
        try:
            self._process = subprocess.Popen(
                backend.argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env=warden.environment,
                start_new_session=True,
            )
        except OSError as error:
            raise BackendError(f"cannot start {backend.argv[0]!r}: {error.strerror}") from None
        assert self._process.stdin
        assert self._process.stdout
        self.pid = self._process.pid
        self.alive = True
        self.pending: Request[Any] | None = None
        warden.watch(self.pid)
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        os.set_blocking(self._stdin.fileno(), False)
        self._timeout_seconds = timeout_seconds
        self._log = log
        self._seq = 0
        self._received = bytearray()
        self._stderr = b""
        self._stderr_reader = threading.Thread(target=self._keep_stderr_tail, daemon=True)
        self._stderr_reader.start()

    def fileno(self) -> int:
        """Readable when part of a reply has come."""
        return self._stdout.fileno()

    def call(self, request: Request[R], now_ms: int) -> Reply[R]:
        self.post(request, now_ms)
        return self.collect()

    def post(self, request: Request[Any], now_ms: int, *, hold: bool = False) -> None:
        """Send a request. With `hold` its line stays unfinished until `release`."""
        self._seq += 1
        self.pending = request
        line = encode_request(request, self._seq, now_ms)
        if self._log:
            self._log(self.pid, ">", line)
        self._write(line[:-1] if hold else line)

    def release(self) -> None:
        self._write(b"\n")

    def collect(self) -> Reply[Any]:
        """Wait for the reply to the pending request."""
        blocks_ms = self.pending.timeout_ms if isinstance(self.pending, WaitMail) else 0
        deadline = time.monotonic() + self._timeout_seconds + blocks_ms / 1000
        while (reply := self._take_reply()) is None:
            self._await(self.fileno(), select.POLLIN, deadline)
            self._read()
        return reply

    def read_reply(self) -> Reply[Any] | None:
        """Read what has come, when `fileno` is readable. A reply can come in pieces."""
        self._read()
        return self._take_reply()

    def kill(self, *, reap: bool = True) -> None:
        """SIGKILL, and wait until it has taken effect. Without `reap` a zombie stays."""
        if self.alive:
            self.alive = False
            with contextlib.suppress(psutil.Error):
                kill_tree(psutil.Process(self.pid))
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        if reap:
            self._process.wait()
            self._stdin.close()
            self._stdout.close()
        else:
            while psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE:
                os.sched_yield()

    def hang_up(self) -> None:
        """Close its input, which asks it to exit."""
        self._stdin.close()

    def fail(self, cause: str) -> NoReturn:
        self.kill()
        self._stderr_reader.join(1)
        raise BackendError(cause, self._stderr.decode(errors="replace"))

    @property
    def _op(self) -> str:
        return f"`{self.pending.op}`" if self.pending else "any request"

    def _write(self, data: bytes) -> None:
        deadline = time.monotonic() + self._timeout_seconds
        while data:
            try:
                data = data[os.write(self._stdin.fileno(), data) :]
            except BlockingIOError:
                self._await(self._stdin.fileno(), select.POLLOUT, deadline)
            except BrokenPipeError:
                return  # Reading tells more: what it printed, or how it ended.

    def _await(self, descriptor: int, event: int, deadline: float) -> None:
        poller = select.poll()
        poller.register(descriptor, event)
        remaining_seconds = deadline - time.monotonic()
        if remaining_seconds <= 0 or not poller.poll(remaining_seconds * 1000):
            self.fail(f"the backend did not answer {self._op} in {self._timeout_seconds:g} s")

    def _read(self) -> None:
        chunk = os.read(self.fileno(), _CHUNK_BYTES)
        if not chunk:
            self.fail(f"the backend {self._ending()} before it answered {self._op}")
        self._received += chunk
        if len(self._received) > MAX_REPLY_BYTES:
            self.fail(f"the reply to {self._op} is longer than {MAX_REPLY_BYTES >> 20} MiB")

    def _take_reply(self) -> Reply[Any] | None:
        assert self.pending
        end = self._received.find(b"\n") + 1
        if not end:
            return None
        line = bytes(self._received[:end])
        del self._received[:end]
        if self._log:
            self._log(self.pid, "<", line)
        try:
            reply = decode_reply(line, self.pending, self._seq)
        except ValueError as error:
            self.fail(f"the reply to {self._op} {error}")
        self.pending = None
        return reply

    def _ending(self) -> str:
        try:
            status = self._process.wait(1)
        except subprocess.TimeoutExpired:
            return "closed its output"
        return f"died of signal {-status}" if status < 0 else f"exited with status {status}"

    def _keep_stderr_tail(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            while chunk := stderr.read(_CHUNK_BYTES):
                self._stderr = (self._stderr + chunk)[-_STDERR_TAIL_BYTES:]
