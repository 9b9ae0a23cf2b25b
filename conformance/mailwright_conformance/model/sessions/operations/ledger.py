"""Whether the ledger agrees with what happened."""

from collections import Counter, defaultdict

from mailwright_conformance.limits import MINUTE_MS, RECORDED_REFUSALS, RETENTION_MS
from mailwright_conformance.model.base import is_unnamed
from mailwright_conformance.model.moments import Moment
from mailwright_conformance.model.sessions.arrivals import note_ending
from mailwright_conformance.model.sessions.lifetime import expire_overdue, may_be_offered_again
from mailwright_conformance.model.sessions.months import month_ends_ms
from mailwright_conformance.model.sessions.state import ENDINGS, Message, Sessions
from mailwright_sim import protocol as p
from mailwright_sim.show.events import brief


def ledger(state: Sessions, at: Moment, request: object, result: p.Records | None) -> None:
    """Check the ledger against the state. One that overlaps another call is not checked."""
    if not state.admits(at) or result is None or not at.alone:
        return
    expire_overdue(state, at)
    by_id: dict[str, list[p.Record]] = defaultdict(list)
    for record in result.records:
        if record.event == "accepted" or record.event in ENDINGS:
            by_id[record.id or ""].append(record)
    for id, (first, *_) in by_id.items():
        if state.identify(id, first.sender, first.target, first.text) is None:
            _breach_ledger(state, at, "records only of messages that were accepted", brief(first))
    for id, message in state.messages.items():
        records = by_id.get(id, [])
        if _is_kept(state, at, message.sent):
            if not records:
                _check_kept(state, at, message)
            _check_acceptance(state, at, id, message, records)
            _check_ending(state, at, id, message, records)
        elif any(record.event == "accepted" for record in records):
            _check_removed(state, at, message)
    senders = {r.sender for r in result.records if r.event in ("refused", "suppressed")}
    for sender in sorted(senders | state.facts.refused.keys()):
        _check_refusals(state, at, sender, [r for r in result.records if r.sender == sender])


def _breach_ledger(state: Sessions, at: Moment, expected: str, actual: str, *culprits: int) -> None:
    if "ledger.record" in state.declared:
        state.breach(at.fault_rule or "ledger.record", expected, actual, *culprits)


def _check_acceptance(
    state: Sessions, at: Moment, id: str, message: Message, records: list[p.Record]
) -> None:
    accepted, sent = [r for r in records if r.event == "accepted"], message.sent.began
    if len(accepted) != 1 and (accepted or message.status != "unsure" or not is_unnamed(id)):
        expected = f"one `accepted` record of {brief(message.text)}"
        _breach_ledger(state, at, expected, f"there are {len(accepted)}", sent)
    for record in records:
        target = record.target if is_unnamed(message.target) else message.target
        if (record.sender, record.target) != (message.sender, target):
            expected = f"sender={brief(message.sender)} target={brief(target)}"
            _breach_ledger(state, at, expected, brief(record), sent)
    for record in accepted:
        landing = message.landing if message.kind == "message" else record.landing
        if message.kind != "reply" and (record.text, record.landing) != (message.text, landing):
            expected = f"text={brief(message.text)} landing={landing!r}"
            _breach_ledger(state, at, expected, brief(record), sent)


def _check_ending(
    state: Sessions, at: Moment, id: str, message: Message, records: list[p.Record]
) -> None:
    endings = [record.event for record in records if record.event in ENDINGS]
    culprits = message.sent.began, message.changed.began
    due = [message.status] if message.status in ENDINGS else []
    if endings == due:
        return
    expected = f"the ledger ends {brief(message.text)} with {' and '.join(due) or 'nothing yet'}"
    actual = f"it has {' and '.join(endings) or 'no ending'}"
    if endings == ["expired"] and message.status != "delivered":
        note_ending(state, at, id, "expired")
        state.move(id, at, "expired")
    elif endings == ["undeliverable"] and message.status != "delivered":
        note_ending(state, at, id, "undeliverable")
        state.move(id, at, "undeliverable")
    elif endings == ["delivered"] and may_be_offered_again(state, at, message):
        state.move(id, at, "delivered")
    elif not endings and message.status != "delivered" and not _is_only_unrecorded(state, id):
        state.breach(at.fault_rule or "expiry.held", expected, actual, *culprits)
    else:
        _breach_ledger(state, at, expected, actual, *culprits)


