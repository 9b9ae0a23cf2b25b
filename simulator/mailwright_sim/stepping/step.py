"""The unit of a schedule: something that one agent is about to do."""

import re
from collections.abc import Hashable
from typing import Literal

from mailwright_sim.stepping.footprint import NOTHING, Footprint

FaultKind = Literal["kill", "ENOSPC", "EIO", "ECONNRESET", "clock-forward", "clock-back"]
ERRORS: tuple[FaultKind, ...] = ("ENOSPC", "EIO", "ECONNRESET")

VARYING = re.compile(r"(?<![@\w])(?=[\w-]*\d)[\w-]{4,}|\b[a-f]{6,}\b|(?<=\btmp)\w{8}\b")
"""The parts of a file's name that may differ from run to run: ids, times and process ids."""


class Step:
    """A system call on the store, or one of the harness's own: `begin`, `reply` or `advance`."""

    __slots__ = ("_footprint", "subject", "verb")

    def __init__(self, verb: str, subject: str = "", footprint: Footprint = NOTHING) -> None:
        self.verb = verb
        self.subject = subject
        self._footprint = footprint

    @property
    def text(self) -> str:
        return f"{self.verb} {self.subject}".rstrip()

    @property
    def label(self) -> str:
        """The same for this step in every run."""
        return VARYING.sub("*", self.text)

    @property
    def detail(self) -> str:
        return self.text

    @property
    def attempt(self) -> Hashable:
        """Equal for two steps that try the same thing. None if a repeat is no sign of a wait."""
        return None

    def footprint(self) -> Footprint:
        """What it would touch if it went now."""
        return self._footprint

    def can_go(self) -> bool:
        return True

    def admits(self, fault: FaultKind) -> bool:
        if fault == "kill":
            return self.verb != "advance"
        return fault.startswith("clock") and self.verb == "begin"
