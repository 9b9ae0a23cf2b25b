"""Looks for an order of the acts that respects their spans and that the model accepts.

This is Wing and Gong's search for a linearization, with Lowe's memory of dead ends. A set of acts
is a bit mask over the list, which is sorted by `began`. Calls mostly take effect in the order in
which they end, so that order is tried first and a good history seldom needs a step back.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from math import inf

from mailwright_conformance.model.base import Act, Breach, Model


class OverBudget(Exception):
    """The search has tried as many states as it may."""


@dataclass(slots=True)
class LinearizationSearch:
    acts: list[Act]
    budget_states: int
    _furthest: tuple[int, Breach, Act] | None = None
    _dead_ends: dict[int, set[Hashable]] = field(default_factory=dict)

    def run(self, start: Model) -> tuple[Breach, Act] | None:
        """None if some order is accepted, or else what stopped the one that got furthest."""
        left = (1 << len(self.acts)) - 1
        path = [self._successors(start, left)]
        while left:
            successor = next(path[-1], None)
            if successor:
                state, left = successor
                if left not in self._dead_ends or state.key() not in self._dead_ends[left]:
                    path.append(self._successors(state, left))
                continue
            path.pop()
            if not path:
                assert self._furthest
                return self._furthest[1:]
        return None

    def _successors(self, state: Model, left: int) -> Iterator[tuple[Model, int]]:
        for index in self._ready(left):
            act, accepted = self.acts[index], False
            untried: list[list[bool]] = [[]]
            while untried:
                choices = untried.pop()
                given = len(choices)
                after = self._perform(act, state, choices, left)
                if len(choices) > given:
                    untried += ([*choices[:n], True] for n in range(given, len(choices)))
                if after:
                    accepted = True
                    yield after, left ^ (1 << index)
            if accepted and self._commutes(index, left):
                break  # It can be moved to the front of any order, so no other can do better.
        self._dead_ends.setdefault(left, set()).add(state.key())

    def _perform(self, act: Act, state: Model, choices: list[bool], left: int) -> Model | None:
        self.budget_states -= 1
        if self.budget_states < 0:
            raise OverBudget
        after = state.copy()
        after.choices, after.choices_made = choices, 0
        try:
            act.perform(after, act.at, *act.arguments)
        except Breach as breach:
            if self._furthest is None or left.bit_count() < self._furthest[0]:
                self._furthest = left.bit_count(), breach, act
            return None
        return after

    def _ready(self, left: int) -> list[int]:
        """The acts that nothing left has to precede, the earliest to end first."""
        ready, first_end = [], inf
        for index in _members(left):
            act = self.acts[index]
            if act.at.began > first_end:
                break
            if not (act.chained and left >> (index - 1) & 1):
                ready.append(index)
                first_end = min(first_end, act.ended)
        if len(ready) > 1:
            ready.sort(key=lambda index: self.acts[index].ended)
        return ready

    def _commutes(self, index: int, left: int) -> bool:
        act = self.acts[index]
        if act.only_looks or act.subject is None:
            return act.only_looks
        for other in (self.acts[n] for n in _members(left ^ (1 << index))):
            if other.at.began > act.ended:
                break
            if other.at is not act.at and other.subject in (None, act.subject):
                return False
        return True


def _members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
