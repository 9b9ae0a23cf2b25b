"""Plays the hosts of one run: it makes the calls, and remembers what a host would."""

import time
from collections.abc import Set
from typing import Any

from msgspec.structs import replace

from mailwright_conformance.limits import limit_in_force
from mailwright_sim import protocol as p
from mailwright_sim.execution.history import Call, Drained
from mailwright_sim.execution.world import World
from mailwright_sim.protocol import R

AGENTS = ("p1", "p2")
DEATH_SEEN_SECONDS = 2.0
"""How long a backend may take to see that a process has died."""

_RETRY_SECONDS = 0.02


class Player:
    """It learns from every call, so it can drain a run whether that was generated or replayed."""

    def __init__(self, world: World, judged: Set[str], most_deaths: int = 0) -> None:
        self.world, self.judged, self.profile = world, judged, world.history.profile
        self.sent: list[tuple[p.Send, str]] = []
        self.claims: list[tuple[str, str, str]] = []
        self.runs: dict[str, tuple[str, p.StartRun]] = {}
        self.switched_off: set[str] = set()
        self.entries: dict[str, p.Register] = {}
        self.hosts: dict[str, str] = {}
        self.in_turn: set[str] = set()
        self.deaths, self._most_deaths = 0, most_deaths
        self._used: set[str] = set()

    def limit(self, name: p.LimitName) -> int | None:
        return limit_in_force(self.profile, self.world.history.limits, name)

    def wait_until(self, now_ms: int) -> None:
        """Have the next request come at exactly this time, unless that has passed."""
        if self.profile.clock:
            self.world.now_ms = max(self.world.now_ms, now_ms - self.world.tick_ms)

    def wait(self, ms: int) -> None:
        self.wait_until(self.world.now_ms + ms)

    def call(self, agent: str, request: p.Request[R]) -> Call[R]:
        call = self.world.call(agent, request)
        if request.op == "register" and self.deaths:
            # A takeover can be refused until the backend has seen the death.
            deadline = time.monotonic() + DEATH_SEEN_SECONDS
            while call.refusal and time.monotonic() < deadline:
                time.sleep(_RETRY_SECONDS)
                self.world.history.events.pop()
                self.world.advance(-self.world.tick_ms)
                call = self.world.call(agent, request)
        self._used.add(agent)
        if call.result is not None:
            self._learn(call)
        return call

    def offer(self, agent: str, request: p.Request[R]) -> R | None:
        """The result of a request that is only made if the backend offers its operation."""
        return self.call(agent, request).result if self.world.offers(request.op) else None

    def host(self, request: p.Request[R]) -> R | None:
        """Send one of the host's calls to the session's live process, if it has one."""
        agent = self.hosts.get(getattr(request, "session", ""))
        return self.offer(agent, request) if agent else None

    def may_kill(self) -> bool:
        return self.deaths < self._most_deaths

    def kill(self, agent: str) -> None:
        if agent not in self._used:
            return
        self.world.kill(agent)
        self.deaths += 1
        self._used.remove(agent)
        self.switched_off.discard(agent)
        self.claims = [claim for claim in self.claims if claim[0] != agent]
        self.runs = {name: run for name, run in self.runs.items() if run[0] != agent}
        self.hosts = {key: host for key, host in self.hosts.items() if host != agent}
        self.in_turn &= self.hosts.keys()

    def _learn(self, call: Call[Any]) -> None:
        match call.request, call.result:
            case p.Send() as request, p.Sent(id):
                self.sent.append((request, id))
            case p.Claim(recipient), p.Claimed(messages):
                self.claims += ((call.agent, recipient, mail.id) for mail in messages)
            case p.Confirm(recipient, id) | p.Release(recipient, id), _:
                self.claims = [claim for claim in self.claims if claim[1:] != (recipient, id)]
            case p.StartRun(name) as start, _:
                self.runs[name] = call.agent, start
            case p.EndRun(name), _:
                self.runs.pop(name, None)
            case p.Switch(on), _:
                (self.switched_off.discard if on else self.switched_off.add)(call.agent)
            case p.Register(key) as entry, _:
                self.entries[key], self.hosts[key] = entry, call.agent
            case p.Rename(key, name), _ if key in self.entries:
                self.entries[key] = replace(self.entries[key], name=name)
            case p.Delete(key), _:
                self.entries.pop(key, None)
                self.hosts.pop(key, None)
                self.in_turn.discard(key)
            case p.BeginTurn(key) | p.Wake(key), p.Turn(started=True):
                self.in_turn.add(key)
            case p.Settle(key) | p.Finish(key), _:
                self.in_turn.discard(key)

    def receive(self, agent: str, request: p.Claim) -> list[p.Delivery]:
        """Claim, and confirm all that came."""
        result = self.offer(agent, request)
        for mail in result.messages if result else ():
            self.offer(agent, p.Confirm(request.recipient, mail.id))
        return result.messages if result else []

    def take(self, request: p.BeginTurn | p.Wake | p.Step) -> p.Arrivals | None:
        """Fetch a session's mail, and acknowledge it."""
        result = self.host(request)
        if result and result.messages:
            self.host(p.Acknowledge(request.session, [mail.id for mail in result.messages]))
        return result

    def settle(self, key: str, answer: str | None = None) -> None:
        if key in self.in_turn:
            self.host(p.Settle(key, answer or f"answer {len(self.world.history.events):04}"))

    def take_over(self, key: str, agent: str) -> None:
        if key in self.entries and key not in self.hosts:
            self.outlast_leases()
            self.call(agent, self.entries[key])

    def outlast_leases(self) -> None:
        if self.profile.handover == "lease":
            self.wait((self.profile.lease_ms or 0) + 2)

    def drain(self) -> None:
        """Ask for all mail until no more comes, then look at what is on file."""
        agent, rounds = AGENTS[0], range(len(self.world.history.events) + 1)
        recipients = sorted({request.to for request, _ in self.sent})
        if agent in self.switched_off:
            self.call(agent, p.Switch(on=True))
        if self.deaths:
            self.outlast_leases()
        for recipient in recipients:
            all(self.receive(agent, p.Claim(recipient)) for _ in rounds)
        for key in self.entries:
            self.take_over(key, agent)
            all(self._next_turn(key) for _ in rounds)
        position = self.world.next_position()
        drained = Drained(self.world.now_ms, position, recipients, list(self.hosts))
        self.world.history.events.append(drained)
        for recipient in recipients:
            self.offer(agent, p.ListMail(recipient))
        if self.runs or (recipients and self.deaths):
            self.offer(agent, p.Roster())
        if self.entries:
            self.offer(agent, p.Ledger())
            self.offer(agent, p.CutOffPairs())

    def _next_turn(self, key: str) -> bool:
        self.settle(key)
        self.take(p.Wake(key))
        return key in self.in_turn
