"""Tells whether a wait that never ended has missed mail, or had none to wake it."""

from typing import Any

from mailwright_conformance.limits import FAILED_HANDOVERS
from mailwright_sim.execution.history import Call, History
from mailwright_sim.protocol import Claim, Dismiss, Release, Retry, Send, Tamper, WaitMail


def mail_awaits_a_waiter(history: History) -> bool:
    """Whether a message was sent or released for one, and nobody took it away afterwards."""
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
    """Nobody, if it only repeated a send, or may have set its message aside."""
    match call.request:
        case Send(to=to):
            sends = (c for c in earlier if isinstance(c.request, Send) and c.request.to == to)
            return None if any(send.result == call.result for send in sends) else to
        case Retry(to):
            return to
        case Release(to, id) if _most_handovers(to, id, earlier) < FAILED_HANDOVERS:
            return to
    return None


def _most_handovers(recipient: str, id: str, calls: list[Call[Any]]) -> int:
    """Since its last retry. A claim with no answer may have been one."""
    count = 0
    for call in calls:
        if call.request == Retry(recipient, id) and call.result is not None:
            count = 0
        elif isinstance(call.request, Claim) and call.request.recipient == recipient:
            count += not call.result or any(each.id == id for each in call.result.messages)
    return count
