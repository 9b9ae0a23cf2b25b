"""Pauses an unmodified program at each system call that touches its store (Linux only).

`seccomp_unotify(2)` lets an unprivileged process hold its own child at a system call, and then let
the call through or fail it. `interceptor` answers those calls, `decoder` tells which of them are
steps, `held` says what each step is about to do, and `blind_spots` lists what steps cannot see.
"""
