"""A scripted person at one agent's pane. They know only what the screen and the hub's alerts show."""

import random
import re
import time
from contextlib import suppress

import httpx

from tests.campaign.checker import FIRST_KEY, Notes
from tests.support.waiting import eventually

CLEAR_LINE, BACKSPACE, PREFIX, PAGE_UP = "\x15", "\x7f", "\x02", "\x1b[5~"


class Person:
    def __init__(self, agent, attach, seed, over):
        self.notes = Notes()
        self._agent, self._attach, self._over = agent, attach, over
        self._choose = random.Random(f"{seed} person at {agent.name}")
        self._press = None

    def attend(self, tired):
        """Stay attached, and type and scroll until tired."""
        with self._attach(self._agent) as self._press:
            due = time.monotonic() + 3
            while not self._over.wait(0.25):
                if uncertain := self._uncertain():
                    self._settle(uncertain, self.notes.uncertain)
                elif time.monotonic() > due and not tired.is_set() and not self._box():
                    self._choose.choice([self._draft, self._draft, self._scroll])()
                    due = time.monotonic() + self._choose.uniform(2, 9)

    def stay_away(self):
        """Attach only when an alert asks for it."""
        while not self._over.wait(0.5):
            if uncertain := self._uncertain():
                with self._attach(self._agent) as self._press:
                    self._settle(uncertain, self.notes.uncertain)

    def _draft(self):
        self._press(FIRST_KEY)
        if not self._first_key_stands_alone():
            return
        self.notes.drafts += 1
        draft = f"{FIRST_KEY}{self.notes.drafts} my draft"
        for key in draft[1:]:
            self._press(key)
            time.sleep(self._choose.uniform(0.005, 0.06))
        # Past 3 s, the hub no longer holds back for the last key, but only for the text.
        self._over.wait(self._choose.choice([0.2, 1, 4]))
        if not any(box == draft for box in self._looks(30)):
            self.notes.missing_drafts.append(f"{draft} became {self._box()[:80]!r}")
        self._clear()

    def _first_key_stands_alone(self):
        alone = absent = 0
        while alone < 2 and absent < 30 and not self._over.wait(0.1):
            box = self._box()
            alone, absent = (alone + 1) * (box == FIRST_KEY), (absent + 1) * (FIRST_KEY not in box)
            if FIRST_KEY in box and not alone and (uncertain := self._uncertain()):
                self._settle(uncertain, self.notes.collisions)
                return False
        self.notes.vanished_keys += absent == 30
        return alone == 2

    def _scroll(self):
        for key in (PREFIX, "["):
            self._press(key)
            time.sleep(0.02)
        eventually(self._scrolling)
        in_the_box = self._box()
        self.notes.scrolls += 1
        self._press(PAGE_UP)
        self._over.wait(self._choose.choice([0.2, 1, 4]))
        if self._scrolling():
            self._press("q")
            eventually(lambda: not self._scrolling())
        else:
            self.notes.broken_scrolls += 1
        while in_the_box and self._box() == in_the_box and not self._over.wait(0.25):
            if uncertain := self._uncertain():
                self._settle(uncertain, self.notes.collisions)

    def _uncertain(self):
        for alert in (self._ask("GET", "/api/alerts") or {}).get("items", []):
            if named := re.match(rf"Message (\w+) may not have reached {self._agent.name}:", alert["text"]):
                message = self._ask("GET", f"/api/messages/{named[1]}")
                if message and message["outcome"] == "uncertain":
                    return message
        return None

    def _settle(self, message, tally):
        """As docs/messages.md says."""
        path, box = f"/api/messages/{message['id']}", self._box()
        if box and FIRST_KEY not in box:
            did = "pressed Enter"
            self._press("\r")
            request = None
        elif not box and f"id:{message['id']}]" in self._agent.tmux("capture-pane", "-p", "-J", "-S", "-200"):
            did = "acknowledged it"
            request = (f"/api/agents/{self._agent.name}/inbox/ack", {"ids": [message["id"]]})
        else:
            did = "resent it"
            self._clear()
            request = (f"{path}/resend", None)
        tally.append(f"{message['id']} at {self._agent.name}: {message['detail']} The person {did}.")
        while not self._over.wait(0.1):
            if (now := self._ask("GET", path)) and now["outcome"] != "uncertain":
                return
            if now and request and self._ask("POST", *request):
                return

    def _ask(self, method, path, body=None):
        with suppress(httpx.TransportError):
            if (response := self._agent.hub.api.request(method, path, json=body, timeout=10)).status_code == 200:
                return response.json()
        return None

    def _clear(self):
        while self._box() and not self._over.is_set():
            self._press(CLEAR_LINE)
            time.sleep(0.05)
            if self._box():  # A real CLI clears one line at a time.
                self._press(BACKSPACE)
                time.sleep(0.05)

    def _looks(self, count):
        for _ in range(count):
            yield self._box()
            time.sleep(0.1)

    def _scrolling(self):
        return self._agent.tmux("display-message", "-p", "#{pane_in_mode}").strip() != "0"

    def _box(self):
        """The text between the last two rules. With the cursor at its start, that is only a hint."""
        also_the_cursor = (";", "display-message", "-p", "-t", self._agent.pane, "#{cursor_x} #{cursor_y}")
        *rows, cursor = self._agent.tmux("capture-pane", "-p", *also_the_cursor).splitlines()
        rules = [number for number, row in enumerate(rows) if row.startswith("──")]
        if len(rules) < 2 or cursor == f"2 {rules[-2] + 1}":
            return ""
        return "\n".join(row[2:] for row in rows[rules[-2] + 1 : rules[-1]]).strip()
