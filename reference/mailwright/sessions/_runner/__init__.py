"""The runner: a detached process that runs an agent's program for `start_session`."""
