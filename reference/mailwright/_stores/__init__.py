"""Where mail and sessions are kept."""
