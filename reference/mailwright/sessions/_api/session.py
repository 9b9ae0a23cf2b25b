"""`Session`: the calls by which a host reports its session's turns and gets its mail."""

import contextlib
from collections.abc import Collection, Iterator

from mailwright._common import safe_text, taints
from mailwright._common.errors import Refused
from mailwright._common.taints import Taint
from mailwright.sessions._api.client import RECHECK_SECONDS, StoreClient
from mailwright.sessions._api.tools import Tool, tools_for
from mailwright.sessions._api.verbs import Verbs
from mailwright.sessions._launchers import Launchers
from mailwright.sessions._operations import delivery, mentioning, starting
from mailwright.sessions._records import InboxEntry, Message, SessionRecord, Transcript
from mailwright.sessions._results import Arrivals, Envelope, Mention, Turn
from mailwright.sessions._rules import reach, reading, turns, wording
from mailwright.sessions._transaction import Transaction, channel_of


class Session:
    """A session that this process hosts, from `Sessions.register`. Give the model only `tools`."""

    def __init__(self, client: StoreClient, key: str, launchers: Launchers | None) -> None:
        self.key = key
        self.verbs = Verbs(client, key)
        self._client = client
        self._launchers = launchers

    @property
    def tools(self) -> dict[str, Tool]:
        """The four tools by name. Offer them in a turn whose `tools` is true."""
        return tools_for(self._client, self.key, self._launchers)

    @property
    def taint(self) -> Taint:
        """All that the conversation has read so far."""
        with self._hosted() as (_, session):
            return turns.taint_of(session)

    def begin_turn(self, prompt: str | None = None) -> Turn:
        """Begin a turn with all the mail that waits. A `prompt` must be a person's own words."""
        with self._hosted() as (tx, session):
            number = session.turn + session.turn_is_fetched
            turns.start_turn(session)
            session.turn = number  # A turn that a message has started becomes this one.
            messages = _hand_over(tx, session, turns.opening_mail(session))
            if prompt is None:
                return _open_turn(tx, session, messages, [])
            delivery.human_input(tx, session)
            session.prompt = reading.cut(prompt, reading.PROMPT_BYTES)
            return _open_turn(tx, session, messages, mentioning.expand(tx, session, prompt))

    def wake(self) -> Turn | None:
        """Take the turn that an incoming message has started, or return None."""
        with self._hosted() as (tx, session):
            while _has_turn_to_fetch(session):
                if messages := _hand_over(tx, session, turns.opening_mail(session)):
                    return _open_turn(tx, session, messages, [])
                turns.end_turn(session)  # Its mail was unreadable, but more may wait behind.
            return None

    def wait(self, timeout_seconds: float | None = None) -> bool:
        """Block until `wake` has a turn to give. False if the time ran out first."""
        return self._client.waiter.wait(channel_of(self.key), self._sleep_seconds, timeout_seconds)

    async def wait_async(self, timeout_seconds: float | None = None) -> bool:
        """As `wait`, under asyncio. It takes no mail, so cancelling it loses nothing."""
        waiter = self._client.waiter
        return await waiter.wait_async(channel_of(self.key), self._sleep_seconds, timeout_seconds)

    def step(self) -> Arrivals:
        """Call this between tool calls, for the mail that has come in during the turn."""
        with self._hosted() as (tx, session):
            session.turn_is_fetched = True
            return _arrivals(session, _hand_over(tx, session, turns.step_mail(session)))

    def acknowledge(self, ids: Collection[str]) -> None:
        """Record that the model has these messages. Otherwise a crash offers them again."""
        if ids:
            with self._hosted("claim-lost") as (tx, session):
                for mail in _claimed(session, ids):
                    delivery.end(tx, session, mail, "delivered")

    def release(self, ids: Collection[str]) -> None:
        """Give back messages that did not reach the model. The next turn offers them again."""
        with self._hosted("claim-lost") as (tx, session):
            _fail_handovers(tx, session, _claimed(session, ids))

    def ask(self) -> None:
        """Record that the running turn waits for its user. `human_input` ends that."""
        with self._hosted() as (_, session):
            if session.state == "running":
                session.state = "asking"

    def human_input(self) -> None:
        """Record that a person typed something. Never call this for a model or a peer."""
        with self._hosted() as (tx, session):
            delivery.human_input(tx, session)
            if session.state == "asking":
                session.state = "running"

    def mark_read(self, *, private: bool = False, untrusted: bool = False) -> None:
        """Record what the conversation reads, before the model sees it."""
        self.verbs.mark_read(private=private, untrusted=untrusted)

    def settle(self, answer: str = "") -> None:
        """End the turn. If mail waits, the next one starts at once, and `wake` has it."""
        with self._hosted() as (tx, session):
            _settle(tx, session, answer)

    def finish(self, answer: str, *, failed: bool = False) -> None:
        """As `settle`, in a started session: its starter also gets the answer, once and whole."""
        with self._hosted() as (tx, session):
            starting.answer(tx, session, answer, failed)
            _settle(tx, session, answer)

    def _sleep_seconds(self) -> float:
        with self._hosted() as (_, session):
            return 0 if _has_turn_to_fetch(session) else RECHECK_SECONDS

    @contextlib.contextmanager
    def _hosted(self, refusal: str = "not-host") -> Iterator[tuple[Transaction, SessionRecord]]:
        """A transaction and this session's record. Refuses unless this process is its host."""
        with self._client.transaction() as tx:
            session = tx.session(self.key)
            if not session:
                raise Refused(refusal, f"the session {self.key} has been deleted")
            if session.host is None or session.host != self._client.token:
                raise Refused(
                    refusal, f"this process no longer hosts {self.key}: register it again"
                )
            starting.fail_the_dead(tx)
            yield tx, session


