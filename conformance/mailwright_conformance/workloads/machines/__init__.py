"""The Hypothesis state machines that choose the calls of a workload."""
