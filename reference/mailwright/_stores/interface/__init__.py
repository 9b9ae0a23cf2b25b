"""The protocols that every store implements, with the guarantees that it must give."""
