"""Where mail and sessions are kept. To add a store, implement `interface` and edit `registry`."""
