"""Scripted checks of session messaging."""
