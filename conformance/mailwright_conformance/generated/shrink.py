"""Shrinks a failing run by playing parts of it again, request by request.

Hypothesis could only drop whole moves, and one move can be a hundred requests. It also bounds its
shrinking by the time taken, which would make the story depend on the machine's load.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from mailwright_conformance.generated.player import Player
from mailwright_sim import BackendError, Call, History, Verdict
from mailwright_sim import protocol as p
from mailwright_sim.history import Death, Drained

Script = Sequence[Call[Any] | Death]

_MOST_RUNS = 250
_MOST_REQUESTS = 12_000
_MOST_DEATHS = 60


@dataclass(frozen=True)
class Played:
    history: History
    verdict: Verdict

    def before_drain(self) -> bool:
        drains = (event.began for event in self.history.events if isinstance(event, Drained))
        return all(max(self.verdict.culprits) < began for began in drains)

    def script(self) -> Script:
        """Its calls and deaths, up to the one that shows the violation."""
        last = max(self.verdict.culprits)
        return [e for e in self.history.events if isinstance(e, Call | Death) and e.began <= last]


def replay(player: Player, script: Script) -> None:
    """Make the calls at their own times, with the ids and keys that this store gives."""
    names: dict[str, str] = {}
    given = {name for step in script if isinstance(step, Call) for name in _given(step.result)}
    for step in script:
        if isinstance(step, Death):
            player.kill(step.agent)
        elif getattr(step.request, "id", None) in (None, *given):
            player.world.now_ms = step.now_ms - player.world.tick_ms
            call = player.call(step.agent, _renamed(step.request, names))
            for old, new in zip(_given(step.result), _given(call.result), strict=False):
                names.setdefault(old, new)


def _given(result: object) -> list[str]:
    match result:
        case p.Sent(name) | p.Landed(name) | p.SessionStarted(name) | p.Reading(waiting=str(name)):
            return [name]
        case p.Arrivals(envelopes):
            return [envelope.id for envelope in envelopes]
    return []


def _renamed(request: p.Request[Any], names: dict[str, str]) -> p.Request[Any]:
    changes: dict[str, object] = {
        field: names[value]
        for field in ("id", "reply_to", "session", "target", "waiting")
        if (value := getattr(request, field, None)) in names
    }
    if isinstance(request, p.Acknowledge):
        changes["ids"] = [names.get(id, id) for id in request.ids]
    return msgspec.structs.replace(request, **changes)


class Shrinker:
    """Delta debugging, bounded by counts alone. `play` runs a script, with a drain if told to."""

    def __init__(
        self, play: Callable[[Script, bool], Played], failed: Played, body: Script
    ) -> None:
        self.best = failed
        self._play, self._script, self._drains = play, body, True
        self._runs_left, self._requests_left = _MOST_RUNS, _MOST_REQUESTS
        self._deaths_left = _MOST_DEATHS

    @property
    def plan(self) -> tuple[Script, bool]:
        return self._script, self._drains

    def run(self) -> None:
        self._try(self.best.script(), drains=False)
        before = None
        while before is not self.best:
            before = self.best
            self._drop_kinds()
            self._drop_spans()
            self._drop_jumps()

    def _drop_kinds(self) -> None:
        """Try without all deaths, or all calls of one operation, or all that name one party."""
        for trait in dict.fromkeys(trait for step in self._script for trait in _traits(step)):
            rest = [step for step in self._script if trait not in _traits(step)]
            if len(rest) < len(self._script):
                self._try(rest, self._drains)

    def _drop_spans(self) -> None:
        size = len(self._script)
        while size > 1:
            size = (size + 1) // 2
            end = len(self._script)
            while end > 0:
                start = max(0, end - size)
                self._try([*self._script[:start], *self._script[end:]], self._drains)
                end = min(start, len(self._script))

    def _drop_jumps(self) -> None:
        for index in range(1, len(self._script)):
            earlier, later = self._script[:index], self._script[index:]
            jump_ms = later[0].now_ms - earlier[-1].now_ms - 1 if later else 0
            if not 0 <= jump_ms + 1 < 1000:
                shifted = [replace(step, now_ms=step.now_ms - jump_ms) for step in later]
                self._try([*earlier, *shifted], self._drains)

    def _try(self, script: Script, drains: bool) -> None:
        self._runs_left -= 1
        self._requests_left -= len(script)
        deaths = sum(isinstance(step, Death) for step in script)
        self._deaths_left -= deaths
        if min(self._runs_left, self._requests_left) < 0 or (deaths and self._deaths_left < 0):
            return
        try:
            played = self._play(script, drains)
        except BackendError:
            return
        # Another rule may be the truer name once a kill or a clock step has gone. An error is
        # more likely the mark of a script that has lost its sense, and a drain gives hindsight.
        errors = any(isinstance(e, Call) and e.error for e in played.history.events)
        renamed = played.verdict.rule != self.best.verdict.rule
        fits = not (renamed and (errors or drains != self._drains))
        if played.verdict.outcome == "violated" and fits:
            self.best, self._script, self._drains = played, script, drains
            if drains and played.before_drain():
                self._try(played.script(), drains=False)
            elif not drains:
                self._script = played.script()


def _traits(step: Call[Any] | Death) -> list[str]:
    if isinstance(step, Death):
        return ["death"]
    fields = ("to", "recipient", "run", "session", "target")
    parties = (getattr(step.request, field, None) for field in fields)
    return [step.request.op, *(f"party {party}" for party in parties if party)]