def _is_only_unrecorded(state: Sessions, id: str) -> bool:
    """Whether only the record is missing: a notice tells of its end, but no ledger ever does."""
    return id in state.facts.notified_ids and id not in state.facts.ended_ids


def _is_kept(state: Sessions, at: Moment, written: Moment) -> bool:
    """Whether the records of that call have to be there still."""
    retention_ms = RETENTION_MS if "ledger.retention" in state.declared else 0
    kept_until_ms = month_ends_ms(written.now_ms) + retention_ms
    return at.highest_ms < kept_until_ms or not state.facts.profile.clock


def _check_kept(state: Sessions, at: Moment, message: Message) -> None:
    """Blame `ledger.retention` if a message's records are missing after its month has ended."""
    if at.highest_ms >= month_ends_ms(message.sent.now_ms) and message.status != "unsure":
        expected = f"the records of {brief(message.text)} are kept for 90 days after their month"
        state.breach("ledger.retention", expected, "they are gone", message.sent.began)


def _check_removed(state: Sessions, at: Moment, message: Message) -> None:
    if at.now_ms >= month_ends_ms(message.sent.highest_ms) + RETENTION_MS:
        expected = f"the records of {brief(message.text)} are gone, 90 days after their month"
        state.breach("ledger.retention", expected, "they are there", message.sent.began)


def _check_refusals(state: Sessions, at: Moment, sender: str, records: list[p.Record]) -> None:
    """Check the number of refusals recorded and counted for one sender.

    The quota's minute may be a calendar minute, start at a refusal, or slide, so these are bounds.
    """
    refusals = [each for each in state.facts.refused.get(sender, ()) if each.ended < at.began]
    maybe_refused = [
        each for each in state.facts.maybe_refused.get(sender, ()) if each.began < at.began
    ]
    codes = Counter(record.refusal for record in records if record.event == "refused")
    recorded, most = codes.total(), len(refusals) + len(maybe_refused)
    counted = recorded + sum(r.count or 0 for r in records if r.event == "suppressed")
    actual = f"{recorded} are recorded, and {counted - recorded} more counted"
    expected = f"the ledger knows of {len(refusals)} refusals to {brief(sender)}"
    culprits = [each.began for each in refusals[-1:]]
    if counted > most:
        _breach_ledger(state, at, expected, actual, *culprits)
    if not refusals or at.highest_ms >= month_ends_ms(refusals[0].now_ms):
        return
    over = state.is_within(MINUTE_MS + 1, refusals[-1], at) is False
    if (over or most <= RECORDED_REFUSALS) and counted < len(refusals):
        _breach_ledger(state, at, expected, actual, *culprits)
    if recorded < min(len(refusals), RECORDED_REFUSALS - len(maybe_refused)):
        _breach_ledger(state, at, "a record of each of the first 30 refusals", actual, *culprits)
    due: Counter[str | None] = Counter(each.refusal for each in refusals)
    if most <= RECORDED_REFUSALS and (missing := due - codes):
        _breach_ledger(state, at, f"a record of the refusal {next(iter(missing))}", brief([*codes]))
    minutes = len({each.now_ms // MINUTE_MS for each in (*refusals, *maybe_refused)})
    steady = state.facts.profile.clock and not at.stepped_back
    if steady and recorded > RECORDED_REFUSALS * minutes:
        _breach_ledger(state, at, "at most 30 refusals a minute are recorded", actual, *culprits)
