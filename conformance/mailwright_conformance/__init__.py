"""Judges any mailbox backend by the published rules."""
