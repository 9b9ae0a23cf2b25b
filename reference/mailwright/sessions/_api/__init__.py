"""The public classes. Their methods open a transaction and apply operations in it."""
