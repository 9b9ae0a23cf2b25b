"""Delivery in three steps: claim the mail, hand it over to the model, and confirm.

- A claim is a receiver's hold on messages. Each message has at most one claimer.
- Each claim is backed by a presence of its own, and ends when that presence does.
- Closing a presence needs no write and cannot fail, so mail can always be given back.
- Nobody is told of a claimer's death. Readers check for it, and the next claim writes it down.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Self

from msgspec.structs import replace

from mailwright._common.config import Settings
from mailwright._common.errors import MailwrightError, Refused
from mailwright._common.records import CLAIMED, UNREADABLE, Delivery, Entry, Unreadable
from mailwright._mailbox import rules
from mailwright._stores.interface.mail import MailTransaction
from mailwright._stores.interface.presence import Presence
from mailwright._stores.interface.store import Store

Fits = Callable[[Delivery], bool]


class ClaimState:
    """The bookkeeping of one claim. `owner` is the run that made it, if one did."""

    def __init__(
        self, recipient: str, settings: Settings, session: str | None = None, owner: object = None
    ) -> None:
        self.recipient = recipient
        self.settings = settings
        self.session = session
        self.owner = owner
        self.deliveries: list[Delivery] = []
        self.unreadable: list[Unreadable] = []
        self.unsettled: set[str] = set()
        """The ids that are neither confirmed nor released."""


class OpenClaims:
    """Makes and settles the claims of one `Mailbox`, and keeps the presences that back them."""

    def __init__(self, store: Store, clock: Callable[[], datetime]) -> None:
        self._store = store
        self._clock = clock
        self._presences: dict[ClaimState, Presence] = {}
        self._spare: list[Presence] = []

    def fill(self, claim: ClaimState, limit: int | None, fits: Fits | None) -> None:
        """Claim the pending mail, oldest first. An empty mailbox is not even locked."""
        if limit is not None and limit < 0:
            raise ValueError("the limit is negative")
        if limit != 0 and self._needs_writing(self._store.mail.peek(claim.recipient)):
            try:
                self._take(claim, limit, fits)
            except BaseException:
                self.abandon(claim)
                raise

    def settle(self, claim: ClaimState, ids: Sequence[str], *, handed_over: bool) -> None:
        """Mark these messages delivered, or else count a failed handover for each."""
        now = self._clock()
        with self._store.mail.transaction(claim.recipient, durable=False) as transaction:
            entries = transaction.entries(ids)
            presence = self._presences.get(claim)
            token = presence.token if presence and not presence.ended else None
            ours = [entry for entry in entries if entry.id in ids]
            ours = [entry for entry in ours if rules.holds_claim(entry, token)]
            if ours and handed_over:
                transaction.update([rules.confirmed(entry, claim.session, now) for entry in ours])
                transaction.drop_resolved(rules.kept(claim.settings))
            elif ours:
                transaction.update([rules.failed_handover(entry) for entry in ours])
        claim.unsettled.difference_update(ids)
        self._finish_if_settled(claim)
        if lost := set(ids).difference(entry.id for entry in ours):
            raise Refused("claim-lost", f"this receiver does not hold {', '.join(sorted(lost))}")

    def abandon(self, claim: ClaimState) -> None:
        """End a claim without writing, just as this process's death would."""
        claim.unsettled.clear()
        if presence := self._presences.pop(claim, None):
            presence.close()

    def abandon_all_of(self, owner: object) -> None:
        for claim in list(self._presences):
            if claim.owner is owner:
                self.abandon(claim)

    def without_dead_claims(self, entries: Sequence[rules.E]) -> Sequence[rules.E]:
        """The entries, with each claim of a dead claimer counted as a failed handover."""
        lives: dict[str | None, bool] = {}
        for entry in entries:
            if entry.status == CLAIMED and entry.claimer not in lives:
                lives[entry.claimer] = self._store.is_present(entry.claimer or "")
        if not lives:
            return entries
        return [
            rules.unless_claimer_died(e, lives[e.claimer]) if e.status == CLAIMED else e
            for e in entries
        ]

    def close(self) -> None:
        for claim in list(self._presences):
            self.abandon(claim)
        while self._spare:
            self._spare.pop().close()

    def _take(self, claim: ClaimState, limit: int | None, fits: Fits | None) -> None:
        presence = self._presences[claim] = self._unused_presence()
        with self._store.mail.transaction(claim.recipient, durable=False) as transaction:
            stored = transaction.entries()
            entries = {entry.id: entry for entry in self.without_dead_claims(stored)}
            claim.deliveries, unreadable = _choose(transaction, entries, limit, fits)
            for delivery in claim.deliveries:
                id = delivery.message.id
                entries[id] = rules.claimed(entries[id], presence.token)
                claim.unsettled.add(id)
            claim.unreadable = [transaction.quarantine(record) for record in unreadable]
            bad = {record.id for record in unreadable}
            changed = [entries[e.id] for e in stored if entries[e.id] is not e and e.id not in bad]
            if changed:
                transaction.update(changed)
        self._finish_if_settled(claim)

    def _finish_if_settled(self, claim: ClaimState) -> None:
        """Keep its presence for the next claim, since making one costs several system calls."""
        if not claim.unsettled and (presence := self._presences.pop(claim, None)):
            self._spare.append(presence)

    def _unused_presence(self) -> Presence:
        with contextlib.suppress(IndexError):
            while (presence := self._spare.pop()).ended:
                presence.close()
            return presence
        return self._store.presence()

    def _needs_writing(self, entries: Sequence[Entry]) -> bool:
        """Whether there is mail to claim, a record to quarantine or a dead claim to undo."""
        for entry in entries:
            if rules.is_claimable(entry) or entry.status == UNREADABLE:
                return True
        return any(map(operator.is_not, self.without_dead_claims(entries), entries))


