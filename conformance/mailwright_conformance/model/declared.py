"""Which rules a backend answers for, and which of them a breach is to be named after."""

from dataclasses import dataclass, replace
from typing import Self

from mailwright_conformance.rules import declared_rules
from mailwright_sim.protocol import Profile

Rules = str | tuple[str, ...]
"""A rule, or several that all forbid the same thing, the most telling one first."""


@dataclass(frozen=True, slots=True)
class DeclaredRules:
    """The rules that a backend declares, less those that it has been found to break.

    `rule in declared` says whether the model may still rely on that rule. To see past one failure
    to the next, judge again with `past(failure.rules)`.
    """

    standing: frozenset[str]
    broken: frozenset[str] = frozenset()
    """The first rule of each failure so far."""
    named: frozenset[str] = frozenset()
    """All rules of each failure so far."""
    after_io_fault: bool = False
    """The only deaths in this history follow from an I/O fault, which answers for them."""

    @classmethod
    def of(cls, profile: Profile) -> Self:
        return cls(frozenset(declared_rules(profile)))

    def __contains__(self, rule: object) -> bool:
        return rule in self.standing

    def past(self, rules: tuple[str, ...]) -> Self:
        standing, broken = self.standing - {rules[0]}, self.broken | {rules[0]}
        return replace(self, standing=standing, broken=broken, named=self.named.union(rules))

    def among(self, rules: Rules) -> tuple[str, ...]:
        """Those of these rules that the backend declares, broken or not."""
        rules = (rules,) if isinstance(rules, str) else rules
        declared = tuple(rule for rule in rules if rule in self.standing or rule in self.broken)
        if self.after_io_fault and declared and declared[0].startswith("crash."):
            others = (rule for rule in declared if not rule.startswith(("crash.", "fault.")))
            return "fault.honest", *others
        return declared

    def to_blame(self, rules: Rules) -> tuple[str, ...]:
        """What a breach of these rules is named after. Nothing, if it would tell nothing new."""
        declared = self.among(rules)
        is_new = declared and (declared[0] in self.standing or not self.named.issuperset(declared))
        return declared if is_new else ()
