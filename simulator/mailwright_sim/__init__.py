"""Runs a backend as real processes under one clock, and records what they did."""
