"""What a session's agent can do. Nothing here can reach human input or the host's calls."""

from typing import Literal

from mailwright._taint import Taint
from mailwright.sessions import _post, _starting
from mailwright.sessions._link import RECHECK_SECONDS, Link
from mailwright.sessions._records import SessionRecord, Start, Transcript
from mailwright.sessions._results import Landed, Reading, SessionInfo, Waiting
from mailwright.sessions._rules import limits, reach, reading, refusals, turns
from mailwright.sessions._transaction import Transaction, channel_of


class Verbs:
    """The four verbs, for the session `key`. Any process may use them."""

    def __init__(self, link: Link, key: str) -> None:
        if not reach.is_key(key):
            raise refusals.not_connected()
        self.key = key
        self._link = link

    def list_sessions(self, *, all_workspaces: bool = False) -> list[SessionInfo]:
        with self._link.transaction() as tx:
            viewer = _post.connected(tx, self.key)
            sessions = tx.all(SessionRecord).values()
            return [info(tx, s) for s in sessions if reach.is_listed(s, viewer, all_workspaces)]

    def read(self, target: str, *, wait: bool = False) -> Reading:
        """With `wait`, block until the target's turn settles or five minutes have passed."""
        result = self.begin_read(target, wait=wait)

        def check() -> float:
            nonlocal result
            if isinstance(result, Waiting):
                result = self.poll_read(result)
            return RECHECK_SECONDS if isinstance(result, Waiting) else 0

        while isinstance(result, Waiting):
            self._link.waiter.wait(channel_of(target), check, None)
        return result

    def begin_read(self, target: str, *, wait: bool = False) -> Reading | Waiting:
        """As `read`, but where that would block it returns something to give to `poll_read`."""
        with self._link.transaction() as tx:
            reader, session = self._both_ends(tx, target)
            if wait and _is_under_way(tx, session):
                return Waiting(target, session.turn, tx.now_ms)
            return _read(tx, reader, session)

    def poll_read(self, waiting: Waiting) -> Reading | Waiting:
        with self._link.transaction() as tx:
            reader, session = self._both_ends(tx, waiting.target)
            if reading.has_settled(session, waiting.turn, _is_under_way(tx, session)):
                has_died = session.turn == waiting.turn and session.state != "idle"
                return _read(tx, reader, session, "died" if has_died else "settled")
            if reading.has_waited_enough(waiting.since_ms, tx.now_ms):
                return _read(tx, reader, session, "timeout")
            return Waiting(waiting.target, waiting.turn, min(waiting.since_ms, tx.now_ms))

    def send(self, target: str, text: str) -> Landed:
        with self._link.transaction() as tx, _post.recording_refusal(tx, self.key, target, text):
            limits.check_text(text)
            sender = _post.connected(tx, self.key)
            session = _post.writable(tx, self.key, target)
            return _post.send(tx, sender, session, text, limits.next_hop(sender.depth))

    def start(
        self,
        task: str,
        *,
        agent: str,
        model: str | None = None,
        reasoning: str | None = None,
        reports_taint: bool = False,
    ) -> str:
        """Make a session and return its key, for a host that runs it itself.

        That host registers the key, gets the task from `wake`, and ends with `finish`.
        """
        start = Start(starter=self.key, model=model, reasoning=reasoning)
        with (
            self._link.transaction() as tx,
            _post.recording_refusal(tx, self.key, _starting.NEW, task),
        ):
            return _starting.start(tx, start, task, agent, reports_taint)

    def mark_read(self, *, private: bool = False, untrusted: bool = False) -> None:
        """Record what the conversation reads, before the model sees it. Taint never clears."""
        with self._link.transaction() as tx:
            turns.merge_taint(_post.known(tx, self.key), Taint(bool(private), bool(untrusted)))

    def _both_ends(self, tx: Transaction, target: str) -> tuple[SessionRecord, SessionRecord]:
        return _post.connected(tx, self.key), _post.reachable(tx, self.key, target)


def info(tx: Transaction, session: SessionRecord) -> SessionInfo:
    is_live = tx.is_live(session)
    return SessionInfo(
        key=session.key,
        name=session.name,
        agent=session.agent,
        workspace=session.workspace,
        kind=session.kind,
        state=reach.shown_state(session, is_live or _starting.is_coming_up(tx, session)),
        live=is_live,
        connected=session.connected,
        mention=reach.mention_of(session.name),
        waiting=len(turns.waiting(session)),
        set_aside=[mail.id for mail in session.inbox if mail.stage == "set-aside"],
        cut_off=sorted(session.cut_off),
    )


def view(
    tx: Transaction,
    session: SessionRecord,
    ended: Literal["settled", "died", "timeout"] | None = None,
) -> Reading:
    running = _is_under_way(tx, session)
    transcript = tx.get(Transcript, session.key) or Transcript()
    return Reading(
        summary=reading.summary(transcript.turns, session.prompt if running else ""),
        running=running,
        live=tx.is_live(session),
        taint=turns.taint_of(session),
        ended=ended,
    )


def _read(
    tx: Transaction,
    reader: SessionRecord,
    session: SessionRecord,
    ended: Literal["settled", "died", "timeout"] | None = None,
) -> Reading:
    seen = view(tx, session, ended)
    turns.merge_taint(reader, seen.taint)
    return seen


def _is_under_way(tx: Transaction, session: SessionRecord) -> bool:
    return tx.is_running(session) or _starting.is_coming_up(tx, session)
