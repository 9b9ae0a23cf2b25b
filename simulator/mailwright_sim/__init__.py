"""Runs a backend as real processes under one clock, and finds and replays their races.

The simulator knows no rule: it records what happened, and its caller judges that. These three names
are its public interface. docs/internals/README.md is the guide to the rest.
"""

from mailwright_sim.execution.scenario import Scenario, do
from mailwright_sim.protocol.errors import Refused

__all__ = ["Refused", "Scenario", "do"]
