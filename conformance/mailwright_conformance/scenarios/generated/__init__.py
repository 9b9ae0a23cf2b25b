"""Scenarios that are generated from start states, operations and faults.

A hand-written list finds the bugs that its author thought of. As in QuickCheck's parallel state
machines, Lincheck and CrashMonkey, a sequential prefix reaches a state, and every short suffix
within small bounds is tried from there. `mailbox` and `sessions` list the states and operations,
`combining` makes the scenarios, and `families` groups them into checks.
"""
