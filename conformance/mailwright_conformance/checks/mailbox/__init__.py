"""Scripted checks of a mailbox."""
