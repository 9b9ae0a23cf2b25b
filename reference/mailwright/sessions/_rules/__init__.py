"""The session rules. Nothing here does I/O or reads a clock, and all time is in milliseconds."""
