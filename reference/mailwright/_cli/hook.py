"""`mailwright hook`: puts mail into Claude Code's context at the top of a turn.

Status 2 would block the host, so no path here ends with it.
"""

import os
import signal
import sys

import click
import msgspec

from mailwright import _config, _person, _text
from mailwright._cli import agents, console
from mailwright._errors import MailwrightError
from mailwright._mailbox import Mailbox, from_config
from mailwright._run import Run

HOST_LIMIT_CHARACTERS = 10_000
TIME_LIMIT_SECONDS = 5
_LARGEST_EVENT_BYTES = 64 * 2**20
_PROMPT_EVENTS = ("SessionStart", "UserPromptSubmit")
_TURN_EVENTS = (*_PROMPT_EVENTS, "PostToolBatch", "PostToolUse")


class _Event(msgspec.Struct):
    hook_event_name: str
    agent_id: str | None = None


class _NeverBlocking(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            raise MailwrightError(error.format_message()) from error


class _Reply:
    """The one JSON object that the host reads."""

    def __init__(self) -> None:
        self.for_person: list[str] = []
        self.sent = False

    def send(self, event: str = "", context: str = "") -> None:
        self.sent = True
        output: dict[str, object] = {}
        if context:
            output["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": context}
        if self.for_person:
            lines = (f"mailwright: {_text.one_line(line)}" for line in self.for_person[:10])
            output["systemMessage"] = "\n".join(lines)
        if output:
            console.write(msgspec.json.encode(output).decode() + "\n")


@click.command(cls=_NeverBlocking)
@agents.as_option
def hook(name: str) -> None:
    """Deliver mail as a Claude Code hook. The event comes on standard input."""
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(TIME_LIMIT_SECONDS)
    try:
        event = _read_event()
        # A subagent, or an agent that a launcher runs, has its user's hooks and is not the chat.
        is_delegate = event.agent_id is not None or os.environ.get(_person.SESSION_VARIABLE)
        if not is_delegate and event.hook_event_name in _TURN_EVENTS:
            _answer(name, event.hook_event_name)
    finally:
        signal.alarm(0)


def _answer(name: str, event: str) -> None:
    console.check_stdout()
    reply = _Reply()
    try:
        _serve(name, event, reply)
    except MailwrightError as error:
        if reply.sent:
            # Any status but 0 would make the host drop the mail that it has just been given.
            console.warn(str(error))
        else:
            reply.for_person.insert(0, f"no mail was delivered: {error}")
            reply.send()


def _give_up(*_: object) -> None:
    signal.alarm(1)  # Giving a claim back may have to wait as well.
    raise MailwrightError(f"gave up waiting after {TIME_LIMIT_SECONDS} seconds")


def _read_event() -> _Event:
    content = (
        b"" if not sys.stdin or sys.stdin.isatty() else sys.stdin.buffer.read(_LARGEST_EVENT_BYTES)
    )
    try:
        # A prompt may hold half a surrogate pair, which msgspec rejects even in a skipped field.
        return msgspec.json.decode(content.replace(rb"\ud", rb"\u0"), type=_Event)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise MailwrightError(f"expected a hook event as JSON on standard input: {error}") from None


def _serve(name: str, event: str, reply: _Reply) -> None:
    config = _config.load_config()
    if event == "SessionStart":
        reply.for_person += _config.project_warnings()
    if not config.settings.enabled:
        reply.send()
        return
    job = _person.enclosing_run()
    with from_config(config) as mailbox:
        run = mailbox.run(job or name, scheduled=bool(job), tracks_taint=False, listed=False)
        reply.for_person += _notices(mailbox, run, event)
        parcel = agents.Parcel(HOST_LIMIT_CHARACTERS, _utf16_length, config.directory)
        with run.claim(fits=parcel.fits) as claim:
            reply.for_person += map(str, claim.unreadable)
            reply.send(event, parcel.pack(claim))


def _notices(mailbox: Mailbox, run: Run, event: str) -> list[str]:
    notices = []
    if mailbox.is_full(run.producer):
        notices.append(f"mailbox {run.producer} is full and refuses mail: see `mailwright status`")
    if event == "SessionStart":
        mailbox.note_producer(run.producer)
        notices += run.warnings
    if event in _PROMPT_EVENTS and (held := agents.held_notice(run)):
        notices.append(held)
    return notices


def _utf16_length(text: str) -> int:
    """As JavaScript counts."""
    return len(text.encode("utf-16-le")) // 2
