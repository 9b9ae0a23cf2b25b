"""Plays the callers of a backend for a generated workload."""

from collections.abc import Iterable, Sequence, Set

from mailwright_conformance.limits import limit_in_force
from mailwright_sim import protocol as p
from mailwright_sim.execution.history import Call
from mailwright_sim.execution.world import World
from mailwright_sim.protocol import R

AGENTS = ("p1", "p2")


def meets(profile: p.Profile, rules: Set[str], needs: Iterable[str]) -> bool:
    """Whether each need is met: an operation that is offered, one of `rules`, or `clock`."""
    return {*profile.operations, *rules, "clock" if profile.clock else ""}.issuperset(needs)


class Player:
    """The calls that a workload's moves are made of. It kills at most `most_deaths` agents."""

    def __init__(self, world: World, judged: Set[str], most_deaths: int = 0) -> None:
        self.world, self.judged, self.profile = world, judged, world.history.profile
        self.tracker = world.tracker
        self.senders: Sequence[str] = AGENTS
        """The agents that take turns at the sends of a tour."""
        self._most_deaths = most_deaths

    def can(self, *needs: str) -> bool:
        return meets(self.profile, self.judged, needs)

    def new_text(self) -> str:
        return f"note {len(self.world.history.events)}"

    def limit(self, name: p.LimitName) -> int | None:
        return limit_in_force(self.profile, self.world.history.limits, name)

    def wait_until(self, now_ms: int) -> None:
        """Have the next request come at exactly this time, unless that has passed."""
        if self.profile.clock:
            self.world.now_ms = max(self.world.now_ms, now_ms - self.world.tick_ms)

    def wait(self, ms: int) -> None:
        self.wait_until(self.world.now_ms + ms)

    def call(self, agent: str, request: p.Request[R]) -> Call[R]:
        return self.world.call(agent, request)

    def offer(self, agent: str, request: p.Request[R]) -> R | None:
        """The result of a request that is only made if the backend offers its operation."""
        return self.call(agent, request).result if self.world.offers(request.op) else None

    def host(self, request: p.Request[R]) -> R | None:
        """Send one of the host's calls to the session's live process, if it has one."""
        agent = self.tracker.hosts.get(getattr(request, "session", ""))
        return self.offer(agent, request) if agent else None

    def may_kill(self) -> bool:
        return self.tracker.deaths < self._most_deaths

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
        if key in self.tracker.in_turn:
            self.host(p.Settle(key, answer or f"answer {len(self.world.history.events):04}"))

    def begin(self, key: str, prompt: str | None = None) -> None:
        self.settle(key)
        self.take(p.BeginTurn(key, prompt))

    def next_turn(self, key: str) -> None:
        self.settle(key)
        self.take(p.Wake(key))

    def take_over(self, key: str, agent: str) -> None:
        if key in self.tracker.sessions and key not in self.tracker.hosts:
            self.outlast_leases()
            self.call(agent, self.tracker.sessions[key])

    def outlast_leases(self) -> None:
        if self.profile.handover == "lease":
            self.wait((self.profile.lease_ms or 0) + 2)
