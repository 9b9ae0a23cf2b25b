"""The `session` command and its output."""
