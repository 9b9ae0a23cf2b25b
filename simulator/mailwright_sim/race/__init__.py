"""Executes a scenario under a chosen schedule, searches the schedules, and replays one."""
