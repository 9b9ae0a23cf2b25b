"""`Mailbox`, the library's entry point: it sends, claims and manages the mail of one store."""

import os
from collections.abc import Callable, Collection
from datetime import datetime
from typing import TYPE_CHECKING, Self

from mailwright._common.config import (
    Config,
    Inbound,
    LiveSettings,
    Settings,
    load_config,
    project_warnings,
)
from mailwright._common.errors import MailwrightError, Refused
from mailwright._common.records import Entry, LiveRun, Message, Sent, Unreadable
from mailwright._common.taints import Taint
from mailwright._mailbox import rules
from mailwright._mailbox.claims import Claim, ClaimState, Fits
from mailwright._mailbox.core import MailboxCore
from mailwright._mailbox.run import Run
from mailwright._stores.interface.store import Store
from mailwright._stores.registry import STORES, open_store

if TYPE_CHECKING:
    from random import Random

# Ends the session id of a run that tracks no taint. A hook starts such a run at every poll, and
# marking the id saves writing its taint to the store each time.
_UNTRACKED = "-untracked"


def open_mailbox() -> "Mailbox":
    """Open the store that the global config names. Later changes to its settings take effect."""
    import warnings

    for warning in project_warnings():
        warnings.warn(warning, stacklevel=2)
    return from_config(load_config(STORES))


def from_config(config: Config) -> "Mailbox":
    """Open the store that a loaded config names."""
    return Mailbox(open_store(config.store, config.directory), LiveSettings(config))


