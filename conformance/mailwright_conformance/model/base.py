"""What the models of both profiles share: breaches, open choices, refusals and acts."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from mailwright_conformance.model.moments import Moment
from mailwright_sim.protocol import Refusal

Rules = str | tuple[str, ...]
"""A rule, or several that all forbid the same thing, the most telling one first."""


class Breach(Exception):
    """A claimed rule forbids this reply here. Without `actual`, the reply speaks for itself."""

    def __init__(self, rule: str, expected: str, actual: str, culprits: Sequence[int]) -> None:
        self.rule, self.expected, self.actual, self.culprits = rule, expected, actual, culprits


class Undefined(Exception):
    """The harness made a request to which the protocol gives no meaning."""


def unnamed(at: Moment) -> str:
    """Stands for the id of this call's message until some reply shows it."""
    return f"\0{at.began}"


def is_unnamed(id: str) -> bool:
    return id.startswith("\0")


class Model:
    """A state of the store. The search copies it before each act, so acts change it in place."""

    __slots__ = ("choices", "choices_made", "claimed")
    REFUSAL_RULES: ClassVar[Mapping[Refusal, str]]

    claimed: Set[str]
    choices: list[bool]
    choices_made: int

    def copy(self) -> Self:
        raise NotImplementedError

    def key(self) -> Hashable:
        """Equal for states that allow the same futures."""
        raise NotImplementedError

    def either(self) -> bool:
        """A choice that the rules leave open. The search tries False, and then True."""
        if self.choices_made == len(self.choices):
            self.choices.append(False)
        self.choices_made += 1
        return self.choices[self.choices_made - 1]

    def breach(self, rules: Rules, expected: str, actual: str = "", *culprits: int) -> None:
        """Raise for the first of the rules that is claimed. If none is, the caller carries on."""
        for rule in (rules,) if isinstance(rules, str) else rules:
            if rule in self.claimed:
                raise Breach(rule, expected, actual, culprits)

    def admits(
        self,
        at: Moment,
        must: Collection[Refusal] = (),
        may: Collection[Refusal] = (),
        rules: Mapping[Refusal, str] | None = None,
    ) -> bool:
        """Check a reply against the refusals that apply, and say if the call may have gone ahead.

        Any one of `must` conforms, and so does one of `may`. `rules` overrides `REFUSAL_RULES`.
        """
        refusal = at.refusal
        if not (refusal or must):
            return True
        if refusal and (refusal in must or refusal in may):
            return False
        rule_of = {**self.REFUSAL_RULES, **(rules or {})}
        due = [code for code in must if rule_of[code] in self.claimed]
        if at.unknown:
            return not due
        if refusal and rule_of.get(refusal) not in self.claimed:
            return False
        if due:
            self.breach(rule_of[due[0]], f"refused: {due[0]}")
        if refusal:
            self.breach("fault.honest" if at.faulted else rule_of[refusal], "no such refusal")
        return not refusal


@dataclass(slots=True)
class Act:
    """What a call does at one instant between `at.began` and `ended`.

    It runs as `perform(model, at, *arguments)`. A `chained` act comes after the one listed before
    it. Acts with different `subject`s commute, and one that `only_looks` changes nothing.
    """

    perform: Callable[..., None]
    at: Moment
    arguments: tuple[Any, ...]
    ended: float
    chained: bool = False
    subject: Hashable = None
    only_looks: bool = False
