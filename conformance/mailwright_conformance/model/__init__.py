"""The rules as an executable model, and the search that fits a history to it.

The model does not predict replies, since the rules allow many. It is shown each call with its
reply, raises `Breach` if a claimed rule forbids that reply, and otherwise follows it.
docs/internals/model.md says what it accepts.
"""
