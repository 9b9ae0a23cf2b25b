"""What was selected, what each check found, and the one place that gives a verdict."""
