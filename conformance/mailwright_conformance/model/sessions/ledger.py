"""Whether the ledger agrees with what happened."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

from mailwright_conformance.limits import MINUTE_MS, RECORDED_REFUSALS, RETENTION_MS
from mailwright_conformance.model.base import is_unnamed
from mailwright_conformance.model.moments import Moment
from mailwright_conformance.model.sessions.arrivals import note_ending
from mailwright_conformance.model.sessions.lifetime import expire_overdue, may_be_offered_again
from mailwright_conformance.model.sessions.state import Letter, Sessions
from mailwright_sim import protocol as p
from mailwright_sim.story import brief

_ENDINGS = ("delivered", "expired", "undeliverable")


def ledger(state: Sessions, at: Moment, request: object, result: p.Records | None) -> None:
    """It is only held to be complete and current where it overlaps no other call."""
    if not state.admits(at) or result is None or not at.alone:
        return
    expire_overdue(state, at)
    by_id: dict[str, list[p.Record]] = defaultdict(list)
    for record in result.records:
        if record.event == "accepted" or record.event in _ENDINGS:
            by_id[record.id or ""].append(record)
    for id, (first, *_) in by_id.items():
        if state.identify(id, first.sender, first.target, first.text) is None:
            _disagree(state, at, "records only of messages that were accepted", brief(first))
    for id, letter in state.letters.items():
        records = by_id.get(id, [])
        if state.elapsed_ms(letter.sent, at).most < RETENTION_MS or not state.terms.profile.clock:
            _check_acceptance(state, at, id, letter, records)
            _check_ending(state, at, id, letter, records)
        elif any(record.event == "accepted" for record in records):
            _check_retention(state, at, letter)
    senders = {r.sender for r in result.records if r.event in ("refused", "suppressed")}
    for sender in sorted(senders | state.terms.refused.keys()):
        _check_refusals(state, at, sender, [r for r in result.records if r.sender == sender])


def _disagree(state: Sessions, at: Moment, expected: str, actual: str, *culprits: int) -> None:
    if "ledger.record" in state.claimed:
        state.breach(at.mishap or "ledger.record", expected, actual, *culprits)


def _check_acceptance(
    state: Sessions, at: Moment, id: str, letter: Letter, records: list[p.Record]
) -> None:
    accepted, sent = [r for r in records if r.event == "accepted"], letter.sent.began
    if len(accepted) != 1 and (accepted or letter.stage != "unsure" or not is_unnamed(id)):
        expected = f"one `accepted` record of {brief(letter.text)}"
        _disagree(state, at, expected, f"there are {len(accepted)}", sent)
    for record in records:
        target = record.target if is_unnamed(letter.target) else letter.target
        if (record.sender, record.target) != (letter.sender, target):
            expected = f"sender={brief(letter.sender)} target={brief(target)}"
            _disagree(state, at, expected, brief(record), sent)
    for record in accepted:
        landing = letter.landing if letter.kind == "message" else record.landing
        if letter.kind != "reply" and (record.text, record.landing) != (letter.text, landing):
            expected = f"text={brief(letter.text)} landing={landing!r}"
            _disagree(state, at, expected, brief(record), sent)


def _check_ending(
    state: Sessions, at: Moment, id: str, letter: Letter, records: list[p.Record]
) -> None:
    endings = [record.event for record in records if record.event in _ENDINGS]
    culprits = letter.sent.began, letter.changed.began
    due = [letter.stage] if letter.stage in _ENDINGS else []
    if endings == due:
        return
    expected = f"the ledger ends {brief(letter.text)} with {' and '.join(due) or 'nothing yet'}"
    actual = f"it has {' and '.join(endings) or 'no ending'}"
    if endings == ["expired"] and letter.stage != "delivered":
        note_ending(state, at, id, "expired")
        state.move(id, at, "expired")
    elif endings == ["undeliverable"] and letter.stage != "delivered":
        note_ending(state, at, id, "undeliverable")
        state.move(id, at, "undeliverable")
    elif endings == ["delivered"] and may_be_offered_again(state, at, letter):
        state.move(id, at, "delivered")
    elif not endings and letter.stage != "delivered" and id not in state.terms.noticed:
        state.breach(at.mishap or "expiry.held", expected, actual, *culprits)
    else:
        _disagree(state, at, expected, actual, *culprits)


def _check_retention(state: Sessions, at: Moment, letter: Letter) -> None:
    written = datetime.fromtimestamp(letter.sent.highest_ms / 1000, UTC)
    later = written.replace(day=28) + timedelta(days=4)
    month_ends_ms = datetime(later.year, later.month, 1, tzinfo=UTC).timestamp() * 1000
    if at.now_ms - month_ends_ms >= RETENTION_MS:
        expected = f"the records of {written:%Y-%m} are gone"
        state.breach("ledger.retention", expected, "they are there", letter.sent.began)


def _check_refusals(state: Sessions, at: Moment, sender: str, records: list[p.Record]) -> None:
    """A minute may be the calendar's, start at a refusal, or slide."""
    refusals = [each for each in state.terms.refused.get(sender, ()) if each.ended < at.began]
    dubious = [each for each in state.terms.dubious.get(sender, ()) if each.began < at.began]
    codes = Counter(record.refusal for record in records if record.event == "refused")
    recorded, most = codes.total(), len(refusals) + len(dubious)
    counted = recorded + sum(r.count or 0 for r in records if r.event == "suppressed")
    actual = f"{recorded} are recorded, and {counted - recorded} more counted"
    expected = f"the ledger knows of {len(refusals)} refusals to {brief(sender)}"
    culprits = [each.began for each in refusals[-1:]]
    if counted > most:
        _disagree(state, at, expected, actual, *culprits)
    clock = state.terms.profile.clock
    if not refusals or (clock and state.elapsed_ms(refusals[0], at).most >= RETENTION_MS):
        return
    over = state.is_within(MINUTE_MS + 1, refusals[-1], at) is False
    if (over or most <= RECORDED_REFUSALS) and counted < len(refusals):
        _disagree(state, at, expected, actual, *culprits)
    if recorded < min(len(refusals), RECORDED_REFUSALS - len(dubious)):
        _disagree(state, at, "a record of each of the first 30 refusals", actual, *culprits)
    due: Counter[str | None] = Counter(each.refusal for each in refusals)
    if most <= RECORDED_REFUSALS and (missing := due - codes):
        _disagree(state, at, f"a record of the refusal {next(iter(missing))}", brief([*codes]))
    minutes = len({each.now_ms // MINUTE_MS for each in (*refusals, *dubious)})
    if clock and not at.stepped_back and recorded > RECORDED_REFUSALS * minutes:
        _disagree(state, at, "at most 30 refusals a minute are recorded", actual, *culprits)