def _choose(
    transaction: MailTransaction, entries: dict[str, Entry], limit: int | None, fits: Fits | None
) -> tuple[list[Delivery], list[Unreadable]]:
    """Load the pending messages that fit, and the records that turn out to be unreadable."""
    suspect = [id for id, entry in entries.items() if entry.status == UNREADABLE]
    wanted = [id for id, entry in entries.items() if rules.is_claimable(entry)][:limit]
    deliveries, unreadable = [], []
    for found in transaction.load(suspect + wanted) if suspect or wanted else ():
        if isinstance(found, Unreadable):
            unreadable.append(found)
        elif found.id not in suspect:
            now = entries[found.id]
            delivery = rules.delivery(
                replace(found, status=CLAIMED, failures=now.failures, redelivery=now.redelivery)
            )
            if fits and not fits(delivery):
                break
            deliveries.append(delivery)
    return deliveries, unreadable


class Claim:
    """Mail that one receiver holds, oldest first. Iterate over it for each `Delivery`.

    As a context manager it confirms on a clean exit, and releases on an exception.
    `unreadable` has the bad records that this claim found and quarantined.
    """

    def __init__(self, claims: OpenClaims, state: ClaimState) -> None:
        self.unreadable = state.unreadable
        self._claims = claims
        self._state = state

    def __iter__(self) -> Iterator[Delivery]:
        return iter(self._state.deliveries)

    def __len__(self) -> int:
        return len(self._state.deliveries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.confirm()
        else:
            with contextlib.suppress(MailwrightError):
                self.release()

    def confirm(self, *ids: str) -> None:
        """Record that these messages, by default all that are still held, were handed over."""
        if ids := ids or tuple(sorted(self._state.unsettled)):
            self._claims.settle(self._state, ids, handed_over=True)

    def release(self, *ids: str) -> None:
        """Offer these messages again, by default all still held. It counts as a failed handover."""
        if ids := ids or tuple(sorted(self._state.unsettled)):
            try:
                self._claims.settle(self._state, ids, handed_over=False)
            finally:
                if self._state.unsettled.issubset(ids):
                    self._claims.abandon(self._state)