class Mailbox:
    """All the mailboxes of one store. An agent should send and receive through `run`.

    It is safe across threads and fork.

    `settings` is a value, or a function that is asked at each call. Time comes from `clock`, by
    default the store's, and ids from `random`, by default the operating system's.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings | Callable[[], Settings],
        *,
        clock: Callable[[], datetime] | None = None,
        random: "Random | None" = None,
    ) -> None:
        self.settings = settings if callable(settings) else lambda: settings
        self._store = store
        self._core = MailboxCore(
            store, self.settings, clock or store.now, random.randbytes if random else os.urandom
        )
        self._runs: dict[Run, None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End every run, give back what is claimed and unconfirmed, and close the store."""
        for run in list(self._runs):
            run.close()
        self._core.close()

    def run(
        self,
        producer: str,
        *,
        session: str | None = None,
        scheduled: bool = False,
        inbound: Inbound | None = None,
        identity: bool = True,
        messages: bool = True,
        allowlist: Collection[str] | None = None,
        tracks_taint: bool = True,
        listed: bool = True,
    ) -> Run:
        """Start a run of `producer`, or resume the conversation `session` with its taint.

        `scheduled` says that no person drives it, and `inbound` overrides the config's policy.
        Without `identity` or `messages` it neither sends nor receives. An `allowlist` names the
        tools that it may use. A host that cannot see what its model reads turns `tracks_taint`
        off, and the run counts as private and untrusted. A `listed` run is on the roster.
        """
        rules.check_name(producer)
        if session is not None:
            rules.check_session(session)
        resumed = session is not None
        if identity and not resumed:
            session = self._core.new_id(self._core.clock()) + ("" if tracks_taint else _UNTRACKED)
        run = Run(
            self._core,
            producer,
            session if identity else None,
            resumed=resumed,
            scheduled=scheduled,
            inbound=inbound,
            messages=messages,
            has_tool=rules.allows_tool(messages, allowlist),
            tracks_taint=tracks_taint and not (session or "").endswith(_UNTRACKED),
            listed=listed,
            on_close=lambda ended: self._runs.pop(ended, None),
        )
        self._runs[run] = None
        return run

    def send(
        self,
        to: str,
        body: str,
        *,
        sender: str,
        reply_to: str | None = None,
        taint: Taint | None = None,
        session: str | None = None,
    ) -> Sent:
        """Send from outside a run. Without a `taint`, the message is private and untrusted."""
        return self._core.send(
            to, body, sender=sender, reply_to=reply_to, taint=taint, session=session
        )

    def claim(self, recipient: str, *, limit: int | None = None, fits: Fits | None = None) -> Claim:
        """Take mail from outside a run, whatever the inbound policy. See `Run.claim`."""
        rules.check_name(recipient)
        settings = self.settings()
        if limit != 0:
            rules.check_switch(settings)
        state = ClaimState(recipient, settings)
        self._core.claims.fill(state, limit, fits)
        return Claim(self._core.claims, state)

    def wait(self, recipient: str, timeout_seconds: float | None = None) -> bool:
        """Block until there is mail to claim. False if the time ran out first."""
        self._core.check_access(recipient)
        core = self._core
        return core.waiter.wait(recipient, lambda: core.sleep_seconds(recipient), timeout_seconds)

    def dismiss(self, recipient: str, id: str) -> None:
        """Resolve a pending or set-aside message without delivering it. It stays on file."""
        now = self._core.clock()
        self._change(recipient, id, lambda entry: rules.dismissed(entry, now))

    def retry(self, recipient: str, id: str) -> None:
        """Offer a set-aside message again."""
        self._change(recipient, id, rules.retried)

    def messages(self, recipient: str, *, resolved: bool = False) -> list[Message]:
        """What waits, in order. With `resolved`, also what was delivered or dismissed."""
        self._core.check_access(recipient)
        return list(
            self._core.claims.without_dead_claims(
                self._store.mail.read(recipient, resolved=resolved)
            )
        )

    def find(self, start: str) -> Message:
        """The one message whose id, or the random part of it, starts like this."""
        rules.check_switch(self.settings())
        searchable = start.isascii() and start.isprintable() and start
        found = [
            message
            for message in (self._store.mail.search(start) if searchable else ())
            if message.id.startswith(start) or message.id.rpartition("-")[2].startswith(start)
        ]
        found = [message for message in found if message.id == start] or found
        if not found:
            raise MailwrightError(f"no message has an id that starts with {start!r:.80}")
        if len(found) > 1:
            some = ", ".join(message.id for message in found[:3])
            raise MailwrightError(f"{start!r} fits {len(found)} messages, such as {some}")
        return self._core.claims.without_dead_claims(found)[0]

    def unreadable(self, recipient: str) -> list[Unreadable]:
        """The records in a mailbox that are not messages. None is ever deleted."""
        self._core.check_access(recipient)
        return list(self._store.mail.unreadable(recipient))

    def recipients(self) -> list[str]:
        """The names that have a mailbox, sorted."""
        rules.check_switch(self.settings())
        return list(self._store.mail.recipients())

    def is_full(self, recipient: str) -> bool:
        """Whether a mailbox has reached `pending_cap`, so that it refuses mail."""
        settings = self._core.check_access(recipient)
        return rules.is_full(self._store.mail.peek(recipient), settings)

    def producers(self) -> set[str]:
        """The names that have had a run here, or were given to `note_producer`."""
        rules.check_switch(self.settings())
        return set(self._store.mail.producers())

    def note_producer(self, name: str) -> None:
        """Remember that a producer of this name exists."""
        self._core.check_access(name)
        self._store.mail.note_producer(name)

    def roster(self) -> list[LiveRun]:
        """The runs that are alive now, sorted by producer and session."""
        rules.check_switch(self.settings())
        runs = {(run.producer, run.session): run for run in self._store.mail.roster()}
        return [runs[key] for key in sorted(runs)]

    def _change(self, recipient: str, id: str, change: Callable[[Entry], Entry]) -> None:
        """Apply a rule to one unresolved message, under the lock."""
        settings = self._core.check_access(recipient)
        with self._store.mail.transaction(recipient, durable=True) as transaction:
            found = [entry for entry in transaction.entries([id]) if entry.id == id]
            if not found:
                raise Refused("not-pending", f"{id!r:.80} is not waiting in mailbox {recipient}")
            transaction.update([change(self._core.claims.without_dead_claims(found)[0])])
            transaction.drop_resolved(rules.kept(settings))
