"""One function for each session operation, which checks its reply and updates the state."""
