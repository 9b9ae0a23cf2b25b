"""Scripted checks of the limits that stop floods and loops between sessions."""
