"""Pauses an unmodified program at each system call that touches its store (Linux only).

`seccomp_unotify(2)` lets an unprivileged process hold its own child at a system call, and then let
the call through or fail it. `calls` lists those calls, `launcher` puts the filter on a new process,
`interceptor` answers for it, and `steps` says what a held call is about to do.
"""
