"""Timed work, such as expiry and pruning. There is no daemon: each transaction does what is due."""

from mailwright._common.errors import StoreError
from mailwright.sessions._operations import delivery, recovery, starting
from mailwright.sessions._records import (
    FORMAT,
    Calendar,
    Due,
    KnownKey,
    Message,
    Refusals,
    SenderAccount,
    SessionRecord,
    Tombstone,
    Transcript,
)
from mailwright.sessions._rules import limits, reach, retention, turns
from mailwright.sessions._transaction import CALENDAR_KEY, Transaction


def catch_up(tx: Transaction) -> None:
    """Check the format, do the work that is due, and once a day drop old ledger months."""
    calendar = tx.get(Calendar, CALENDAR_KEY) or tx.put(
        CALENDAR_KEY, Calendar(format=0, next_due_ms=tx.now_ms)
    )
    if calendar.format > FORMAT:
        raise StoreError(
            f"the session records have format {calendar.format}, "
            f"and this release reads up to {FORMAT}: upgrade mailwright"
        )
    if calendar.format < FORMAT:
        recovery.upgrade(tx)
    if calendar.after_loss:
        recovery.assume_the_worst(tx)
    calendar.format, calendar.after_loss = FORMAT, False
    if calendar.next_due_ms is not None and tx.now_ms >= calendar.next_due_ms:
        _do_what_is_due(tx)
        calendar.next_due_ms = min((due.at_ms for due in tx.all(Due).values()), default=None)
    if calendar.tidied_day != retention.day_of(tx.now_ms):
        calendar.tidied_day = retention.day_of(tx.now_ms)
        months = sorted(tx.tables.months())
        tx.changes.dropped_months = [m for m in months if retention.is_past_retention(m, tx.now_ms)]


def return_mail_of_lost_sessions(tx: Transaction) -> None:
    """End the messages that were in the inbox of a session which has turned out to be lost."""
    if tx.lost_sessions:
        for id, message in tx.all(Message).items():
            if message.target in tx.lost_sessions:
                delivery.record_end(tx, id, message.sender, message.target, "undeliverable")


def delete(tx: Transaction, session: SessionRecord) -> None:
    """Delete a session, after ending its mail and lifting its cut-offs."""
    if reach.is_launched(session):
        starting.fail(tx, session, "It was deleted before it answered.")
    for mail in list(session.inbox):
        has_arrived = mail.stage == "claimed" and tx.is_live(session)
        delivery.end(tx, session, mail, "delivered" if has_arrived else "undeliverable")
    delivery.lift_cut_offs(tx, session)
    for kind in (SessionRecord, Transcript, SenderAccount):
        tx.delete(kind, session.key)
    if reach.is_launched(session):  # No host has its conversation, to register it again.
        tx.delete(KnownKey, session.key)
    else:
        tx.put(session.key, Tombstone(session.taint))


def _do_what_is_due(tx: Transaction) -> None:
    for key, due in tx.all(Due).items():
        if tx.now_ms >= due.at_ms:
            tx.delete(Due, key)
            _close_refusal_window(tx, key)
            if session := tx.session(key):
                _expire_mail(tx, session)
                _forget_if_finished(tx, session)


def _close_refusal_window(tx: Transaction, sender: str) -> None:
    """Once a sender's window ends, record how many refusals got no ledger line."""
    if not (window := tx.get(Refusals, sender)):
        return
    if tx.now_ms < (end_ms := limits.refusal_window_end_ms(window)):
        tx.remind(sender, end_ms)
        return
    if count := limits.unrecorded_refusals(window):
        tx.record("suppressed", sender=sender, count=count)
    tx.delete(Refusals, sender)


def _expire_mail(tx: Transaction, session: SessionRecord) -> None:
    for mail in turns.expired(session, tx.now_ms):
        delivery.end(tx, session, mail, "expired")
    for mail in session.inbox:
        if mail.expires_ms is not None:
            tx.remind(session.key, mail.expires_ms)


def _forget_if_finished(tx: Transaction, session: SessionRecord) -> None:
    """Delete a launched session a day after it answered."""
    if reach.is_launched(session) and session.start and session.start.finished_ms is not None:
        forget_ms = session.start.finished_ms + retention.LAUNCHED_SESSION_MS
        if tx.now_ms >= forget_ms:
            delete(tx, session)
        else:
            tx.remind(session.key, forget_ms)
