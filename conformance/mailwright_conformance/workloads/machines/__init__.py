"""The state machines whose moves Hypothesis draws."""
