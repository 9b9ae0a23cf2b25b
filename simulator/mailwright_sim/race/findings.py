"""What a judge can say about an execution. The simulator reads these, and never makes one."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Violation:
    """The execution breaks these `rules`, of which the first describes it best.

    `summary` is one plain sentence about what went wrong, and `symptom` a word for its kind.
    `culprits` holds the `began` of the events that show it.
    """

    rules: tuple[str, ...]
    symptom: str
    summary: str
    expected: str
    actual: str
    culprits: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Doubt:
    """The execution could not be judged, perhaps because a failure of `caused_by` cut it short."""

    reason: str
    caused_by: str | None = None


Finding = Violation | Doubt | None
"""None is for an execution that was judged to its end, and broke no rule."""
