"""Shrinks a failing run by playing parts of it again, request by request.

Hypothesis could only drop whole moves, and one move can be a hundred requests. It also bounds its
shrinking by the time taken, which would make the story depend on the machine's load.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from mailwright_conformance.limits import SECOND_MS
from mailwright_conformance.rules import matching
from mailwright_conformance.workloads.player import Player
from mailwright_sim import protocol as p
from mailwright_sim.execution.history import Call, Death, Drained, Event, History, Verdict
from mailwright_sim.protocol.errors import BackendError

Steps = Sequence[Call[Any] | Death]

_MOST_RUNS = 250
_MOST_REQUESTS = 12_000
_MOST_DEATHS = 30
_CIRCUMSTANTIAL = matching(["delivery.waits", "store.poison", "clock.steps", "crash.*", "hops.*"])
"""These are named for what came before a breach, which may prove to have had no part in it."""


@dataclass(frozen=True)
class Recording:
    """All that it takes to play a run again. A drain follows the steps."""

    steps: Steps
    limits: dict[p.LimitName, int]


@dataclass(frozen=True)
class Played:
    history: History
    verdict: Verdict

    def before_drain(self) -> bool:
        drains = (event.began for event in self.history.events if isinstance(event, Drained))
        return all(max(self.verdict.culprits) < began for began in drains)

    def story(self) -> list[Event]:
        """Its events, up to the one that shows the violation."""
        last = max(self.verdict.culprits)
        return [event for event in self.history.events if event.began <= last]


def steps_among(events: Sequence[Event]) -> Steps:
    return [event for event in events if isinstance(event, Call | Death)]


def replay(player: Player, steps: Steps) -> None:
    """Make the calls at their own times, with the ids and keys that this store gives."""
    names: dict[str, str] = {}
    given = {name for step in steps if isinstance(step, Call) for name in _given(step.result)}
    for step in steps:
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
    """Delta debugging, bounded by counts alone."""

    def __init__(
        self, play: Callable[[Recording], Played], recording: Recording, failed: Played
    ) -> None:
        self._adopt(recording, failed)
        self._play = play
        self._runs_left, self._requests_left = _MOST_RUNS, _MOST_REQUESTS
        self._deaths_left = _MOST_DEATHS

    def run(self) -> None:
        length = None
        while length != len(self.best.story()):
            length = len(self.best.story())
            self._drop_limits()
            self._drop_kinds()
            self._drop_spans()
            self._drop_jumps()

    def _drop_limits(self) -> None:
        for name in self.recording.limits:
            self._try(limits={k: value for k, value in self.recording.limits.items() if k != name})

    def _drop_kinds(self) -> None:
        """Try without all deaths, or all calls of one operation, or all that name one party."""
        for trait in dict.fromkeys(
            trait for step in self.recording.steps for trait in _traits(step)
        ):
            rest = [step for step in self.recording.steps if trait not in _traits(step)]
            if len(rest) < len(self.recording.steps):
                self._try(steps=rest)

    def _drop_spans(self) -> None:
        size = len(self.recording.steps)
        while size > 1:
            size = (size + 1) // 2
            end = len(self.recording.steps)
            while end > 0:
                start = max(0, end - size)
                self._try(steps=[*self.recording.steps[:start], *self.recording.steps[end:]])
                end = min(start, len(self.recording.steps))

    def _drop_jumps(self) -> None:
        for index in range(1, len(self.recording.steps)):
            earlier, later = self.recording.steps[:index], self.recording.steps[index:]
            gap_ms = later[0].now_ms - earlier[-1].now_ms if later else 0
            if not 0 <= gap_ms < SECOND_MS:
                shifted = [replace(step, now_ms=step.now_ms - gap_ms + 1) for step in later]
                self._try(steps=[*earlier, *shifted])

    def _try(self, **changes: Any) -> None:
        recording = replace(self.recording, **changes)
        if not self._can_afford(recording):
            return
        try:
            played = self._play(recording)
        except BackendError:
            return
        if self._is_better(played):
            self._adopt(recording, played)

    def _adopt(self, recording: Recording, played: Played) -> None:
        """Calls that the drain made become steps, so that they too can be dropped."""
        self.recording, self.best = recording, played
        if played.before_drain():
            self.recording = replace(recording, steps=steps_among(played.story()))

    def _can_afford(self, recording: Recording) -> bool:
        deaths = sum(isinstance(step, Death) for step in recording.steps)
        self._runs_left -= 1
        self._requests_left -= len(recording.steps)
        self._deaths_left -= deaths
        return min(self._runs_left, self._requests_left, self._deaths_left if deaths else 0) >= 0

    def _is_better(self, played: Played) -> bool:
        """Fewer circumstances may give a truer rule, unless an error marks a senseless steps."""
        if played.verdict.outcome != "violated":
            return False
        rules = {played.verdict.rule, self.best.verdict.rule}
        if len(rules) == 1:
            return len(played.story()) <= len(self.best.story())
        errors = any(isinstance(event, Call) and event.error for event in played.history.events)
        return not (errors or rules.isdisjoint(_CIRCUMSTANTIAL))


def _traits(step: Call[Any] | Death) -> list[str]:
    if isinstance(step, Death):
        return ["death"]
    fields = ("to", "recipient", "run", "session", "target")
    parties = (getattr(step.request, field, None) for field in fields)
    return [step.request.op, *(f"party {party}" for party in parties if party)]
