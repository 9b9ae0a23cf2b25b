"""The file store's mail: a folder for each mailbox, and a JSON file for each message."""
