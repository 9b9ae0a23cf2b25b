"""What the SQLite and PostgreSQL stores share: the tables, and every statement on them."""
