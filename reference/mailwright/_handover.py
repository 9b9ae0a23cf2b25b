"""Delivery in three steps: claim, hand over, confirm.

Each claim is held by a presence of its own. Closing that cannot fail and needs no write, so
whatever goes wrong, the claim's messages can always be given back.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from mailwright import _rules as rules
from mailwright._config import Settings
from mailwright._errors import MailwrightError, Refused
from mailwright._records import CLAIMED, UNREADABLE, Delivery, Entry, Unreadable
from mailwright._stores.interface import Presence, Store
from mailwright._stores.mail import MailTransaction

if TYPE_CHECKING:
    from mailwright._run import Run

Fits = Callable[[Delivery], bool]


class Claim:
    """Mail that one receiver holds, oldest first. Iterate over it for each `Delivery`.

    As a context manager it confirms on a clean exit, and releases on an exception.
    `unreadable` has the bad records that this claim found and set aside.
    """

    def __init__(
        self, desk: "Desk", recipient: str, settings: Settings, run: "Run | None" = None
    ) -> None:
        self.unreadable: list[Unreadable] = []
        self._desk = desk
        self._recipient = recipient
        self._run = run
        self._settings = settings
        self._deliveries: list[Delivery] = []
        self._held: set[str] = set()

    def __iter__(self) -> Iterator[Delivery]:
        return iter(self._deliveries)

    def __len__(self) -> int:
        return len(self._deliveries)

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
        if ids := ids or tuple(sorted(self._held)):
            self._settle(ids, handed_over=True)

    def release(self, *ids: str) -> None:
        """Offer these messages again, by default all still held. It counts as a failed handover."""
        if ids := ids or tuple(sorted(self._held)):
            try:
                self._settle(ids, handed_over=False)
            finally:
                if self._held.issubset(ids):
                    self._abandon()

    def _abandon(self) -> None:
        self._held.clear()
        if presence := self._desk.holders.pop(self, None):
            presence.close()

    def _take(self, limit: int | None, fits: Fits | None) -> None:
        desk = self._desk
        presence = desk.holders[self] = desk.spare_presence()
        with desk.store.mail.transaction(self._recipient, durable=False) as transaction:
            stored = transaction.entries()
            entries = {entry.id: entry for entry in desk.standings(stored)}
            self._deliveries, unreadable = _choose(transaction, entries, limit, fits)
            for delivery in self._deliveries:
                id = delivery.message.id
                entries[id] = rules.claimed(entries[id], presence.token)
                self._held.add(id)
            self.unreadable = [transaction.quarantine(record) for record in unreadable]
            bad = {record.id for record in unreadable}
            changed = [entries[e.id] for e in stored if entries[e.id] is not e and e.id not in bad]
            if changed:
                transaction.update(changed)
        self._finish_if_empty()

    def _settle(self, ids: Sequence[str], *, handed_over: bool) -> None:
        desk = self._desk
        now, session = desk.clock(), self._run.session if self._run else None
        with desk.store.mail.transaction(self._recipient, durable=False) as transaction:
            entries = transaction.entries(ids)
            presence = desk.holders.get(self)
            token = presence.token if presence and not presence.ended else None
            ours = [entry for entry in entries if entry.id in ids]
            ours = [entry for entry in ours if rules.holds_claim(entry, token)]
            if ours and handed_over:
                transaction.update([rules.confirmed(entry, session, now) for entry in ours])
                transaction.drop_resolved(rules.kept(self._settings))
            elif ours:
                transaction.update([rules.failed_handover(entry) for entry in ours])
        self._held.difference_update(ids)
        self._finish_if_empty()
        if lost := set(ids).difference(entry.id for entry in ours):
            raise Refused("claim-lost", f"this receiver does not hold {', '.join(sorted(lost))}")

    def _finish_if_empty(self) -> None:
        if not self._held and (presence := self._desk.holders.pop(self, None)):
            self._desk.spare.append(presence)


def _choose(
    transaction: MailTransaction, entries: dict[str, Entry], limit: int | None, fits: Fits | None
) -> tuple[list[Delivery], list[Unreadable]]:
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


class Desk:
    """Makes claims for one `Mailbox`, and keeps the presences that hold them."""

    def __init__(self, store: Store, clock: Callable[[], datetime]) -> None:
        self.store = store
        self.clock = clock
        self.holders: dict[Claim, Presence] = {}
        self.spare: list[Presence] = []

    def fill(self, claim: Claim, limit: int | None, fits: Fits | None) -> Claim:
        if limit is not None and limit < 0:
            raise ValueError("the limit is negative")
        if limit != 0 and self._needs_attention(self.store.mail.peek(claim._recipient)):
            try:
                claim._take(limit, fits)
            except BaseException:
                claim._abandon()
                raise
        return claim

    def abandon(self, run: "Run") -> None:
        for claim in list(self.holders):
            if claim._run is run:
                claim._abandon()

    def standings(self, entries: Sequence[rules.E]) -> Sequence[rules.E]:
        """Where each stands now. The store is asked once about each claimer."""
        lives: dict[str | None, bool] = {}
        for entry in entries:
            if entry.status == CLAIMED and entry.claimer not in lives:
                lives[entry.claimer] = self.store.is_present(entry.claimer or "")
        if not lives:
            return entries
        return [rules.standing(e, lives[e.claimer]) if e.status == CLAIMED else e for e in entries]

    def spare_presence(self) -> Presence:
        with contextlib.suppress(IndexError):
            while (presence := self.spare.pop()).ended:
                presence.close()
            return presence
        return self.store.presence()

    def close(self) -> None:
        for claim in list(self.holders):
            claim._abandon()
        while self.spare:
            self.spare.pop().close()

    def _needs_attention(self, entries: Sequence[Entry]) -> bool:
        for entry in entries:
            if rules.is_claimable(entry) or entry.status == UNREADABLE:
                return True
        return any(map(operator.is_not, self.standings(entries), entries))
