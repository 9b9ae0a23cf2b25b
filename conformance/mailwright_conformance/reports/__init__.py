"""A run of the suite, told to people and to programs."""
