"""Tells whether a wait that never ended has missed mail, or had none to wake it."""

from typing import Any

from mailwright_conformance.limits import FAILED_HANDOVERS
from mailwright_sim.execution.history import Call, History
from mailwright_sim.protocol import (
    Claim,
    Claimed,
    Dismiss,
    Release,
    Retry,
    Send,
    Sent,
    Tamper,
    WaitMail,
)


def mail_awaits_a_waiter(history: History) -> bool:
    """Whether mail was sent or released for an agent that still waits, and was not taken since."""
    calls = [event for event in history.events if isinstance(event, Call)]
    awaited = {
        c.request.recipient for c in calls if isinstance(c.request, WaitMail) and c.ended is None
    }
    takers = [
        (c.request.recipient, c.ended)
        for c in calls
        if isinstance(c.request, Claim | Dismiss | Tamper)
    ]
    for number, call in enumerate(calls):
        if call.result is not None and (to := _left_mail_for(call, calls[:number])) in awaited:
            taken = (name for name, ended in takers if ended is None or ended > call.began)
            if to not in taken:
                return True
    return False


def _left_mail_for(call: Call[Any], earlier: list[Call[Any]]) -> str | None:
    """The recipient for whom this call surely made a message pending, if it did."""
    match call.request:
        case Send(to=to):
            known = {id for each in earlier for id in _ids_seen(to, each)}
            return to if known.isdisjoint(_ids_seen(to, call)) else None
        case Retry(to):
            return to
        case Release(to, id) if _most_handovers(to, id, earlier) < FAILED_HANDOVERS:
            return to
    return None


def _ids_seen(recipient: str, call: Call[Any]) -> list[str]:
    match call.request, call.result:
        case Send(to=to), Sent(id) if to == recipient:
            return [id]
        case Claim(to), Claimed(messages) if to == recipient:
            return [message.id for message in messages]
    return []


def _most_handovers(recipient: str, id: str, calls: list[Call[Any]]) -> int:
    """How often a message may have been claimed since its last retry."""
    count = 0
    for call in calls:
        if call.request == Retry(recipient, id) and call.result is not None:
            count = 0
        elif isinstance(call.request, Claim) and call.request.recipient == recipient:
            count += not call.result or id in _ids_seen(recipient, call)
    return count
