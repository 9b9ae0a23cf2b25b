"""The file store's session tables: a journal of commits, and the ledger's monthly files."""
