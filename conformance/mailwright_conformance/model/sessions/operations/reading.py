"""Reading another session, waiting for its turn, and a conversation's taint."""

from mailwright_conformance.limits import READ_WAIT_MS, SUMMARY_BYTES, SUMMARY_TURNS
from mailwright_conformance.model.moments import Moment
from mailwright_conformance.model.sessions.lifetime import observe
from mailwright_conformance.model.sessions.operations.reach import shown_states
from mailwright_conformance.model.sessions.operations.sending import output_taint
from mailwright_conformance.model.sessions.state import Session, Sessions, Wait
from mailwright_conformance.model.values import Taints, exactly, flags_of, is_plain, size_bytes
from mailwright_sim import protocol as p
from mailwright_sim.show.events import brief

_CHECKABLE_ANSWER_LENGTHS = range(8, 100)
"""A shorter answer could be in a summary by chance, and a longer one could be cut."""
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"


def read_session(
    state: Sessions, at: Moment, request: p.ReadSession, result: p.Reading | None
) -> None:
    reader, key = request.session, request.target
    reachable = state.is_reachable(reader) and state.is_reachable(key)
    must: list[p.Refusal] = [] if reachable else ["unreachable"]
    may: list[p.Refusal] = ["unreachable"] if reader == key else []
    if not state.admits(at, must, may) or not state.sessions.keys() >= {reader, key}:
        return
    target = observe(state, at, key)
    _merge_read_taint(state, at, reader, key, result)
    if result is None:
        return
    running = [shown != "idle" for shown in shown_states(target)]
    if result.waiting is not None:
        if not (request.wait and True in running):
            state.breach("read.wait", "an answer at once")
        state.waits[at.agent, result.waiting] = Wait(key, len(target.answers), at)
        return
    if request.wait and False not in running:
        state.breach("read.wait", "a wait, as a turn is under way")
    if result.running not in running:
        state.breach("read.summary", f"running={running[0]}")
    _check_summary(state, target, result.summary)


def poll_read(state: Sessions, at: Moment, request: p.PollRead, result: p.Reading | None) -> None:
    wait = state.waits.get((at.agent, request.waiting))
    if wait is None or not state.sessions.keys() >= {request.session, wait.target}:
        return
    reachable = state.is_reachable(request.session) and state.is_reachable(wait.target)
    if not state.admits(at, may=[] if reachable else ["unreachable"]):
        return
    target = observe(state, at, wait.target)
    _merge_read_taint(state, at, request.session, wait.target, result)
    if result is None:
        return
    settled = len(target.answers) > wait.turns or target.phase == "idle"
    open_ended = not (reachable and target.registered) or target.starter is not None
    if result.waiting is not None:
        state.waits[at.agent, result.waiting] = wait
        if settled and not open_ended:
            state.breach("read.wait", "an answer, as that turn has settled")
        if state.is_within(READ_WAIT_MS, wait.since, at) is False:
            state.breach("read.wait", "an answer, after 300 s")
        return
    if not (settled or open_ended) and state.is_within(READ_WAIT_MS, wait.since, at):
        state.breach("read.wait", "the wait goes on")
    if not open_ended and (target.phase == "idle" if result.running else not settled):
        state.breach("read.wait", f"running={not result.running}")


def _merge_read_taint(
    state: Sessions, at: Moment, reader: str, key: str, result: p.Reading | None
) -> None:
    had, taint = state.sessions[reader].taint, output_taint(state, state.sessions[key])
    shown = result is not None and result.waiting is None and any(state.sessions[key].answers)
    state.change(
        reader, taint=had.merged(taint) if shown else had.perhaps(taint), last_possible_traffic=at
    )
    state.change(key, last_possible_traffic=at)


def _check_summary(state: Sessions, target: Session, summary: str) -> None:
    size = size_bytes(summary)
    if size > SUMMARY_BYTES:
        state.breach("read.summary", f"at most {SUMMARY_BYTES:,} bytes", f"{size:,} bytes")
    if _REPLACEMENT in summary and not any(_REPLACEMENT in answer for answer in target.answers):
        state.breach("read.summary", "no character is cut in two", "it has U+FFFD")
    # A turn under way, or one that gave no answer, may count among the four or not.
    sure = target.answers[-SUMMARY_TURNS + (target.phase != "idle") :]
    possible = [answer for answer in target.answers if answer][-SUMMARY_TURNS:]
    for answer in target.answers:
        if len(answer) not in _CHECKABLE_ANSWER_LENGTHS or not is_plain(answer):
            continue
        if answer in summary:
            if not any(answer in recent for recent in possible):
                state.breach("read.summary", f"{brief(answer)} is too old to show", brief(summary))
        elif answer in sure and size < SUMMARY_BYTES // 2 and answer.replace(" ", "").isalnum():
            state.breach("read.summary", f"it shows {brief(answer)}", brief(summary))


def mark_read(state: Sessions, at: Moment, request: p.SessionMarkRead, result: object) -> None:
    if request.session in state.sessions and state.admits(at):
        read = exactly(request.private, request.untrusted)
        state.change(request.session, taint=state.sessions[request.session].taint.merged(read))


def session_taint(
    state: Sessions, at: Moment, request: p.SessionTaint, result: p.Taint | None
) -> None:
    if request.session in state.sessions and state.admits(at) and result:
        taint, flags = state.sessions[request.session].taint, flags_of(result)
        if not taint.allow(flags):
            state.breach("taint.sessions", f"the conversation is {taint}")
        state.change(request.session, taint=Taints(flags, flags))
