"""Starts, pools and reaps the processes of a backend."""
