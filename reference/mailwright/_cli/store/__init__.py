"""Commands for the store as a whole: `migrate` and `repair`."""
