"""Talking to a PostgreSQL server: its address, connections, and the set-up of our tables."""
