"""A backend's processes, kept between runs because starting one costs more than most runs do."""

import contextlib
import time
from functools import cached_property
from typing import Self

from mailwright_sim.clock import START_MS
from mailwright_sim.process.agent import Agent, TrafficLog
from mailwright_sim.process.backend import Backend
from mailwright_sim.process.reaper import Reaper
from mailwright_sim.process.spawner import CannotStep, Spawner
from mailwright_sim.protocol import VERSION, Hello, Profile

_EXIT_GRACE_SECONDS = 1


class Pool:
    """Use it as a context manager: on leaving, its processes and files are gone."""

    def __init__(
        self, backend: Backend, *, timeout_seconds: float = 10, log: TrafficLog | None = None
    ) -> None:
        self.backend = backend
        self.timeout_seconds = timeout_seconds
        self.log = log
        self.reaper = Reaper()
        self._spawner = Spawner(backend, self.reaper, timeout_seconds)
        self.interceptors = self._spawner.interceptors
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
        agent = Agent(self._spawner, self.timeout_seconds, self.log, stepped=stepped)
        reply = agent.call(Hello(VERSION, self.backend.options), START_MS)
        if reply.ok is None:
            agent.fail(f"the handshake failed: {reply.error or reply.refused}")
        if reply.ok.protocol != VERSION:
            agent.fail(f"the backend speaks protocol {reply.ok.protocol}, and we speak {VERSION}")
        if reply.ok.handover == "lease" and not reply.ok.lease_ms:
            agent.fail('the handshake has `handover` "lease" and no `lease_ms`')
        return agent, reply.ok
