"""Bugs against the `hardened` profile that show without a race."""

import time
from pathlib import Path

import psutil
from msgspec.structs import replace

from mailwright import Taint
from mailwright._common import safe_text, taints
from mailwright._common.records import PENDING, LiveRun
from mailwright._mailbox import rules
from mailwright._stores.files.mail import codec, runs
from mailwright._stores.files.mail.mailboxes import FileTransaction
from mailwright._stores.files.mail.runs import FileRuns
from mailwright._stores.waiting import Waiter
from mailwright_conformance.planted.registry import Flaw

Flaw("order-by-clock", "order.fifo", "Mail is ordered by its time of sending.").overrides(
    codec, "position_after", lambda _, last_ns, now_ns: now_ns
)
Flaw("claim-outlives-claimer", "crash.handover", "A dead receiver keeps its claim.").overrides(
    rules, "unless_claimer_died", lambda _, entry, claimer_lives: entry
)
Flaw("redelivery-unmarked", "crash.handover", "A redelivery looks like new mail.").overrides(
    rules, "failed_handover", lambda real, entry: replace(real(entry), redelivery=False)
)
Flaw("claim-frees-room", "crash.handover", "Claimed mail is left out of the cap.").overrides(
    rules, "takes_room", lambda _, entry: entry.status == PENDING
)
Flaw("six-handovers", "crash.handover", "Mail is set aside one failure late.").shifts(
    rules, "MAX_FAILED_HANDOVERS", +1
)
Flaw("four-handovers", "crash.handover", "Mail is set aside one failure early.").shifts(
    rules, "MAX_FAILED_HANDOVERS", -1
)
Flaw("poison-stays", "store.poison", "A bad record is reported at every claim.").overrides(
    FileTransaction, "quarantine", lambda _, self, record: record
)
Flaw("crlf-normalized", "text.exact", "CRLF in a body comes back as LF.").overrides(
    codec,
    "encode",
    lambda real, message, at: real(replace(message, body=message.body.replace("\r\n", "\n")), at),
)
Flaw("nul-accepted", "text.exact", "A body may hold NUL.").overrides(
    safe_text, "utf8_size", lambda real, text, *what: real(text.replace("\0", "0"), *what)
)
Flaw("body-unescaped", "text.framing", "Bodies go into the envelope as they are.").overrides(
    safe_text, "quote", lambda _, text: text
)
Flaw("only-lf-quoted", "text.framing", "Only a line feed starts a quoted line.").overrides(
    safe_text, "quote", lambda _, text: "> " + text.replace("\n", "\n> ")
)
Flaw("missing-flag-is-false", "taint.partial", "A missing flag counts as clear.").overrides(
    taints, "from_record", lambda real, record: real(record and taints.to_record(Taint()) | record)
)
Flaw("pid-means-alive", "roster.exact", "A run lives while its pid exists.").overrides(
    FileRuns, "_live_runs", lambda _, self, folder, sweep: _runs_with_a_pid(folder)
)
Flaw("wait-never-woken", "wake.never-missed", "A wait sleeps until its timeout.").overrides(
    Waiter,
    "wait",
    lambda _, self, channel, check, seconds: not check() or _after(seconds) or not check(),
)


def _runs_with_a_pid(folder: Path) -> list[LiveRun]:
    markers = filter(None, map(runs.read_marker, folder.glob("*.json")))
    return [run for run, _ in markers if psutil.pid_exists(run.pid)]


def _after(seconds: float) -> bool:
    time.sleep(seconds)
    return False
