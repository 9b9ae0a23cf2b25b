"""One run: a new store, named agents, a clock that only the harness moves, and their history."""

import contextlib
import itertools
import secrets
import shutil
from collections.abc import Collection, Mapping
from typing import Any, Self

from mailwright_sim.clock import START_MS
from mailwright_sim.execution.history import Call, Death, History
from mailwright_sim.process.agent import Agent
from mailwright_sim.process.pool import Pool
from mailwright_sim.protocol import Close, LimitName, Open, R, Request, Setup, Switch, Teardown
from mailwright_sim.protocol.errors import BackendError
from mailwright_sim.protocol.wire import Reply


class World:
    """Use it as a context manager. An agent gets its process when it is first named.

    The clock moves by `tick_ms` before each request; set that to 0 to work at exact times.
    With `switch_on` false, the backend's global switch is left as it starts. The agents named
    in `stepped` get processes that can be held at their system calls.
    """

    def __init__(
        self,
        pool: Pool,
        *,
        limits: Mapping[LimitName, int] | None = None,
        seed: int = 0,
        switch_on: bool = True,
        stepped: Collection[str] = (),
    ) -> None:
        self.pool = pool
        self.history = History(pool.profile, dict(limits or {}))
        self.now_ms = START_MS
        self.tick_ms = 1
        self.namespace = f"mailwright_{secrets.token_hex(8)}"
        self.folder = pool.reaper.folder / self.namespace
        self.switch_on = switch_on
        self._stepped = stepped
        self._timeout_seconds = pool.timeout_seconds
        self._store = (str(self.folder), self.namespace, pool.backend.options, self.history.limits)
        self._seeds = itertools.count(seed % 2**32 * 4096)
        self._positions = itertools.count()
        self._agents: dict[str, Agent] = {}
        self._zombies: list[Agent] = []

    def __enter__(self) -> Self:
        self.folder.mkdir(mode=0o700)
        self._manage_store(Setup(*self._store))
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        # A failure to clean up must not hide the failure that came first.
        with contextlib.suppress(BackendError) if failure else contextlib.nullcontext():
            self._close()

    def offers(self, op: str) -> bool:
        return op in self.history.profile.operations

    def next_position(self) -> int:
        """The next place in this run's order of events."""
        return next(self._positions)

    def advance(self, ms: int) -> None:
        self.now_ms += ms

    def agent(self, name: str) -> Agent:
        if name not in self._agents:
            for request in self.enlist(name):
                self._arrange(self._agents[name], request)
        return self._agents[name]

    def enlist(self, name: str) -> list[Request[Any]]:
        """Give a new agent its process, and leave it to the caller to send these requests."""
        agent = self._agents[name] = self.pool.take(stepped=name in self._stepped)
        agent.timeout_seconds = self._timeout_seconds
        if agent.interceptor:
            agent.interceptor.decoder.turn_to(self.namespace)
        opening: list[Request[Any]] = [Open(*self._store, next(self._seeds))]
        if self.switch_on:
            opening.append(Switch(on=True))
        return [request for request in opening if self.offers(request.op)]

    def set_timeout(self, seconds: float) -> None:
        """How long this run's agents may be silent from now on."""
        self._timeout_seconds = seconds
        for agent in self._agents.values():
            agent.timeout_seconds = seconds

    def call(self, name: str, request: Request[R]) -> Call[R]:
        return self.finish(self.begin(name, request))

    def begin(self, name: str, request: Request[R], *, hold: bool = False) -> Call[R]:
        """Send a request without waiting for its reply. With `hold`, see `Agent.release`."""
        self.advance(self.tick_ms)
        return self._post(name, request, hold=hold)

    def finish(self, call: Call[R], reply: Reply[R] | None = None) -> Call[R]:
        """Record a call's reply, and wait for it unless it is given."""
        reply = reply or self._agents[call.agent].collect()
        call.result, call.refusal, call.error = reply.ok, reply.refused, reply.error
        call.ended = self.next_position()
        return call

    def together(self, requests: Mapping[str, Request[R]]) -> list[Call[R]]:
        """Release one request to each agent from a barrier, all at one `now`."""
        self.advance(self.tick_ms)
        calls = [self._post(name, request, hold=True) for name, request in requests.items()]
        for name in requests:
            self._agents[name].release()
        return [self.finish(call) for call in calls]

    def kill(self, name: str, *, reap: bool = True) -> None:
        """SIGKILL an agent. Without `reap` it stays a zombie until the run ends."""
        agent = self._agents.pop(name)
        agent.kill(reap=reap)
        self._zombies.append(agent)
        self.history.events.append(Death(name, self.now_ms, self.next_position()))

    def _post(self, name: str, request: Request[R], *, hold: bool) -> Call[R]:
        agent = self.agent(name)
        call = Call(name, request, self.now_ms, self.next_position())
        self.history.events.append(call)
        agent.post(request, self.now_ms, hold=hold)
        return call

    def _arrange(self, agent: Agent, request: Request[Any]) -> None:
        """Make a request that has to succeed and is no part of the history, if it is offered."""
        if self.offers(request.op):
            reply = agent.call(request, self.now_ms)
            if reply.ok is None:
                agent.fail(f"`{request.op}` failed: {reply.error or reply.refused}")

    def _manage_store(self, request: Setup | Teardown) -> None:
        if self.offers(request.op):
            agent = self.pool.take()
            self._arrange(agent, request)
            self.pool.give_back(agent)

    def _retire(self, agent: Agent) -> None:
        if agent.alive and agent.pending is None:
            self._arrange(agent, Close())
        self.pool.give_back(agent)

    def _close(self) -> None:
        self.set_timeout(self.pool.timeout_seconds)
        with contextlib.ExitStack() as last_first:
            last_first.callback(shutil.rmtree, self.folder, ignore_errors=True)
            last_first.callback(self._manage_store, Teardown(*self._store))
            # One that is stuck in a request may hold a lock, so it goes before the others.
            for agent in sorted(self._agents.values(), key=lambda agent: agent.pending is not None):
                last_first.callback(self._retire, agent)
            for agent in self._zombies:
                agent.kill()
