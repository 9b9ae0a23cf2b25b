"""The hook: puts mail into Claude Code's context at the top of a turn.

- Mail is confirmed only after the host has read the reply that holds it.
- Exit status 2 would block the host, so no path ends with it.
- The hook gives up after `TIME_LIMIT_SECONDS`, whatever it is waiting for.
"""

import os
import signal
import sys

import msgspec

from mailwright._common import deadline, safe_text
from mailwright._common.config import load_config, project_warnings
from mailwright._common.errors import MailwrightError
from mailwright._common.system import console, person, reader
from mailwright._hosts.batch import MailBatch
from mailwright._hosts.supported import claude
from mailwright._mailbox.mailbox import Mailbox, from_config
from mailwright._mailbox.notices import held_notice, set_aside_notices
from mailwright._mailbox.run import Run
from mailwright._stores.registry import STORES

TIME_LIMIT_SECONDS = 5
_REPORTING_SECONDS = 2  # Waits end this much sooner, to leave time to say who holds the store.
_LARGEST_EVENT_BYTES = 64 * 2**20


class _Reply:
    """The single JSON object that the hook prints. `for_person` collects notices to show."""

    def __init__(self) -> None:
        self.for_person: list[str] = []
        self.sent = False

    def send(self, event: str = "", context: str = "") -> None:
        self.sent = True
        lines = (f"mailwright: {safe_text.one_line(line)}" for line in self.for_person[:10])
        if output := claude.hook_output(event, context, "\n".join(lines)):
            write = reader.hand_over if context else console.write
            write(msgspec.json.encode(output).decode() + "\n")


def deliver(name: str) -> None:
    """Read one hook event from stdin, and answer it with the mail of the producer `name`."""
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(TIME_LIMIT_SECONDS)
    try:
        event = _read_event()
        # Subagents and launched agents inherit their user's hooks, but must not take the mail.
        is_child_agent = event.agent_id is not None or os.environ.get(person.SESSION_VARIABLE)
        if not is_child_agent and event.hook_event_name in claude.DELIVERY_EVENTS:
            _answer(name, event.hook_event_name)
    finally:
        signal.alarm(0)


def _answer(name: str, event: str) -> None:
    """Reply to the event. A failure becomes a notice to the person, with exit status 0."""
    console.check_stdout()
    reply = _Reply()
    try:
        with deadline.within(TIME_LIMIT_SECONDS - _REPORTING_SECONDS):
            _serve(name, event, reply)
    except MailwrightError as error:
        if reply.sent:
            # Any status but 0 would make the host drop the mail that it has just been given.
            console.warn(str(error))
        else:
            reply.for_person.insert(0, f"no mail was delivered: {error}")
            reply.send()


def _give_up(*_: object) -> None:
    signal.alarm(1)  # Releasing the claim may block too, so set another alarm.
    raise MailwrightError(f"gave up waiting after {TIME_LIMIT_SECONDS} seconds")


def _read_event() -> claude.HookEvent:
    content = (
        b"" if not sys.stdin or sys.stdin.isatty() else sys.stdin.buffer.read(_LARGEST_EVENT_BYTES)
    )
    try:
        # A prompt may hold half a surrogate pair, which msgspec rejects even in a skipped field.
        return msgspec.json.decode(content.replace(rb"\ud", rb"\u0"), type=claude.HookEvent)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise MailwrightError(f"expected a hook event as JSON on standard input: {error}") from None


def _serve(name: str, event: str, reply: _Reply) -> None:
    config = load_config(STORES)
    if event == claude.START_EVENT:
        reply.for_person += project_warnings()
    if not config.settings.enabled:
        reply.send()
        return
    job_producer = person.job_producer()
    with from_config(config) as mailbox:
        run = mailbox.run(
            job_producer or name, scheduled=bool(job_producer), tracks_taint=False, listed=False
        )
        reply.for_person += _notices(mailbox, run, event)
        batch = MailBatch(claude.HOOK_CONTEXT_CHARACTERS, claude.count_characters, config.directory)
        with run.claim(fits=batch.fits) as claim:
            reply.for_person += map(str, claim.unreadable)
            reply.send(event, batch.pack(claim))


def _notices(mailbox: Mailbox, run: Run, event: str) -> list[str]:
    """What the person should be told at this event about their mailbox."""
    notices = []
    if mailbox.is_full(run.producer):
        notices.append(f"mailbox {run.producer} is full and refuses mail: see `mailwright status`")
    if event == claude.START_EVENT:
        mailbox.note_producer(run.producer)
        notices += run.warnings + set_aside_notices(mailbox.messages(run.producer))
    if event in claude.PROMPT_EVENTS and (held := held_notice(run)):
        notices.append(held)
    return notices
