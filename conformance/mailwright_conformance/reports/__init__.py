"""Results, told to people and to programs."""
