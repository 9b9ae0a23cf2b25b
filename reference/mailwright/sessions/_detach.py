"""Run as a script: reads a job, and leaves its runner behind as nobody's child.

It imports mailwright only after the fork, so the starter waits for a bare Python and no more.
"""

import os
import sys

if __name__ == "__main__":
    job = sys.stdin.buffer.read()
    if os.fork():
        os._exit(0)

    from mailwright.sessions._runner import main

    main(job)
