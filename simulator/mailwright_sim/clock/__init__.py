"""The time that agents see, which only the harness moves."""

START_MS = 1_805_112_000_000
"""Where the clock starts: noon UTC on 15 March 2027."""
