"""The end of every run: faults have stopped, so all mail that was accepted has to come out."""

from collections.abc import Iterator
from typing import Any

from mailwright_sim import protocol as p
from mailwright_sim.execution.history import Call, Death, Drained
from mailwright_sim.execution.programs import Programs
from mailwright_sim.execution.world import World

LAST_AGENT = "last"
_RECOVERY_MS = 60_000
_SPARE_ROUNDS = 3


def recover(world: World) -> None:
    """After a death: let leases run out, and give each orphaned session a new process."""
    if not any(isinstance(event, Death) for event in world.history.events):
        return
    profile = world.history.profile
    if profile.clock:
        world.advance(max(_RECOVERY_MS, (profile.lease_ms or 0) + 1))
    for host, registration, orphaned in _sessions(world).values():
        if orphaned:
            world.call(host, registration)


def drain(world: World, programs: Programs) -> None:
    """Ask for mail until none comes, then look at what the store says is on file."""
    calls = list(_calls(world))
    sent = [call.request for call in calls if isinstance(call.request, p.Send) and not call.refusal]
    recipients = sorted({request.to for request in sent}) if world.offers("claim") else []
    sessions = _sessions(world) if world.offers("wake") and world.offers("settle") else {}
    rounds = range(len(calls) + _SPARE_ROUNDS)
    for recipient in recipients:
        all(programs.play(LAST_AGENT, programs.receive(recipient)) for _ in rounds)
    for session, (host, _, _) in sessions.items():
        if _is_in_a_turn(world, session):
            world.call(host, p.Settle(session))
        all(programs.play(host, programs.take_turn(session)) for _ in rounds)
    drained = Drained(world.now_ms, world.next_position(), recipients, list(sessions))
    world.history.events.append(drained)
    looks: list[p.Request[Any]] = [p.ListMail(recipient) for recipient in recipients]
    for look in [*looks, p.Ledger(), p.CutOffPairs()] if sessions else looks:
        if world.offers(look.op):
            world.call(LAST_AGENT, look)


def _calls(world: World) -> Iterator[Call[Any]]:
    return (event for event in world.history.events if isinstance(event, Call))


def _sessions(world: World) -> dict[str, tuple[str, p.Register, bool]]:
    """For each session its host, how it was registered, and whether that process has died."""
    found = {}
    for event in world.history.events:
        match event:
            case Call(request=p.Register() as request, refusal=None):
                found[request.session] = event.agent, request, False
            case Call(request=p.Delete(session), refusal=None):
                found.pop(session, None)
            case Death(agent):
                found = {key: (h, r, dead or h == agent) for key, (h, r, dead) in found.items()}
    return found


def _is_in_a_turn(world: World, session: str) -> bool:
    for call in reversed(list(_calls(world))):
        if getattr(call.request, "session", None) == session and call.result is not None:
            if isinstance(call.result, p.Turn) and call.result.started:
                return True
            if isinstance(call.request, p.Settle | p.Finish | p.Register):
                return False
    return False
