"""One function for each session operation, which accepts its reply or objects to it."""
