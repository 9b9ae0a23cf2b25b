"""Programs that speak the protocol for a backend that cannot do so itself."""
