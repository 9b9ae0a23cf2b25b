"""Moving everything to another store, while other processes go on using it.

`migration` fences the old store, copies it, and switches the config. That switch is the moment of
the move. A process that meets the fence waits for the outcome, in `following`.
"""
