"""What the state machines share.

A move is one step of a machine: what Hypothesis calls a rule. Its arguments never depend on a
backend's replies: it draws a number, and `pick` turns that into one of the messages or runs that
exist. So a seed gives the same moves for any backend that offers the same operations.
All numbers are below 100, since Hypothesis mixes in larger ones from whichever modules are loaded.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from mailwright_conformance.workloads.player import AGENTS, Player
from mailwright_sim.protocol.errors import BackendError

T = TypeVar("T")
Move = Callable[..., None]

agents = st.sampled_from(AGENTS)
numbers = st.integers(0, 59)
flags = st.booleans()
seldom = st.sampled_from([False, False, False, True])

_MOVES_PER_EXECUTION = 30
_EVENTS_PER_EXECUTION = 200


class Stop(BaseException):
    """Ends generation at once. Hypothesis would take an `Exception` for a failure and replay it."""

    def __init__(self, error: BackendError | None = None) -> None:
        self.error = error


class Machine(RuleBasedStateMachine):
    """A state machine whose moves make one execution's requests, through `player`."""

    def __init__(self, player: Player) -> None:
        super().__init__()
        self.player = player


def pick(items: Sequence[T], number: int) -> T | None:
    """The item that a drawn number selects, counting back from the latest."""
    return items[-1 - number % len(items)] if items else None


def move(*needs: str, **arguments: Any) -> Callable[[Move], Move]:
    """Make a method a move, enabled if `needs` are met. It does nothing in a long history."""

    def decorate(function: Move) -> Move:
        @functools.wraps(function)
        def guarded(self: Machine, *given: object, **drawn: object) -> None:
            try:
                if len(self.player.world.history.events) < _EVENTS_PER_EXECUTION:
                    function(self, *given, **drawn)
            except BackendError as error:
                raise Stop(error) from None

        as_rule: Callable[[Move], Move] = rule(**arguments)
        return precondition(lambda self: self.player.can(*needs))(as_rule(guarded))

    return decorate


def generate(new_machine: Callable[[], Machine], seed: int, executions: int) -> None:
    """Execute a new machine `executions` times, or until one raises `Stop`."""
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        database=None,
        deadline=None,
        derandomize=False,
        max_examples=executions,
        phases=[hypothesis.Phase.generate],
        stateful_step_count=_MOVES_PER_EXECUTION,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    factory: Any = hypothesis.seed(seed)(lambda: new_machine())
    try:
        run_state_machine_as_test(factory, settings=settings)
    except (Stop, hypothesis.errors.Flaky) as error:
        # Hypothesis objects if an execution stops where an earlier one with the same draws went on.
        stop = error if isinstance(error, Stop) else error.__context__
        if not isinstance(stop, Stop):
            raise
        if stop.error:
            raise stop.error from None
