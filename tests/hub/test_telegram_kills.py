import random
import re
import time

from tests.support.standin_telegram import StandinTelegram
from tests.support.waiting import eventually

EACH, KILLS = 250, 5


def test_500_updates_and_alerts_outlive_kills_of_sources(hub_apart):
    hub, chance = hub_apart, random.Random(6)
    hub.set("notify.all", True)
    hub.set("timing.storm_seconds", 0)
    hub.agent("web", inbox_only=True)
    app = hub.agent()
    with StandinTelegram() as phone:

        def updates():
            items = hub.call("GET", "/api/agents/web/inbox?limit=1000")["items"]
            return [int(item["text"].rpartition(" ")[2]) for item in items]

        def alerts():
            return [int(number) for sent in phone.sent[:] for number in re.findall(r"alert (\d+)\.", sent.text)]

        phone.pair(hub)
        for batch in range(KILLS):
            numbers, calls = range(batch * EACH // KILLS, (batch + 1) * EACH // KILLS), len(phone.calls)
            for number in numbers:
                app.tell(f"%%say alert {number}.")
            for number in numbers:
                phone.write(f"/tell web update {number}")
            # Once it is at work: polling, storing, passing on or sending.
            eventually(lambda calls=calls: "getUpdates" in [call[0] for call in phone.calls[calls:]], 60, every=0.002)
            time.sleep(chance.choice([0, 0.02, 0.1, 0.5]) * chance.random())
            hub.kill("sources")
            hub.launch()

        eventually(lambda: set(alerts()) == set(range(EACH)) and not phone.updates, 200, every=0.2)
        eventually(lambda: EACH - 1 in updates(), 60, every=0.2)
        assert updates() == [*range(EACH)]
        # Only a message that was on its way at a kill can be repeated.
        firsts = [re.search(r"alert \d+", sent.text)[0] for sent in phone.find("alert ") if "is done" in sent.text]
        assert len(firsts) - len(set(firsts)) <= KILLS
