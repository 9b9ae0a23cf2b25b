"""A history as a timeline: one line for each thing that happened."""

from collections.abc import Collection, Iterator
from typing import Any

from mailwright_sim import protocol as p
from mailwright_sim.execution.history import Call, Drained, Event, History
from mailwright_sim.show.events import brief, tell, tell_outcome, tell_request, tell_time
from mailwright_sim.text import printable

_ROUTINE = {"confirm", "acknowledge", "register", "connect", "start_run", "list_mail", "ledger"}


def timeline(history: History, culprits: Collection[int], *, every_call: bool = False) -> str:
    """Routine calls that went well are left out, unless `every_call`. `!` marks a culprit."""
    events = [e for e in history.events if every_call or e.began in culprits or not _is_routine(e)]
    names = max((len(getattr(event, "agent", "")) for event in events), default=0)
    lines = []
    for event in events:
        agent = getattr(event, "agent", "")
        told = _in_words(event) if isinstance(event, Call) and not every_call else None
        what = told or tell(event).removeprefix(f"{agent}: ")
        mark = "!" if event.began in culprits else " "
        lines.append(printable(f"{tell_time(event.now_ms):>10} {mark} {agent:<{names}}  {what}"))
    return "\n".join(lines)


def _is_routine(event: Event) -> bool:
    if not isinstance(event, Call):
        return isinstance(event, Drained)
    match event.result:
        case p.Turn(started=False, notices=[]) | p.Pairs([]):
            return True
        case None:
            return False
    return event.request.op in _ROUTINE


def _in_words(call: Call[Any]) -> str:
    match call.request, call.result:
        case p.Send(sender, to, body), _:
            asked = f"sends {brief(body)} from {brief(sender)} to {brief(to)}"
        case p.SendMessage(_, target, text), _:
            asked = f"messages {brief(target)}: {brief(text)}"
        case p.Claim(recipient), p.Claimed(messages):
            got = "; ".join(map(_delivery, messages)) or "nothing"
            return f"claims for {brief(recipient)} → {got}"
        case _, p.Turn(started=True) as turn:
            return "; ".join(["starts a turn", *_arrivals(turn)])
        case p.Settle(), p.Result():
            return "ends its turn"
        case _:
            asked = tell_request(call.request)
    if isinstance(call.result, p.Landed):
        return f"{asked} → {call.result.landing}"
    return f"{asked} → {'ok' if isinstance(call.result, p.Sent) else tell_outcome(call)}"


def _delivery(message: p.Delivery) -> str:
    taint = message.taint
    traits = {
        "private": taint and taint.private,
        "untrusted": taint and taint.untrusted,
        "redelivered": message.redelivery,
    }
    notes = ", ".join(name for name, holds in traits.items() if holds)
    return f"{brief(message.body)} from {brief(message.sender)}" + (f" ({notes})" if notes else "")


def _arrivals(turn: p.Turn) -> Iterator[str]:
    for message in turn.messages:
        yield f"gets {brief(message.body)}"
    for notice in turn.notices:
        yield f"is told that its message ended as {notice.outcome}"
