"""A chat that a person drives. Run overnight_trigger.py first, and it has a briefing to show.

python docs/examples/morning_chat.py
"""

import mailwright

with mailwright.open_mailbox() as mailbox, mailbox.run("chat") as run:
    if run.holding and (waiting := run.waiting()):
        print(f"Held for chat: {waiting}. See `mailwright msg list`.")

    # A chat holds its mail unless the config says inbound = "accept". Then this claim has it.
    with run.claim() as mail:
        for delivery in mail:
            print(delivery.text)

    run.mark_read(private=True)  # The person opens their calendar.
    try:
        run.check_outward()  # The model wants to post to a web address of its own choosing.
        print("The post may go out.")
    except mailwright.Refused as refused:
        print(f"The post is refused: {refused}.")

    run.send("nightly", "Tomorrow, add the weather.")
