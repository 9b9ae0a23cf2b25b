"""Counts how often an execution reached each limit, going by the backend's own replies."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from mailwright_sim import protocol as p
from mailwright_sim.execution.history import Call, History

_REFUSALS = {
    "full": "pending cap",
    "too-large": "size limit",
    "interlock": "interlock",
    "rate": "empty bucket",
    "duplicate": "duplicate window",
    "hops": "hop limit",
    "cut-off": "breaker",
}


def limits_reached(history: History) -> Counter[str]:
    sent: dict[tuple[str, str], bool] = {}
    calls = (event for event in history.events if isinstance(event, Call))
    return Counter(limit for call in calls for limit in _met_by(call, sent))


def _met_by(call: Call[Any], sent: dict[tuple[str, str], bool]) -> Iterator[str]:
    """The limits that this call's reply shows.

    `sent` has each message so far, by recipient and id. Its value is True while the message is
    finished and has not been counted as pruned.
    """
    if call.refusal in _REFUSALS:
        yield _REFUSALS[call.refusal]
    match call.request, call.result:
        case p.Send(to=to), p.Sent(id):
            if (to, id) in sent:
                yield "duplicate of pending mail"
            sent[to, id] = False
        case p.Confirm(to, id) | p.Dismiss(to, id), p.Result():
            sent[to, id] = True
        case p.Claim(), p.Claimed(messages):
            yield from ("redelivery" for mail in messages if mail.redelivery)
        case p.ListMail(recipient), p.Listing(entries):
            listed = {entry.id for entry in entries}
            for (to, id), finished in sent.items():
                if finished and to == recipient and id not in listed:
                    sent[to, id] = False
                    yield "keep"
            if any(entry.status == "set-aside" for entry in entries):
                yield "set aside"
        case p.PollRead(), p.Reading(waiting=None, running=True):
            yield "read wait"
        case p.Ledger(), p.Records(records) if any(r.event == "suppressed" for r in records):
            yield "refusal quota"
        case _, p.Arrivals(envelopes, notices):
            yield from ("redelivery" for envelope in envelopes if envelope.redelivery)
            yield from ("expiry" for notice in notices if notice.outcome == "expired")
