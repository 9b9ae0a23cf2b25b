"""Executions for people to read: in columns, as a timeline, or as a page."""
