"""The scenarios that have a name, which `race` and `simulate` take and `check` runs."""
