"""A mailbox for the AI agents of one machine."""
