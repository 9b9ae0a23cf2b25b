"""A backend's processes, kept for reuse, since starting one costs more than most executions."""

import contextlib
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Self

from mailwright_sim.clock import START_MS
from mailwright_sim.process.agent import Agent, TrafficLog
from mailwright_sim.process.backend import Backend
from mailwright_sim.process.reaper import Reaper
from mailwright_sim.process.spawner import CannotStep, Spawner
from mailwright_sim.protocol import VERSION, Hello, Profile

_EXIT_GRACE_SECONDS = 1
_LONGEST_LEASE_MS = 3650 * 24 * 3600 * 1000


class Pool:
    """Hands out agents. It is a context manager: on leaving, its processes and files are gone.

    `environment` is added to that of its processes.
    """

    def __init__(
        self,
        backend: Backend,
        *,
        timeout_seconds: float = 10,
        log: TrafficLog | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.backend = backend
        self.timeout_seconds = timeout_seconds
        self.log = log
        self.reaper = Reaper(environment or {})
        self._spawner = Spawner(backend, self.reaper, timeout_seconds)
        self.interceptors = self._spawner.interceptors
        self.works_after_reply: dict[str, bool] = {}
        """For each operation that has been watched, whether steps came after its reply."""
        self._idle: list[Agent] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def profile(self) -> Profile:
        agent, profile = self._start(stepped=False)
        self._idle.append(agent)
        return profile

    @cached_property
    def why_no_stepping(self) -> str | None:
        """None if this machine lets us hold a process at its system calls."""
        try:
            self._idle.append(self._start(stepped=True)[0])
        except CannotStep as reason:
            return str(reason)
        return None

    def take(self, *, stepped: bool = False) -> Agent:
        """A process that has shaken hands and has no store open."""
        for agent in reversed(self._idle):
            if bool(agent.interceptor) == stepped:
                self._idle.remove(agent)
                return agent
        return self._start(stepped=stepped)[0]

    def give_back(self, agent: Agent) -> None:
        if agent.alive and agent.pending is None:
            agent.timeout_seconds = self.timeout_seconds
            self._idle.append(agent)
        else:
            agent.kill()

    def close(self) -> None:
        with contextlib.closing(self.reaper), contextlib.closing(self._spawner):
            for agent in self._idle:
                agent.hang_up()
            deadline = time.monotonic() + _EXIT_GRACE_SECONDS
            while self._idle:
                agent = self._idle.pop()
                self.interceptors.wait([agent.fileno()], max(0, deadline - time.monotonic()))
                agent.kill()

    def _start(self, *, stepped: bool) -> tuple[Agent, Profile]:
        agent = Agent(
            self._spawner, self.backend.secrets, self.timeout_seconds, self.log, stepped=stepped
        )
        reply = agent.call(Hello(VERSION, self.backend.options), START_MS)
        if reply.ok is None:
            agent.fail(f"the handshake failed: {reply.error or reply.refused}")
        if reply.ok.protocol != VERSION:
            agent.fail(f"the backend speaks protocol {reply.ok.protocol}, and we speak {VERSION}")
        if reply.ok.handover == "lease" and not reply.ok.lease_ms:
            agent.fail('the handshake has `handover` "lease" and no `lease_ms`')
        for name in ("lease_ms", "lock_expiry_ms"):
            if not 0 <= (getattr(reply.ok, name) or 0) <= _LONGEST_LEASE_MS:
                agent.fail(f"the handshake's `{name}` has to be between 1 ms and ten years")
        return agent, reply.ok
