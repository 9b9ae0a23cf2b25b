from mailwright_sim import Scenario, do

scenario = Scenario(
    "many-claimers",
    rule="delivery.once",
    setup=[do("send", sender="nightly", to="chat", body="report {n}", repeat=3)],
    agents={f"claimer-{n}": [do("receive", recipient="chat")] for n in range(1, 5)},
)
