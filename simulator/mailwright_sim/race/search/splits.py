"""Finds atomicity violations cheaply: one preemption, at each place where it could split a request.

Each agent in turn goes first and runs to its end. Wherever that agent came between two steps that
conflict with another agent's, the schedule is tried again with the other let in there, for one
request, for two, and so on. This is
CHESS's preemption bound of one (Musuvathi and Qadeer, 2007), narrowed by the steps' footprints. A
request that does all its work under one lock has no such place, and so costs nothing more.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from mailwright_sim.execution.scenario import Action
from mailwright_sim.race.executor import Execution
from mailwright_sim.race.schedule import TO_THE_END, Choice, Chooser, Move, Segment, segments
from mailwright_sim.race.search.choosers import FollowSchedule
from mailwright_sim.stepping.held import HeldStep
from mailwright_sim.stepping.step import Step

_MOST_REQUESTS_LET_IN = 3
_RELEASES = ("unlock", "remove", "rename", "ask", "reply")


def split_requests(first: Execution, execute: Callable[..., Execution]) -> Iterator[Execution]:
    """`first` ran the agents one after another, and kept its moves' footprints."""
    agents = first.scenario.agents
    leader, *others = agents
    serial = [(leader, first)]
    for name in others:
        if _outline(agents[name]) != _outline(agents[leader]):
            goes_first = FollowSchedule([Segment(name, TO_THE_END)])
            serial.append((name, execute(goes_first, detailed=True)))
            yield serial[-1][1]
    for name, execution in serial:
        yield from _splits_of(name, execution, execute)


def _outline(actions: list[Action]) -> list[object]:
    """Agents that differ only in their texts are split alike, so one of them will do."""
    return [(action.op, {**action.fields, "body": "", "text": ""}) for action in actions]


def _splits_of(
    name: str, serial: Execution, execute: Callable[[Chooser], Execution]
) -> Iterator[Execution]:
    moves, shut_out_until = serial.moves, 0
    # Going second, they may have had less to do than they will have now.
    rivals_requests = min(
        _MOST_REQUESTS_LET_IN, 1 + sum(m.agent != name and m.step.verb == "begin" for m in moves)
    )
    for index in _places(name, serial):
        if index < shut_out_until:
            continue
        for requests in range(1, rivals_requests + 1):
            chooser = FollowSchedule(segments(moves[:index]), then=_LetIn(name, requests))
            yield (execution := execute(chooser))
            if not _got_through(execution.moves[index:], name):
                # A lock of some kind kept the others out, and will until this agent lets go of it.
                releases = (n for n in range(index, len(moves)) if moves[n].step.verb in _RELEASES)
                shut_out_until = next(releases, len(moves)) + 1
                break
            if _finished_meanwhile(execution.moves[index:], name):
                break


class _LetIn:
    """Prefers the other agents until they have had so many replies, and then the preempted one."""

    def __init__(self, preempted: str, requests: int) -> None:
        self._preempted, self._requests_left = preempted, requests

    def choose(self, ready: Mapping[str, Step], waiting: Mapping[str, Step | None]) -> Choice:
        agent = max(ready, key=lambda name: (name == self._preempted) == (self._requests_left <= 0))
        self._requests_left -= agent != self._preempted and ready[agent].verb == "reply"
        return Choice(agent)


def _places(name: str, serial: Execution) -> Iterator[int]:
    """The moves of this agent before which a preemption could matter."""
    others = [m for m in serial.moves if m.agent != name and isinstance(m.step, HeldStep)]
    awaited = {thing for m in others if m.footprint.waits for thing in _things(m)}
    held: set[Hashable] = set()
    has_begun = False
    for index, move in enumerate(serial.moves):
        if move.agent != name:
            return
        is_unseen = bool(serial.blind_spots) and move.step.verb.endswith("lock")
        conflicts = is_unseen or any(move.footprint.conflicts(other.footprint) for other in others)
        if conflicts and has_begun and held.isdisjoint(awaited) and move.step.verb != "unlock":
            yield index
        has_begun = isinstance(move.step, HeldStep) and (has_begun or conflicts)
        if move.step.verb == "lock":
            held.update(move.footprint.writes)
        elif move.step.verb == "unlock":
            held.difference_update(move.footprint.updates)


def _things(move: Move) -> tuple[Hashable, ...]:
    return move.footprint.reads + move.footprint.writes


def _finished_meanwhile(moves: Sequence[Move], preempted: str) -> bool:
    """Whether the others had nothing left to do once the preempted agent went on."""
    after = itertools.dropwhile(lambda move: move.agent != preempted, moves)
    return all(move.agent == preempted for move in after)


def _got_through(moves: Sequence[Move], preempted: str) -> bool:
    """Whether another agent finished a request before the preempted one had to go on."""
    for move in moves:
        if move.agent == preempted or move.step.verb == "reply":
            return move.agent != preempted
    return False
