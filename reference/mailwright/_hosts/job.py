"""Runs a job: the command that `mailwright run` starts, with its mail on standard input.

The job counts as a scheduled run. Signals to this process are passed on to it.
"""

import contextlib
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable

from mailwright._common.errors import MailwrightError
from mailwright._common.records import SET_ASIDE
from mailwright._common.system import console, person
from mailwright._mailbox import rules
from mailwright._mailbox.mailbox import Mailbox
from mailwright._mailbox.notices import held_notice, set_aside_notice

_PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
_AWAITED = {*_PASSED_ON, signal.SIGCHLD}
_CANNOT_EXECUTE = 126
_NOT_FOUND = 127


def run_job(command: tuple[str, ...], name: str, open_mailbox: Callable[[], Mailbox]) -> int:
    """Run `command` as the producer `name`, and return its exit status. Only 0 confirms mail."""
    if not shutil.which(command[0]):
        if shutil.which(command[0], os.F_OK):
            return _cannot_run(command, "it is not executable: see chmod +x", _CANNOT_EXECUTE)
        return _cannot_run(command, "there is no such program", _NOT_FOUND)
    with open_mailbox() as mailbox:
        enabled = mailbox.settings().enabled
        run = mailbox.run(name, scheduled=True, tracks_taint=False, listed=enabled)
        claim = run.claim()
        off = "messages are off, so none is delivered: run `mailwright features enable messages`"
        for notice in (
            *run.warnings,
            *claim.unreadable,
            held_notice(run) if enabled else off,
        ):
            if notice:
                console.warn(str(notice))
        status = _execute(command, name, "".join(f"{each.text}\n\n" for each in claim))
        if status == 0:
            claim.confirm()
        else:
            with contextlib.suppress(MailwrightError):  # The claim ends with the run in any case.
                claim.release()
            for message in (rules.failed_handover(delivery.message) for delivery in claim):
                if message.status == SET_ASIDE:
                    console.warn(set_aside_notice(message.id))
        return status


def _cannot_run(command: tuple[str, ...], cause: str, status: int) -> int:
    console.note(f"Error: cannot run {command[0]}: {cause}")
    return status


def _execute(command: tuple[str, ...], name: str, mail: str) -> int:
    """Start the command, wait for it, and return its exit status as a shell would give it."""
    signal.signal(signal.SIGCHLD, lambda *_: None)  # An ignored signal cannot be waited for.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    reader, writer = os.pipe()
    try:
        pid = os.posix_spawnp(
            command[0],
            command,
            {**os.environ, person.JOB_VARIABLE: name},
            file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0)],
            setsigmask=mask,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except OSError as error:
        return _cannot_run(command, str(error.strerror), _CANNOT_EXECUTE)
    os.close(reader)
    threading.Thread(target=_feed, args=(writer, mail), daemon=True).start()
    while (ended := os.waitpid(pid, os.WNOHANG))[0] == 0:
        if number := _next_signal_to_pass_on():
            os.kill(pid, number)
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


def _feed(pipe: int, mail: str) -> None:
    with contextlib.suppress(BrokenPipeError), open(pipe, "wb") as stream:
        stream.write(mail.encode())


def _next_signal_to_pass_on() -> int | None:
    """Wait for a signal. None if the command need not be sent it."""
    if sys.platform == "darwin":
        number = signal.sigwait(_AWAITED)
    else:
        received = signal.sigwaitinfo(_AWAITED)
        number = received.si_signo
        if number in (signal.SIGINT, signal.SIGQUIT) and received.si_pid == 0:
            return None  # A key was pressed, and the terminal has told the command too.
    return number if number in _PASSED_ON else None