def take_over(tx: Transaction, session: SessionRecord, token: str) -> None:
    """Make a process the session's host. The last host's turn and claims end here."""
    is_first_host = session.host is None
    session.host = token
    _fail_handovers(tx, session, [mail for mail in session.inbox if mail.stage == "claimed"])
    # A launcher's session has looked busy since it was started, and its waiters must not wake.
    if not (is_first_host and reach.is_launched(session)):
        turns.abandon_turn(session)


def _fail_handovers(tx: Transaction, session: SessionRecord, claimed: list[InboxEntry]) -> None:
    for mail in claimed:
        turns.fail_handover(mail)
        if mail.stage == "set-aside":
            tx.record("set-aside", id=mail.id, sender=mail.sender, target=session.key)
    if not reach.is_reachable(session):
        delivery.return_waiting_mail(tx, session)


def _has_turn_to_fetch(session: SessionRecord) -> bool:
    """Start a turn if mail waits, and say whether the host has yet to learn of a turn."""
    turns.start_turn_for_mail(session)
    return not session.turn_is_fetched


def _claimed(session: SessionRecord, ids: Collection[str]) -> list[InboxEntry]:
    claimed = {mail.id: mail for mail in session.inbox if mail.stage == "claimed"}
    for id in ids:
        if id not in claimed:
            raise Refused("claim-lost", f"{safe_text.one_line(id)} awaits no acknowledgement here")
    return [mail for id, mail in claimed.items() if id in ids]


def _hand_over(tx: Transaction, session: SessionRecord, mails: list[InboxEntry]) -> list[Envelope]:
    """Claim these messages for the host. One whose text is lost ends as undeliverable."""
    envelopes = []
    for mail in mails:
        if message := tx.get(Message, mail.id):
            envelopes.append(_envelope(mail, message))
            turns.hand_over(session, mail, envelopes[-1].taint)
            session.traffic_ms = tx.now_ms
        else:
            delivery.end(tx, session, mail, "undeliverable")
    return envelopes


def _envelope(mail: InboxEntry, message: Message) -> Envelope:
    taint, redelivery = taints.from_record(message.taint), mail.failed_handovers > 0
    return Envelope(
        id=mail.id,
        sender=message.sender,
        body=message.body,
        text=wording.envelope(mail.id, message, taint, redelivery),
        purpose=message.purpose,
        taint=taint,
        disclaimer=wording.has_disclaimer(message),
        redelivery=redelivery,
    )


def _arrivals(session: SessionRecord, messages: list[Envelope]) -> Arrivals:
    """These messages, with the notices that wait, which are taken off the record."""
    notices, session.notices = session.notices, []
    texts = [*map(wording.notice, notices), *(message.text for message in messages)]
    return Arrivals(messages=messages, notices=notices, text="\n\n".join(texts))


def _open_turn(
    tx: Transaction, session: SessionRecord, messages: list[Envelope], mentions: list[Mention]
) -> Turn:
    session.turn_is_fetched = True
    if messages and not session.prompt:
        session.prompt = f"a message from {messages[0].sender}"
    arrivals = _arrivals(session, messages)
    return Turn(
        messages=messages,
        notices=arrivals.notices,
        text="\n\n".join(filter(None, [arrivals.text, *(mention.text for mention in mentions)])),
        tools=reach.offers_tools(session, tx.now_ms),
        mentions=mentions,
    )


def _settle(tx: Transaction, session: SessionRecord, answer: str) -> None:
    transcript = tx.get(Transcript, session.key) or tx.put(session.key, Transcript())
    transcript.turns = reading.after_turn(transcript.turns, session.prompt, answer)
    session.prompt = ""
    turns.end_turn(session)
    turns.start_turn_for_mail(session)
