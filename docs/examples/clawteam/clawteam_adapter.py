"""clawteam's file transport as a mailwright backend. docs/races/clawteam.md walks through it."""

import json
import os

from clawteam.transport.file import FileTransport


class Backend:
    name = "clawteam"
    claims = ("delivery.once",)

    def __init__(self):
        self.limits = {"pending_cap": "absent", "max_body_bytes": "absent", "keep": "absent"}

    def open(self, folder, seed):
        os.environ["CLAWTEAM_DATA_DIR"] = folder
        self.transport = FileTransport("team")
        self.seed = seed

    def send(self, sender, to, body, reply_to, now):
        message = {"id": f"{self.seed}-{now}", "sender": sender, "body": body, "reply_to": reply_to}
        self.transport.deliver(to, json.dumps(message).encode())
        return {"id": message["id"]}

    def claim(self, recipient):
        return {"messages": [json.loads(data) for data in self.transport.fetch(recipient)]}
