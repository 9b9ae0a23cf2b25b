"""The detached process that hosts a launcher's session for its one turn.

It reads its job on stdin, and closes stderr once it hosts the session. That releases its starter.
"""

import contextlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from mailwright._common import taints
from mailwright._common.errors import Refused, StoreError
from mailwright._common.system import disk
from mailwright._common.taints import Taint
from mailwright._stores.registry import open_store
from mailwright.sessions._api.session import Session
from mailwright.sessions._api.sessions import Sessions
from mailwright.sessions._launchers import Job
from mailwright.sessions._results import Envelope
from mailwright.sessions._rules import limits, reading, retention
from mailwright.sessions._runner import program

_PREVIEW_BYTES = 1024
_FINISH_SECONDS = 600
_RETRY_SECONDS = 1


def main() -> None:
    """If this dies or gives up, the starter is told so by whoever next looks."""
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=Job)
    if os.fork():
        os._exit(0)  # The runner is now nobody's child.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Ignored, it would hide the exit status.
    with Sessions(open_store(job.store, Path(job.directory))) as sessions:
        os.chdir(job.folder or ".")
        signals = _note_signals()
        session = _register(sessions, job.key)
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())
        if turn := session.wake():
            session.acknowledge(turn.ids)
            ending, taint = _run(job, turn.messages[0], lambda: _why_stop(sessions, job, signals))
        else:
            ending, taint = program.Ending("It was disconnected before it began."), taints.CLEAN
        answer = _fit(_answer_of(ending), Path(job.home, "answers"), job.key)
        _finish(sessions, job.key, answer, bool(ending.problem), taint)


def _note_signals() -> list[int]:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    return signals


def _register(sessions: Sessions, key: str) -> Session:
    known = next(each for each in sessions.overview() if each.key == key)
    return sessions.register(key, name=known.name, agent=known.agent, workspace=known.workspace)


def _why_stop(sessions: Sessions, job: Job, signals: list[int]) -> str | None:
    try:
        sessions.view(job.key)
    except Refused:
        return "It was deleted."
    except StoreError:
        pass  # The program's work is worth keeping until the store is back.
    return f"It was stopped by signal {signals[0]}." if signals else None


def _run(
    job: Job, task: Envelope, why_stop: Callable[[], str | None]
) -> tuple[program.Ending, Taint]:
    with tempfile.TemporaryDirectory(prefix="mailwright-", ignore_cleanup_errors=True) as folder:
        report = Path(folder, "taint.json")
        environment = os.environ | {
            "PWD": str(Path.cwd()),
            "MAILWRIGHT_HOME": job.home,
            "MAILWRIGHT_SESSION": job.key,
            "MAILWRIGHT_MODEL": job.model or "",
            "MAILWRIGHT_REASONING": job.reasoning or "",
            "MAILWRIGHT_TAINT": msgspec.json.encode(task.taint).decode(),
            "MAILWRIGHT_TAINT_FILE": str(report),
        }
        ending = program.run(job.argv, task.body, environment, job.timeout_seconds, why_stop)
        if not ending.has_run:
            return ending, taints.CLEAN
        # One that failed may have read more since it last reported.
        is_believed = job.reports_taint and not ending.problem
        return ending, _reported_taint(report) if is_believed else taints.UNKNOWN


def _reported_taint(report: Path) -> Taint:
    try:
        return taints.from_record(msgspec.json.decode(report.read_text("utf-8-sig")))
    except (OSError, ValueError):
        return taints.UNKNOWN


def _answer_of(ending: program.Ending) -> str:
    if not ending.problem:
        return ending.output
    parts = {"The end of its stderr": ending.errors.strip(), "Its output": ending.output.strip()}
    return "\n\n".join([ending.problem, *(f"{what}:\n{t}" for what, t in parts.items() if t)])


def _fit(answer: str, folder: Path, key: str) -> str:
    """The answer, or a pointer to it if it is too long for a message."""
    content = reading.storable(answer).encode()
    if len(content) <= limits.MAX_MESSAGE_BYTES:
        return answer
    path = folder / f"{key}.txt"
    try:
        disk.make_folder(folder)
        _remove_old_answers(folder)
        disk.replace_file(path, content)
    except OSError as error:
        cause = f"The rest could not be saved in {folder}: {error.strerror}."
        return f"{reading.cut(answer, limits.MAX_MESSAGE_BYTES // 2)}\n\n{cause}"
    pointer = f"The whole text ({len(content):,} bytes) is in the file {path}"
    return f"{pointer}\nIt begins:\n\n{reading.cut(answer, _PREVIEW_BYTES)}"


def _remove_old_answers(folder: Path) -> None:
    oldest_seconds = time.time() - retention.LEDGER_DAYS * retention.DAY_MS / 1000
    for path in folder.glob("s-*.txt*"):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < oldest_seconds:
                path.unlink()


def _finish(sessions: Sessions, key: str, answer: str, failed: bool, taint: Taint) -> None:
    """Outlast a full disk or a restarting server, since the answer exists nowhere else."""
    session, deadline = sessions.hosted(key), time.monotonic() + _FINISH_SECONDS
    while time.monotonic() < deadline:
        try:
            session.mark_read(private=taint.private, untrusted=taint.untrusted)
            session.finish(answer, failed=failed)
        except StoreError:
            time.sleep(_RETRY_SECONDS)
        except Refused as refused:
            if refused.refusal != "not-host":
                return  # It has been deleted.
            with contextlib.suppress(StoreError):
                _register(sessions, key)
        else:
            return


if __name__ == "__main__":
    main()
