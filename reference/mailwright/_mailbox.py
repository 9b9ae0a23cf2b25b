"""The library's front door: all the mailboxes of one store."""

import os
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Self

from mailwright import _config
from mailwright import _rules as rules
from mailwright._config import Inbound, Settings
from mailwright._errors import MailwrightError, Refused
from mailwright._handover import Claim, Desk, Fits
from mailwright._records import CLAIMED, Entry, LiveRun, Message, Sent, Unreadable, checksum
from mailwright._run import Run
from mailwright._stores import open_store
from mailwright._stores.interface import Store
from mailwright._taint import Taint
from mailwright._waiting import Waiter

if TYPE_CHECKING:
    from random import Random

# A store announces mail, but not a changed config or a claimer's death. A wait looks for those.
RECHECK_SECONDS = 1.0
RECHECK_CLAIMER_SECONDS = 0.2

# A hook starts a run at every poll, so such a run's taint is kept in its id and not in the store.
_UNTRACKED = "-untracked"


def open_mailbox() -> "Mailbox":
    """Open the store that the global config names. Later changes to its settings take effect."""
    import warnings

    for warning in _config.project_warnings():
        warnings.warn(warning, stacklevel=2)
    return from_config(_config.load_config())


def from_config(config: _config.Config) -> "Mailbox":
    return Mailbox(open_store(config.store, config.directory), _config.LiveSettings(config))


class Mailbox:
    """Safe across threads and fork. An agent should send and receive through `run`.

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
        self._clock = clock or store.now
        self._random_bytes = random.randbytes if random else os.urandom
        self._desk = Desk(store, self._clock)
        self._waiter = Waiter(store)
        self._runs: dict[Run, None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End every run, give back what is claimed and unconfirmed, and close the store."""
        for run in list(self._runs):
            run.close()
        self._desk.close()
        self._waiter.close()
        self._store.close()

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
            session = self._new_id(self._clock()) + ("" if tracks_taint else _UNTRACKED)
        return Run(
            self,
            producer,
            session if identity else None,
            resumed=resumed,
            scheduled=scheduled,
            inbound=inbound,
            messages=messages,
            has_tool=rules.allows_tool(messages, allowlist),
            tracks_taint=tracks_taint and not (session or "").endswith(_UNTRACKED),
            listed=listed,
        )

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
        settings = self._open(to)
        rules.check_name(sender)
        rules.check_body(body, settings)
        rules.check_reply_to(reply_to)
        now = self._clock()
        message = Message(
            self._new_id(now),
            checksum(body),
            sender=sender,
            sender_session=session,
            to=to,
            body=body,
            reply_to=reply_to,
            taint=rules.stamp(taint),
            sent_at=now,
        )
        with self._store.mail.transaction(to, durable=True) as transaction:
            entries = transaction.entries()
            if alike := [entry.id for entry in entries if rules.may_repeat(message, entry)]:
                for earlier in transaction.load(alike):
                    if isinstance(earlier, Message) and rules.repeats(message, earlier):
                        return Sent(earlier, duplicate=True)
            rules.check_room(to, entries, settings)
            transaction.add(message)
        return Sent(message)

    def claim(self, recipient: str, *, limit: int | None = None, fits: Fits | None = None) -> Claim:
        """Take mail from outside a run, whatever the inbound policy. See `Run.claim`."""
        rules.check_name(recipient)
        settings = self.settings()
        if limit != 0:
            rules.check_switch(settings)
        return self._desk.fill(Claim(self._desk, recipient, settings), limit, fits)

    def wait(self, recipient: str, timeout_seconds: float | None = None) -> bool:
        """Block until there is mail to claim. False if the time ran out first."""
        self._open(recipient)
        return self._waiter.wait(recipient, lambda: self._next_look(recipient), timeout_seconds)

    def dismiss(self, recipient: str, id: str) -> None:
        """Resolve a pending or set-aside message without delivering it. It stays on file."""
        now = self._clock()
        self._change(recipient, id, lambda entry: rules.dismissed(entry, now))

    def retry(self, recipient: str, id: str) -> None:
        """Offer a set-aside message again."""
        self._change(recipient, id, rules.retried)

    def messages(self, recipient: str, *, resolved: bool = False) -> list[Message]:
        """What waits, in order. With `resolved`, also what was delivered or dismissed."""
        self._open(recipient)
        return list(self._desk.standings(self._store.mail.read(recipient, resolved=resolved)))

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
        return self._desk.standings(found)[0]

    def unreadable(self, recipient: str) -> list[Unreadable]:
        """The records in a mailbox that are not messages. None is ever deleted."""
        self._open(recipient)
        return list(self._store.mail.unreadable(recipient))

    def recipients(self) -> list[str]:
        rules.check_switch(self.settings())
        return list(self._store.mail.recipients())

    def is_full(self, recipient: str) -> bool:
        settings = self._open(recipient)
        return rules.is_full(self._store.mail.peek(recipient), settings)

    def producers(self) -> set[str]:
        """The names that have had a run here, or were given to `note_producer`."""
        rules.check_switch(self.settings())
        return set(self._store.mail.producers())

    def note_producer(self, name: str) -> None:
        self._open(name)
        self._store.mail.note_producer(name)

    def roster(self) -> list[LiveRun]:
        rules.check_switch(self.settings())
        runs = {(run.producer, run.session): run for run in self._store.mail.roster()}
        return [runs[key] for key in sorted(runs)]

    def _open(self, recipient: str) -> Settings:
        settings = self.settings()
        rules.check_switch(settings)
        rules.check_name(recipient)
        return settings

    def _new_id(self, now: datetime) -> str:
        digits = now.astimezone(UTC).isoformat()[:19].replace("-", "").replace(":", "")
        return f"{digits}-{self._random_bytes(4).hex()}"

    def _change(self, recipient: str, id: str, change: Callable[[Entry], Entry]) -> None:
        settings = self._open(recipient)
        with self._store.mail.transaction(recipient, durable=True) as transaction:
            found = [entry for entry in transaction.entries([id]) if entry.id == id]
            if not found:
                raise Refused("not-pending", f"{id!r:.80} is not waiting in mailbox {recipient}")
            transaction.update([change(self._desk.standings(found)[0])])
            transaction.drop_resolved(rules.kept(settings))

    def _entries(self, recipient: str) -> list[Entry]:
        return list(self._desk.standings(self._store.mail.peek(recipient)))

    def _next_look(self, recipient: str) -> float:
        """0 if there is mail to claim, and otherwise how long a wait may sleep."""
        rules.check_switch(self.settings())
        entries = self._entries(recipient)
        if any(map(rules.is_claimable, entries)):
            return 0
        claimed = any(entry.status == CLAIMED for entry in entries)
        return RECHECK_CLAIMER_SECONDS if claimed else RECHECK_SECONDS
