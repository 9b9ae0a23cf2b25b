"""The mailbox: named producers leave messages for each other, and their runs claim them.

A producer is a name that has a mailbox, such as `chat`. A run is one lifetime of its conversation.
`rules` makes every decision, and the other modules apply those decisions to a store.
"""
