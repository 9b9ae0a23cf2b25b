"""Every request that names a message, on a message of every status."""

import itertools

from mailwright_conformance.limits import FAILED_HANDOVERS
from mailwright_conformance.workloads.player import AGENTS, Player
from mailwright_conformance.workloads.tours.tour import RECEIVER, Tour, send
from mailwright_sim import protocol as p

_Change = type[p.Confirm | p.Release | p.Dismiss | p.Retry]

_RULES: dict[_Change, str] = {
    p.Confirm: "crash.handover",
    p.Release: "crash.handover",
    p.Retry: "crash.handover",
    p.Dismiss: "dismiss.unread",
}
_WAYS: dict[str, list[type[p.Claim] | _Change]] = {
    "pending": [],
    "claimed": [p.Claim],
    "delivered": [p.Claim, p.Confirm],
    "released": [p.Claim, p.Release],
    "dismissed": [p.Dismiss],
    "set-aside": [p.Claim, p.Release] * FAILED_HANDOVERS,
}
"""How a message gets to each status."""


def _every_change_in_every_status(player: Player) -> None:
    changes = [change for change, rule in _RULES.items() if player.can(rule)]
    for status, change, agent in itertools.product(_WAYS, changes, AGENTS):
        to = f"{status}-{change.__name__.lower()}-{AGENTS.index(agent)}"
        if id := send(player, "hello", to):
            for step in _WAYS[status]:
                if issubclass(step, p.Claim):
                    player.offer(RECEIVER, p.Claim(to))
                elif step in changes:
                    player.offer(RECEIVER, step(to, id))
            player.offer(agent, change(to, id))


MAILBOX = [Tour(_every_change_in_every_status)]
