"""Translates the protocol's session operations into calls of the library. It holds no rule."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator
from datetime import datetime
from random import Random
from typing import Any, TypeVar

from mailwright._common.errors import MailwrightError, Refused, StoreError
from mailwright._common.taints import Taint
from mailwright._stores.interface.store import Store
from mailwright.sessions import Arrivals, Landed, Reading, Sessions, Turn, Waiting
from mailwright.sessions._records import Kind

Result = dict[str, Any]
A = TypeVar("A", bound=Arrivals)


@contextlib.contextmanager
def _as_host() -> Iterator[None]:
    """Translate the two refusals of a host's calls that the protocol has no code for."""
    try:
        yield
    except Refused as refused:
        if refused.refusal == "not-host":  # Its connection was lost, which is an error there.
            raise StoreError(refused.reason) from None
        if refused.refusal == "deleted":
            raise Refused("unreachable", refused.reason) from None
        raise


class SessionOperations:
    """The session half of `Backend`."""

    store: Store
    random: Random

    @abstractmethod
    def clock(self) -> datetime: ...

    def open_sessions(self) -> None:
        self._sessions = Sessions(self.store, clock=self.clock, random=self.random)
        self._waits: list[Waiting] = []

    def close_sessions(self) -> None:
        self._sessions.leave()

    def register(
        self, session: str, name: str, agent: str, workspace: str, kind: Kind, mid_turn_input: bool
    ) -> None:
        self._sessions.register(
            session,
            name=name,
            agent=agent,
            workspace=workspace,
            kind=kind,
            mid_turn_input=mid_turn_input,
        )

    def rename(self, session: str, name: str) -> None:
        self._sessions.rename(session, name)

    def delete(self, session: str) -> None:
        self._sessions.delete(session)

    def connect(self, session: str, on: bool) -> None:
        self._sessions.connect(session, on)

    @_as_host()
    def begin_turn(self, session: str, prompt: str | None) -> Turn:
        return self._told(session, self._sessions.hosted(session).begin_turn(prompt))

    @_as_host()
    def wake(self, session: str) -> Turn | Result:
        turn = self._sessions.hosted(session).wake()
        return self._told(session, turn) if turn else {"started": False}

    @_as_host()
    def step(self, session: str) -> Arrivals:
        return self._told(session, self._sessions.hosted(session).step())

    def acknowledge(self, session: str, ids: list[str]) -> None:
        try:
            if ids:
                self._sessions.hosted(session).acknowledge(ids)
        except Refused as refused:  # The protocol has one code for all causes.
            raise Refused("claim-lost", refused.reason) from None

    @_as_host()
    def ask(self, session: str) -> None:
        self._sessions.hosted(session).ask()

    @_as_host()
    def human_input(self, session: str) -> None:
        self._sessions.hosted(session).human_input()

    @_as_host()
    def settle(self, session: str, answer: str) -> None:
        self._sessions.hosted(session).settle(answer)

    @_as_host()
    def finish(self, session: str, answer: str, failed: bool) -> None:
        self._sessions.hosted(session).finish(answer, failed=failed)

    def session_mark_read(self, session: str, private: bool, untrusted: bool) -> None:
        self._sessions.verbs(session).mark_read(private=private, untrusted=untrusted)

    def session_taint(self, session: str) -> Taint:
        return self._sessions.view(session).taint

    def list_sessions(self, session: str, all_workspaces: bool) -> Result:
        verbs = self._sessions.verbs(session)
        return {"sessions": verbs.list_sessions(all_workspaces=all_workspaces)}

    def read_session(self, session: str, target: str, wait: bool) -> Reading | Result:
        return self._reading(self._sessions.verbs(session).begin_read(target, wait=wait))

    def poll_read(self, session: str, waiting: str) -> Reading | Result:
        return self._reading(self._sessions.verbs(session).poll_read(self._waits[int(waiting)]))

    def send_message(self, session: str, target: str, text: str) -> Landed:
        return self._sessions.verbs(session).send(target, text)

    def start_session(
        self, session: str, task: str, agent: str, model: str, reasoning: str, reports_taint: bool
    ) -> Result:
        key = self._sessions.verbs(session).start(
            task, agent=agent, model=model, reasoning=reasoning, reports_taint=reports_taint
        )
        return {"key": key}

    def cut_off_pairs(self) -> Result:
        return {"pairs": self._sessions.cut_off_pairs()}

    def reset_pair(self, session: str, target: str) -> None:
        self._sessions.reset_pair(session, target)

    def ledger(self) -> Result:
        return {"records": list(self._sessions.ledger())}

    def _told(self, session: str, arrivals: A) -> A:
        """In the protocol, a notice has been given once it is returned."""
        if arrivals.notices:
            with contextlib.suppress(MailwrightError):
                self._sessions.hosted(session).acknowledge([])
        return arrivals

    def _reading(self, result: Reading | Waiting) -> Reading | Result:
        """A reading as it is, or an unfinished wait as a handle for `poll_read`."""
        if isinstance(result, Reading):
            return result
        if result not in self._waits:
            self._waits.append(result)
        return {"waiting": str(self._waits.index(result))}
