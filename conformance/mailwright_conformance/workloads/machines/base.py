"""What the state machines share.

A move is one step of a machine. All moves of an execution are drawn before it starts: a move draws
a number, and `pick` turns that into one of the messages or runs that exist. So a seed gives the
same moves for any backend that offers the same operations.

All numbers are below 100, since Hypothesis mixes in larger ones from whichever modules are loaded.
Its own state machines draw such a number, so with them a user's code would change a workload.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import hypothesis
from hypothesis import strategies as st

from mailwright_conformance.workloads.player import AGENTS, Player

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., None])
Move = Callable[["Machine"], None]

agents = st.sampled_from(AGENTS)
numbers = st.integers(0, 59)
flags = st.booleans()
seldom = st.sampled_from([False, False, False, True])

_MOVES_PER_EXECUTION = 30
_EVENTS_PER_EXECUTION = 200


class Machine:
    """A state machine whose moves make one execution's requests, through `player`."""

    def __init__(self, player: Player) -> None:
        self.player = player

    @classmethod
    def play(cls, moves: list[Move], player: Player) -> None:
        """Make these moves, until the history is long."""
        machine = cls(player)
        for each in moves:
            if len(player.world.history.events) < _EVENTS_PER_EXECUTION:
                each(machine)

    @classmethod
    def draw(
        cls, is_met: Callable[[Sequence[str]], bool], seed: int, count: int
    ) -> list[list[Move]]:
        """The moves of `count` executions, from among those whose needs are met."""
        methods = inspect.getmembers(
            cls, lambda each: hasattr(each, "needs") and is_met(each.needs)
        )
        drawn: list[list[Move]] = []

        @hypothesis.seed(seed)
        @hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            database=None,
            deadline=None,
            derandomize=False,
            max_examples=count + 1,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(_moves([method.calls for _, method in methods]))
        def keep(moves: list[Move]) -> None:
            drawn.append(moves)

        keep()
        return drawn[1:]  # The first is the simplest that there is: one move, over and over.


def pick(items: Sequence[T], number: int) -> T | None:
    """The item that a drawn number selects, counting back from the latest."""
    return items[-1 - number % len(items)] if items else None


def move(*needs: str, **arguments: st.SearchStrategy[Any]) -> Callable[[Method], Method]:
    """Marks a method of a machine. Each need is an operation, a rule or `clock`."""

    def mark(method: Method) -> Method:
        calls = st.fixed_dictionaries(arguments).map(lambda drawn: partial(method, **drawn))
        vars(method).update(needs=needs, calls=calls)
        return method

    return mark


@st.composite
def _moves(draw: st.DrawFn, kinds: list[st.SearchStrategy[Move]]) -> list[Move]:
    """Swarm testing: each execution leaves out some kinds of move, and so goes deep in the rest."""
    threshold = draw(numbers)
    swarm = [kind for kind in kinds if draw(numbers) >= threshold] or kinds
    return [draw(draw(st.sampled_from(swarm))) for _ in range(_MOVES_PER_EXECUTION)]
