"""The default store: plain files, in the layout that docs/mailbox/file-format.md describes."""
