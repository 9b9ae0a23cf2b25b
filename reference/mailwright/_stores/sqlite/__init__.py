"""The SQLite store: one database file, which the processes of one machine share."""
