"""Looks through a scenario's schedules for one that breaks a rule, and makes that one small."""
