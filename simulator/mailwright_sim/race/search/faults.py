"""The places in an execution at which a fault is worth trying."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mailwright_sim.race.executor import Execution
from mailwright_sim.race.schedule import Move, Segment, segments
from mailwright_sim.stepping.held import HeldStep
from mailwright_sim.stepping.step import FaultKind


class FaultSite(NamedTuple):
    """A fault at a step, described so that it is equal in scenarios that run the same code."""

    fault: FaultKind
    label: str
    op: str
    by_a_run: bool
    occurrence: int
    """How many steps with this label came earlier in the request."""
    writes: bool
    needs_space: bool
    then: FaultKind | None = None
    """A second fault, which keeps a write that was cut short from being finished."""


class Strike(NamedTuple):
    site: FaultSite
    schedule: list[Segment]
    """Up to the fault, and with it."""


SiteFilter = Callable[[FaultSite], bool]


def strikes(execution: Execution, wanted: SiteFilter | None = None) -> Iterator[Strike]:
    """Each fault at each move of this execution at which it can strike."""
    moves, seen = execution.moves, Counter[tuple[int, str]]()
    for index, move in enumerate(moves):
        label, call = move.step.label, move.call
        place = call.began if call else -1, label
        for fault in move.possible_faults:
            site = FaultSite(
                fault,
                label,
                call.request.op if call else "",
                bool(call and getattr(call.request, "run", None)),
                seen[place],
                bool(move.step.writes_to),
                "ENOSPC" in move.possible_faults,
            )
            is_repeat = fault == "kill" and index and _changed_nothing(execution, index - 1)
            for each in () if is_repeat else filter(wanted, _with_sequels(site, move)):
                struck = [Segment(move.agent, 1, f, label) for f in (fault, each.then) if f]
                yield Strike(each, [*segments(moves[:index]), *struck])
        seen[place] += 1


def _with_sequels(site: FaultSite, move: Move) -> Iterator[FaultSite]:
    yield site
    for then in move.possible_faults if site.fault == "short-write" else ():
        if then in ("ENOSPC", "kill"):
            yield site._replace(then=then)


def _changed_nothing(execution: Execution, index: int) -> bool:
    """A kill after such a step leaves what a kill before it would."""
    step = execution.moves[index].step
    if execution.blind_spots and step.verb.endswith("lock"):
        return False  # It marks the edge of work that steps cannot see.
    return isinstance(step, HeldStep) and not step.writes_to
