"""A run: one lifetime of an agent's conversation. It sends, claims, and tracks its own taint."""

import os
from collections.abc import Callable
from typing import Self, get_args

from msgspec.structs import replace

from mailwright._common.config import Inbound, Settings
from mailwright._common.errors import MailwrightError
from mailwright._common.records import Delivery, LiveRun, Sent
from mailwright._common.taints import CLEAN, UNKNOWN, Taint
from mailwright._mailbox import rules
from mailwright._mailbox.claims import Claim, ClaimState, Fits
from mailwright._mailbox.core import MailboxCore
from mailwright._mailbox.tool import Tool
from mailwright._stores.interface.presence import Presence

RECHECK_POLICY_SECONDS = 1.0


class Run:
    """One run of a producer, made by `Mailbox.run`. Set `planning` during its planning phase."""

    def __init__(
        self,
        core: MailboxCore,
        producer: str,
        session: str | None,
        *,
        resumed: bool,
        scheduled: bool,
        inbound: Inbound | None,
        messages: bool,
        has_tool: bool,
        tracks_taint: bool,
        listed: bool,
        on_close: Callable[["Run"], object],
    ) -> None:
        if inbound not in (None, *get_args(Inbound)):
            raise ValueError(f"inbound must be one of {get_args(Inbound)} or None, not {inbound!r}")
        self.producer = producer
        self.session = session
        self.planning = False
        self._core = core
        self._on_close = on_close
        self._ended = False
        self._mail = core.store.mail
        self._scheduled = scheduled
        self._inbound = inbound
        self._messages = messages
        self._has_tool = has_tool
        # Threads only ever append to these, so that none can undo another's work.
        self._taints_read = [CLEAN if tracks_taint else UNKNOWN]
        self._taints_stored = [CLEAN]
        self._roster_presences: list[Presence] = []
        self._roster_entry: LiveRun | None = None
        if session and resumed:
            self._taints_stored.append(self._mail.conversation_taint(session))
            self._add_taint(self._taints_stored[-1])
        elif not tracks_taint:
            self._taints_stored.append(UNKNOWN)
        if session and listed:
            self._roster_entry = LiveRun(producer, session, os.getpid(), core.clock())
            self._mail.note_producer(producer)
            self._roster_presences.append(self._mail.join(self._roster_entry))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Leave the roster, and give back what is claimed and unconfirmed."""
        self._ended = True
        self._on_close(self)
        self._core.claims.abandon_all_of(self)
        while self._roster_presences:
            self._roster_presences.pop().close()

    @property
    def tool(self) -> Tool | None:
        """The `message_send` tool, if this run may have it now."""
        settings = self._core.settings()
        return Tool(self.send) if self._has_tool and self._takes_part(settings) else None

    @property
    def holding(self) -> bool:
        """Whether the inbound policy leaves mail pending."""
        return not rules.accepts(self._policy(self._core.settings()))

    @property
    def warnings(self) -> list[str]:
        """What to tell the person about the settings when the run starts."""
        settings = self._core.settings()
        return rules.start_warnings(self._policy(settings)) if self._takes_part(settings) else []

    @property
    def taint(self) -> Taint:
        """All that the conversation has read so far, the mail that it claimed included."""
        total = CLEAN
        for taint in self._taints_read:
            total = rules.merged(total, taint)
        return total

    def waiting(self) -> int:
        """How many messages are pending. A run that starts `holding` should tell its person."""
        if not self._takes_part(self._core.settings()):
            return 0
        return sum(map(rules.is_claimable, self._core.entries(self.producer)))

    def mark_read(self, *, private: bool = False, untrusted: bool = False) -> None:
        """Record what the conversation reads, before the model sees it."""
        self._add_taint(Taint(bool(private), bool(untrusted)))

    def check_outward(self, *, model_chosen: bool = True) -> None:
        """Ask the interlock before anything leaves the machine. Raises `Refused` if it may not."""
        rules.check_outward(self.taint, model_chosen)

    def send(self, to: str, body: str, reply_to: str | None = None) -> Sent:
        """Send as this run's producer, with its conversation's taint."""
        rules.check_may_send(self.session, self._has_tool, self.planning)
        self._stay_listed()
        return self._core.send(
            to,
            body,
            sender=self.producer,
            reply_to=reply_to,
            taint=self.taint,
            session=self.session,
        )

    def claim(
        self, *, stopping: bool = False, limit: int | None = None, fits: Fits | None = None
    ) -> Claim:
        """Take mail at the top of a turn. Its taint is in the conversation when this returns.

        It takes at most `limit` messages, and stops at the first that `fits` turns down. `fits`
        runs under the mailbox's lock, and is for measuring only. The claim is empty while messages
        are off, while the run holds mail, and when it is `stopping`.
        """
        self._stay_listed()
        settings, claims = self._core.settings(), self._core.claims
        state = ClaimState(self.producer, settings, self.session, owner=self)
        if self._takes_part(settings) and rules.may_claim(self._policy(settings), stopping):
            claims.fill(state, limit, fits)
        try:
            self._add_taint_of(state.deliveries)
        except BaseException:
            claims.abandon(state)
            raise
        return Claim(claims, state)

    def wait(self, timeout_seconds: float | None = None) -> bool:
        """Block until `claim` has something to take. False if the time ran out first."""
        return self._core.waiter.wait(self.producer, self._sleep_seconds, timeout_seconds)

    async def wait_async(self, timeout_seconds: float | None = None) -> bool:
        """As `wait`, under asyncio. It claims nothing, so cancelling it loses nothing."""
        waiter = self._core.waiter
        return await waiter.wait_async(self.producer, self._sleep_seconds, timeout_seconds)

    def _policy(self, settings: Settings) -> Inbound:
        return rules.inbound(settings, self.producer, self._inbound, self._scheduled)

    def _takes_part(self, settings: Settings) -> bool:
        return rules.takes_part(settings, self.session, self._messages)

    def _sleep_seconds(self) -> float:
        """How long a wait may sleep before it checks again: 0 if there is mail to claim."""
        self._stay_listed()
        settings = self._core.settings()
        if self._takes_part(settings) and rules.accepts(self._policy(settings)):
            return self._core.sleep_seconds(self.producer)
        return RECHECK_POLICY_SECONDS

    def _add_taint_of(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            self._add_taint(delivery.message.taint)

    def _add_taint(self, arriving: Taint) -> None:
        """Add to the conversation's taint, and store it, so that a resumed run has it too."""
        if arriving not in self._taints_read:
            self._taints_read.append(arriving)
        if self.session and (taint := self.taint) not in self._taints_stored:
            self._mail.add_conversation_taint(self.session, taint)
            self._taints_stored.append(taint)

    def _stay_listed(self) -> None:
        """Raise if the run has ended. Rejoin the roster after a fork or a lost connection."""
        if self._ended:
            raise MailwrightError("this run has ended")
        if self._roster_entry and self._roster_presences and self._roster_presences[-1].ended:
            self._roster_presences.append(
                self._mail.join(replace(self._roster_entry, pid=os.getpid()))
            )
