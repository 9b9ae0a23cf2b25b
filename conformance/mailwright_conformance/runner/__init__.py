"""Plans and runs the checks, for `mailwright check` and for the pytest plug-in."""
