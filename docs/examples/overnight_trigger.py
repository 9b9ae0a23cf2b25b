"""A scheduled run: it reads what the chat asked for, does its work, and reports back.

mailwright features enable messages
python docs/examples/overnight_trigger.py
"""

import mailwright


def fetch_feeds() -> str:
    """Stands in for a tool that reads the web."""
    return "The library opens late on Friday."


def model(context: list[str]) -> dict[str, str]:
    """Stands in for a model that answers with a call of `message_send`."""
    return {"to": "chat", "body": f"Briefing: {context[-1]}"}


with mailwright.open_mailbox() as mailbox, mailbox.run("nightly", scheduled=True) as run:
    if not (message_send := run.tool):
        raise SystemExit("Messages are off: run `mailwright features enable messages`.")
    context = ["Write the morning's briefing."]
    # All the work is inside the block, so a run that fails gets the same mail next time.
    with run.claim() as mail:
        for delivery in mail:
            print(f"{delivery.message.sender} asked: {delivery.message.body!r}")
            context.append(delivery.text)
        run.mark_read(untrusted=True)
        context.append(fetch_feeds())
        print(message_send(model(context)))
