"""Bugs in what sessions see of each other and how their mail lands, that show without a race."""

import time

from mailwright import Taint
from mailwright.sessions._operations import delivery, starting
from mailwright.sessions._rules import limits, reach, reading, retention, turns, wording
from mailwright_conformance.planted.registry import Flaw

Flaw("switch-not-needed", "reach.switch", "An unconnected session can be reached.").overrides(
    reach, "is_reachable", lambda _, session: session.kind != "internal"
)
Flaw("internal-reachable", "reach.switch", "An internal session can be connected.").overrides(
    reach, "is_reachable", lambda _, session: session.connected
)
Flaw("lists-every-workspace", "reach.list", "Other workspaces are always listed.").overrides(
    reach, "is_listed", lambda real, session, viewer, _: real(session, viewer, True)
)
Flaw("terminal-writable", "reach.terminal", "A terminal session takes mail.").overrides(
    reach, "is_writable", lambda *_: True
)
Flaw("four-mentions", "reach.mention", "A fourth mention expands.").shifts(
    reach, "MAX_MENTIONS", +1
)
Flaw("two-mentions", "reach.mention", "The third mention does not.").shifts(
    reach, "MAX_MENTIONS", -1
)
Flaw("nearest-mention", "reach.mention", "A mention matches the start of a name.").overrides(
    reach, "named", lambda _, name, sessions: [s for s in sessions if s.name.startswith(name)]
)
Flaw("dormant-late", "reach.dormant", "The tools go 1 ms late.").shifts(reach, "DORMANT_MS", +1)
Flaw("dormant-early", "reach.dormant", "The tools go 1 ms early.").shifts(reach, "DORMANT_MS", -1)
Flaw("five-turns", "read.summary", "A summary has five turns.").shifts(reading, "SUMMARY_TURNS", +1)
Flaw("three-turns", "read.summary", "A summary has three.").shifts(reading, "SUMMARY_TURNS", -1)
Flaw("summary-one-over", "read.summary", "A full summary has 2,049 bytes.").overrides(
    reading, "summary", lambda real, *args: _padded(real(*args), reading.SUMMARY_BYTES + 1)
)
Flaw("cut-splits-character", "read.summary", "A summary is cut inside a character.").overrides(
    reading, "cut", lambda _, text, size: text.encode()[: max(0, size - 2)].decode(errors="replace")
)
Flaw("wait-ends-late", "read.wait", "A wait gives up 1 ms late.").shifts(reading, "WAIT_MS", +1)
Flaw("wait-ends-early", "read.wait", "A wait gives up 1 ms early.").shifts(reading, "WAIT_MS", -1)
Flaw("wait-needs-idle", "read.wait", "A wait misses a turn that another follows.").overrides(
    reading, "has_settled", lambda _, session, turn, is_running: not is_running
)
Flaw("idle-holds", "land.idle", "Mail for an idle session is said to be held.").overrides(
    turns, "landing", lambda real, *args: real(*args).replace("started", "held")
)
Flaw("mid-turn-is-held", "land.running", "Mail never comes in mid-turn.").overrides(
    turns, "landing", lambda real, *args: real(*args).replace("mid-turn", "held")
)
Flaw("held-comes-mid-turn", "land.held", "Held mail comes at the next step.").overrides(
    turns, "step_mail", lambda _, session: turns.waiting(session)
)
Flaw("dead-session-wakes", "land.held", "Mail starts a turn in a dead session.").overrides(
    turns, "landing", lambda real, target, is_live, hop: real(target, True, hop)
)
Flaw("no-disclaimer", "land.envelope", "No envelope has the disclaimer.").overrides(
    wording, "has_disclaimer", lambda *_: False
)
Flaw("any-mention-vouches", "land.envelope", "A mention lifts every disclaimer.").overrides(
    turns, "is_requested", lambda _, sender, target: bool(sender.mentioned)
)
Flaw("expires-late", "expiry.held", "Held mail lasts 1 ms too long.").shifts(turns, "HOLD_MS", +1)
Flaw("expires-early", "expiry.held", "Held mail is gone at 300 s.").shifts(turns, "HOLD_MS", -1)
Flaw("silent-expiry", "expiry.held", "The sender is not told.").overrides(
    turns, "add_notice", lambda *_: None
)
Flaw("answer-needs-a-token", "start.session", "An empty bucket loses the answer.").overrides(
    starting,
    "answer",
    lambda real, tx, session, *rest: (
        limits.wait_for_token_ms(delivery.account_of(tx, session.key).bucket)
        or real(tx, session, *rest)
    ),
)
Flaw("answer-ignores-hops", "start.session", "An answer at hop 25 starts a turn.").overrides(
    turns, "can_start_turn", lambda *_: True
)
Flaw("refusals-unrecorded", "ledger.record", "The ledger has no refusals.").overrides(
    delivery, "_count_refusal", lambda *_: False
)
Flaw("refusals-31", "ledger.record", "31 refusals a minute get a record.").shifts(
    limits, "RECORDED_REFUSALS", +1
)
Flaw("refusals-29", "ledger.record", "Only 29 do.").shifts(limits, "RECORDED_REFUSALS", -1)
Flaw("kept-91-days", "ledger.retention", "A month goes a day late.").shifts(
    retention, "LEDGER_DAYS", +1
)
Flaw("kept-89-days", "ledger.retention", "A month goes a day early.").shifts(
    retention, "LEDGER_DAYS", -1
)
Flaw("month-in-local-time", "ledger.retention", "Months turn at local midnight.").overrides(
    retention, "month_of", lambda _, now_ms: time.strftime("%Y-%m", time.localtime(now_ms / 1000))
)
Flaw("session-mail-is-clean", "taint.sessions", "Session mail carries no taint.").overrides(
    turns, "hand_over", lambda real, session, mail, _: real(session, mail, Taint())
)
Flaw("start-skips-interlock", "taint.sessions", "A tainted session can start anything.").overrides(
    turns, "is_interlocked", lambda *_: False
)


def _padded(summary: str, size_bytes: int) -> str:
    missing = size_bytes - len(summary.encode())
    return summary + "." * missing if missing < 100 else summary
