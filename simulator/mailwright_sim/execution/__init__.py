"""One execution: a new store, the agents that use it, and the history of their calls."""
