"""The built-in and generated scenarios, and how one is searched or replayed under the rules."""

from mailwright_conformance.scenarios.regression import assert_replay_holds

__all__ = ["assert_replay_holds"]
