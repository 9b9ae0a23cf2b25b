"""The host's calls that begin, continue and end a turn."""

from mailwright_conformance.limits import DORMANT_MS
from mailwright_conformance.model.base import Undefined
from mailwright_conformance.model.moments import Moment
from mailwright_conformance.model.sessions import arrivals, guards
from mailwright_conformance.model.sessions.lifetime import (
    delivery_rule,
    expire_overdue,
    let_mid_turn_mail_expire,
    may_be_offered_again,
    may_expire,
)
from mailwright_conformance.model.sessions.operations import reach, sending
from mailwright_conformance.model.sessions.state import WAITING, Session, Sessions
from mailwright_sim import protocol as p
from mailwright_sim.show.events import brief


def _hosted_session(state: Sessions, at: Moment, key: str, result: object) -> Session | None:
    """The session of a host's call, or None if the call was refused or the session is deleted."""
    session = state.sessions.get(key)
    if session is None:
        if key not in state.deleted and not at.refusal:
            raise Undefined(f"{key!r} is not registered")
        if isinstance(result, p.Arrivals) and result.messages:
            state.breach("expiry.held", "nothing is delivered to a deleted session")
        return None
    if session.host != at.agent or session.dying:
        if at.refusal:
            return None
        raise Undefined(f"{at.agent} is not the live process of {key!r}")
    if not state.admits(at):
        return None
    expire_overdue(state, at, key)
    return session


def begin_turn(state: Sessions, at: Moment, request: p.BeginTurn, result: p.Turn | None) -> None:
    key = request.session
    if not (session := _hosted_session(state, at, key, result)):
        return
    if session.phase in ("running", "asking"):
        state.change(key, answers=(*session.answers, ""))
    mentioned = reach.mention(state, at, key, request.prompt or "", result)
    _open_turn(state, at, key, result, [id for id, _ in state.mail_for(key)])
    state.change(key, mentioned=mentioned)
    if request.prompt is not None:
        guards.apply_human_input(state, at, key)


def wake(state: Sessions, at: Moment, request: p.Wake, result: p.Turn | None) -> None:
    key = request.session
    if not (session := _hosted_session(state, at, key, result)):
        return
    statuses = {"idle": WAITING, "starting": ["started"]}.get(session.phase, [])
    due = [id for id, message in state.mail_for(key, statuses) if not message.starts_no_turn]
    if not (result.started if result else due):
        if result and result.messages:
            state.breach("land.idle", "no messages without a turn")
        arrivals.receive(state, at, key, result, due)
        if result:
            arrivals.check_notices(state, at, key, result, complete=False)
        if session.phase == "starting":
            state.change(key, phase="idle")
        return
    if not due and session.phase != "starting" and not _may_have_mail(state, at, key):
        starts_no_turn = any(message.starts_no_turn for _, message in state.mail_for(key))
        rule = "expiry.held" if result and result.notices and not result.messages else "land.idle"
        if starts_no_turn or not (result and result.messages) or session.phase != "idle":
            expected = f"started=False, as {brief(key)} is {session.phase}"
            state.breach("start.session" if starts_no_turn else rule, expected)
    if result and result.mentions:
        state.breach("reach.mention", "a mention in a peer's message does nothing")
    _open_turn(state, at, key, result, due)
    state.change(key, mentioned=frozenset())


def _may_have_mail(state: Sessions, at: Moment, key: str) -> bool:
    mail = state.mail_for(key, ["handed", "unsure"])
    return any(may_be_offered_again(state, at, message) for _, message in mail)


def _open_turn(
    state: Sessions, at: Moment, key: str, result: p.Turn | None, due: list[str]
) -> None:
    state.change(key, phase="running", depth_is_current=False)
    arrivals.update_depth(state, key, arrivals.receive(state, at, key, result, due))
    if result:
        if result.notices:
            state.change(key, last_possible_traffic=at)
        arrivals.check_notices(state, at, key, result, complete=True)
        _check_tools(state, at, state.sessions[key], result.tools)


def _check_tools(state: Sessions, at: Moment, session: Session, tools: bool) -> None:
    awake = state.is_within(DORMANT_MS, session.last_traffic, at) and session.entry.kind == "normal"
    if tools and not session.connected:
        state.breach("reach.switch", "tools=False, as the session is not connected")
    elif tools and state.is_within(DORMANT_MS, session.last_possible_traffic, at) is False:
        state.breach("reach.dormant", "tools=False, after an hour without traffic")
    elif not tools and session.connected and awake:
        state.breach("reach.dormant", "tools=True, as it is connected and not dormant")


def step(state: Sessions, at: Moment, request: p.Step, result: p.Arrivals | None) -> None:
    key = request.session
    if not (session := _hosted_session(state, at, key, result)):
        return
    due = [id for id, _ in state.mail_for(key, ["mid-turn"])] if session.phase == "running" else []
    messages = arrivals.receive(state, at, key, result, due)
    # Held mail may come with a later message, rather than be overtaken by it.
    if messages and messages[-1].status == "held" and messages[-1].kind == "message":
        expected = f"{brief(messages[-1].text)} is held until the next turn"
        state.breach(delivery_rule(messages[-1]), expected, "", messages[-1].sent.began)
    if session.phase == "starting" and any(message.status == "started" for message in messages):
        state.change(key, phase="running", depth_is_current=False, mentioned=frozenset())
    arrivals.update_depth(state, key, messages)
    if result:
        arrivals.check_notices(state, at, key, result, complete=False)


def ask(state: Sessions, at: Moment, request: p.Ask, result: object) -> None:
    session = _hosted_session(state, at, request.session, result)
    if session and (session.phase == "running" or state.either()):
        state.change(request.session, phase="asking")
        let_mid_turn_mail_expire(state, request.session)


def human_input(state: Sessions, at: Moment, request: p.HumanInput, result: object) -> None:
    if session := _hosted_session(state, at, request.session, result):
        guards.apply_human_input(state, at, request.session)
        if session.phase == "asking":
            state.change(request.session, phase="running")


def settle(state: Sessions, at: Moment, request: p.Settle | p.Finish, result: object) -> None:
    key = request.session
    if not (session := _hosted_session(state, at, key, result)):
        return
    if isinstance(request, p.Finish):
        sending.reply(state, at, request)
    if session.phase in ("idle", "starting") and state.either():
        return
    starts = False
    for id, message in state.mail_for(key):
        if (
            may_expire(state, at, message)
            and id not in state.facts.delivered_ids
            and not state.either()
        ):
            state.move(id, at, "expired" if "expiry.held" in state.declared else "unsure")
        elif not message.starts_no_turn:
            state.move(id, at, "started", expires=False)
            starts = True
    starts = starts or (_may_have_mail(state, at, key) and state.either())
    answers = (*session.answers, request.answer)
    state.change(key, phase="starting" if starts else "idle", answers=answers)
