"""What a tour is, and the calls that tours are made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mailwright_conformance.workloads.player import AGENTS, Player
from mailwright_sim import protocol as p

SENDER, RECEIVER = AGENTS


@dataclass(frozen=True)
class Tour:
    """The calls of one execution. `limits` are set where the backend lets us."""

    play: Callable[[Player], object]
    limits: dict[p.LimitName, int] = field(default_factory=dict)
    pairs: frozenset[tuple[str, str]] = frozenset()
    """The pairs of features that it uses together."""


def within(player: Player, name: p.LimitName, wanted: int) -> int:
    """`wanted`, or the limit if that is lower."""
    limit = player.limit(name)
    return wanted if limit is None else min(wanted, limit)


def send(
    player: Player, body: str, to: str = "chat", sender: str = "cron", **more: Any
) -> str | None:
    """The id. Sends take turns among the agents, and one that is too large is not made."""
    size = len(body.encode())
    agent = SENDER if more.get("run") else _in_turn(player, len(player.tracker.sent))
    sent = within(player, "max_body_bytes", size) == size and player.offer(
        agent, p.Send(sender, to, body, **more)
    )
    return sent.id if sent else None


def _in_turn(player: Player, number: int) -> str:
    return player.senders[number % len(player.senders)]


def receive_all(player: Player, to: str = "chat", agent: str = RECEIVER) -> None:
    all(player.receive(agent, p.Claim(to)) for _ in range(len(player.tracker.sent) + 1))


def restart(player: Player, agent: str) -> None:
    """A new process has to find everything again in the store."""
    if player.can("delivery.waits") or player.can("land.held"):
        player.world.kill(agent)
        for key in list(player.tracker.dead_hosts):
            player.take_over(key, agent)


def add_session(player: Player, key: str, agent: str = SENDER, **traits: Any) -> str:
    player.call(agent, p.Register(key, **{"name": key, **traits}))
    player.host(p.Connect(key))
    return key


def message(player: Player, source: str, target: str, text: str | None = None) -> p.Landed | None:
    agent = _in_turn(player, len(player.world.history.events))
    return player.offer(agent, p.SendMessage(source, target, text or player.new_text()))
