"""Commands for the mailbox: `msg`, `status` and `features`."""
