"""The least that a backend can be. Options break it, and TOY_CLAIMS changes what it claims."""

import contextlib
import fcntl
import json
import os
import sys
import uuid
from pathlib import Path

from mailwright_sim import Refused

SPEC = "python:toy_backend:Toy"
ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parent)}
QUICK = [
    "--check=mail-outlives-its-sender",
    "--check=default-cap-holds",
    "--check=delivery-frees-room",
]


class Toy:
    def __init__(self):
        self.claims = os.environ.get("TOY_CLAIMS", "delivery.waits cap.pending").split()
        self.limits = {"pending_cap": 3}

    def open(self, folder, options):
        self.options = options
        self.folder = Path(options.get("folder", folder))

    def send(self, sender, to, body):
        with self._mailbox(to) as mail:
            if len(mail) >= int(self.options.get("cap", 3)):
                if "last_words" in self.options:
                    sys.exit(self.options["last_words"])
                raise Refused("full")
            mail.append({"id": self.options.get("id", "") + uuid.uuid4().hex, "sender": sender})
            mail[-1]["body"] = body
            return {"id": mail[-1]["id"]}

    def claim(self, recipient):
        with self._mailbox(recipient) as mail:
            taken, mail[:] = mail[:], []
            return {"messages": taken}

    @contextlib.contextmanager
    def _mailbox(self, name):
        with (self.folder / name).open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            mail = json.loads(file.read() or "[]")
            yield mail
            file.truncate(0)
            json.dump(mail, file)


def check(mailwright, *arguments, claims="delivery.waits cap.pending"):
    """A few quick checks, unless the arguments choose others."""
    chosen = [] if {"--check", "--rule"} & set(arguments) else QUICK
    environment = ENVIRONMENT | {"TOY_CLAIMS": claims}
    return mailwright("check", "--backend", SPEC, *chosen, *arguments, env=environment)


def verdicts(report):
    return {rule["id"]: rule["verdict"] for rule in report["rules"]}
