"""Numbered messages, sent over REST with keys, and sent again until the hub says that they are stored."""

import queue
import random
import time
from contextlib import suppress

import httpx

from tests.campaign.checker import Message

WORDS = ("build", "the", "tests", "passed", "über", "Ελλάδα", "`code`", "'it'", "$(x)", "#{pane}", "a;b", "review")


def write_messages(choose, count, senders, agents):
    def words(how_many):
        return " ".join(choose.choices(WORDS, k=how_many))

    for number in range(count):
        (shape,) = choose.choices(["short", "lines", "long"], [6, 3, 1])
        if shape == "short":
            filling = words(choose.randint(1, 40))
        elif shape == "lines":
            filling = "\n".join(words(choose.randint(1, 8)) for _ in range(choose.choice([2, 3, 6, 40])))
        else:
            filling = words(choose.randint(200, 3000))
        text = f"<{number}> {filling} end"
        yield Message(number, choose.choice(senders), choose.choice(agents), choose.random() < 0.1, text)


class Sender:
    """It sends one message at a time, so the order of its messages is beyond doubt."""

    def __init__(self, name, url, transport, token, seed):
        self.outgoing = queue.Queue()
        self._choose = random.Random(f"{seed} {name}")
        headers = {"Authorization": f"Bearer {token}"}
        self._api = httpx.Client(base_url=url, transport=transport, headers=headers, timeout=15, trust_env=False)

    def run(self, over):
        with self._api:
            while not over.is_set():
                with suppress(queue.Empty):
                    message = self.outgoing.get(timeout=0.1)
                    time.sleep(self._choose.uniform(0, 0.02))
                    # Now and then it acts as if the answer had not reached it.
                    for _ in range(2 if self._choose.random() < 0.05 else 1):
                        while not over.is_set() and not self._send(message):
                            time.sleep(0.1)

    def _send(self, message):
        body = {"to": message.to, "text": message.text, "priority": message.priority, "key": f"key-{message.number}"}
        try:
            response = self._api.post("/api/messages", json=body)
        except httpx.TransportError:
            return False
        if response.status_code == 200:
            message.ids.append(response.json()["id"])
        elif response.status_code != 503:
            message.refusals.append(f"{response.status_code} {response.text}")
        return response.status_code == 200
