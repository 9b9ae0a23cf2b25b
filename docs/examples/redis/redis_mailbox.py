"""A mailbox on Redis, with leases. docs/check/tutorial.md builds it step by step."""

import json
import uuid
from typing import ClassVar

import redis

from mailwright_sim import Refused

CAP = 20
BATCH = 3
LEASE_MS = 30_000
MAX_HANDOVERS = 5


def connect(options):
    return redis.Redis(unix_socket_path=options["socket"])


def status(message, now):
    if message["holder"] and now < message["until"]:
        return "claimed"
    return "pending" if message["handovers"] < MAX_HANDOVERS else "set-aside"


def find(mail, id, now, statuses, refusal):
    for message in mail:
        if message["id"] == id and status(message, now) in statuses:
            return message
    raise Refused(refusal)


class Backend:
    name = "redis-example"
    claims = ("delivery.once", "delivery.waits", "cap.pending", "order.fifo", "crash.*")
    limits: ClassVar = {"pending_cap": CAP, "max_body_bytes": "absent", "keep": 0}
    handover = "lease"
    lease_ms = LEASE_MS

    def setup(self, options):
        with connect(options) as server:
            server.ping()

    def open(self, namespace, options):
        self.server = connect(options)
        self.namespace = namespace
        self.me = uuid.uuid4().hex

    def close(self):
        self.server.close()

    def teardown(self, namespace, options):
        with connect(options) as server:
            for key in server.scan_iter(f"{namespace}:*"):
                server.delete(key)

    def send(self, sender, to, body, reply_to, now):
        message = {"id": uuid.uuid4().hex, "sender": sender, "body": body, "reply_to": reply_to}

        def append(mail):
            if sum(status(other, now) != "set-aside" for other in mail) >= CAP:
                raise Refused("full")
            mail.append(message | {"holder": None, "handovers": 0, "redelivery": False})

        self.update(to, append)
        return {"id": message["id"]}

    def claim(self, recipient, now):
        def lease(mail):
            batch = [message for message in mail if status(message, now) == "pending"][:BATCH]
            deliveries = [message.copy() for message in batch]
            for message in batch:
                message.update(holder=self.me, until=now + LEASE_MS, redelivery=True)
                message["handovers"] += 1
            return deliveries

        return {"messages": self.update(recipient, lease)}

    def confirm(self, recipient, id, now):
        self.update(recipient, lambda mail: mail.remove(self.held(mail, id, now)))

    def release(self, recipient, id, now):
        self.update(recipient, lambda mail: self.held(mail, id, now).update(holder=None))

    def held(self, mail, id, now):
        mine = [message for message in mail if message["holder"] == self.me]
        return find(mine, id, now, ["claimed"], "claim-lost")

    def list_mail(self, recipient, now):
        mail = json.loads(self.server.get(f"{self.namespace}:{recipient}") or "[]")
        return {"messages": [message | {"status": status(message, now)} for message in mail]}

    def retry(self, recipient, id, now):
        def revive(mail):
            find(mail, id, now, ["set-aside"], "not-pending").update(holder=None, handovers=0)

        self.update(recipient, revive)

    def dismiss(self, recipient, id, now):
        def remove(mail):
            mail.remove(find(mail, id, now, ["pending", "set-aside"], "not-pending"))

        self.update(recipient, remove)

    def update(self, recipient, change):
        key = f"{self.namespace}:{recipient}"

        def attempt(pipe):
            mail = json.loads(pipe.get(key) or "[]")
            result = change(mail)
            pipe.multi()
            pipe.set(key, json.dumps(mail))
            return result

        return self.server.transaction(attempt, key, value_from_callable=True)
