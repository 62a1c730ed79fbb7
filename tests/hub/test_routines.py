import time
from contextlib import closing
from datetime import datetime

import pytest

from shared.ids import new_id
from tests.support.calling import Caller
from tests.support.clock import Clock
from tests.support.waiting import eventually

DAY = 86400


@pytest.fixture(scope="module")
def hub(new_module_hub):
    with closing(Clock(new_module_hub)) as clock:
        new_module_hub.clock, new_module_hub.ahead = clock, 0
        yield new_module_hub.start(Clock.PLANT)
        new_module_hub.kill()


def step(hub, seconds):
    hub.clock.step(seconds)
    hub.ahead += seconds


def look_at_the_clock(hub):
    """Any change does, sooner than the timer would."""
    hub.set("tz.machine", "UTC")


def routines(hub, agent):
    return {each["name"]: each for each in hub.call("GET", f"/api/routines?agent={agent.name}")["items"]}


def add(hub, agent, **fields):
    return hub.call("POST", "/api/routines", agent=agent.name, **fields)


def settle(hub, agent):
    """What was fired before this has reached the router once its reminder has."""
    mark = new_id()
    hub.call("POST", "/api/reminders", agent=agent.name, name=mark, text=mark, at="in 0.2s")
    eventually(lambda: any(mark in each["text"] for each in hub.notices()))
    hub.call("DELETE", f"/api/routines/{mark}")


def empty_inbox(hub, agent):
    items = agent.inbox()
    if items:
        hub.call("POST", f"/api/agents/{agent.name}/inbox/ack", ids=[each["id"] for each in items])
    return [each["text"].partition("] ")[2] for each in items]


def test_preview(hub):
    words = ("routine", "preview", "30 1 * * *", "--after", "2027-11-07T00:00:00Z", "--count", 2)
    times = ["2027-11-07T05:30:00Z", "2027-11-08T06:30:00Z"]
    assert hub.json(*words, "--tz", "America/New_York")["items"] == times
    hub.run("routine", "timezone", "new york")
    assert hub.json(*words)["items"] == times
    hub.set("person.tz", None)
    assert "The nearest: Europe/Berlin" in hub.refusal("config", "set", "person.tz", "Europe/Berlim")


def test_a_one_off_fires_once_and_can_be_set_again(hub):
    agent = hub.agent("once")
    tools = Caller(agent)
    made = tools.uses("routine_set", name="Look", prompt="look at the build", at="in 1s")
    eventually(lambda: agent.bodies() == ["look at the build"])
    assert agent.submitted()[0].startswith("[via:routine Look id:")
    assert [(each["id"], each["state"]) for each in tools.uses("routine_list")["items"]] == [(made["id"], "done")]
    assert "give it a new time" in hub.refusal("routine", "resume", "look")
    assert tools.uses("routine_set", name="look", at="in 1s")["id"] == made["id"]
    eventually(lambda: agent.bodies() == ["look at the build"] * 2)
    assert "morning or evening" in tools.is_refused("routine_set", prompt="x", at="tomorrow 5:30")


def test_a_reminder_alerts_once_and_starts_no_turn(hub):
    agent = hub.agent("reminding", inbox_only=True)
    made = Caller(agent).uses("remind_person", at="in 1s", text="Call the dentist")
    eventually(lambda: routines(hub, agent)[made["id"]]["state"] == "done")
    settle(hub, agent)
    assert [each["kind"] for each in hub.notices() if "dentist" in each["text"]] == ["reminder"]
    assert hub.json("agent", "log", agent.name, "--kind", "reminder")["items"][0]["text"] == "Call the dentist"
    assert agent.inbox() == []


def test_one_catch_up_after_downtime_and_no_pile_up(hub):
    agent = hub.agent("busy", inbox_only=True)
    due = datetime.fromtimestamp(time.time() + hub.ahead + DAY / 2).astimezone()
    hub.run("routine", "add", "busy", "the digest", "--name", "digest", "--cron", f"0 {due.hour} * * *", "--tz", "UTC")
    hub.kill()
    step(hub, 5 * DAY)
    hub.start(Clock.PLANT)
    last = eventually(lambda: routines(hub, agent)["digest"]["last_at"])
    step(hub, DAY)
    look_at_the_clock(hub)
    eventually(lambda: routines(hub, agent)["digest"]["last_at"] != last)
    hub.run("routine", "run", "digest")
    settle(hub, agent)
    assert empty_inbox(hub, agent) == ["the digest"]

    hub.kill()
    hub.start(Clock.PLANT)
    hub.run("routine", "pause", "digest")
    step(hub, 2 * DAY)
    hub.run("routine", "resume", "digest")
    settle(hub, agent)
    assert agent.inbox() == []
    hub.run("routine", "run", "digest")
    assert eventually(lambda: empty_inbox(hub, agent)) == ["the digest"]
    hub.run("routine", "remove", "digest")
    assert routines(hub, agent) == {}


def test_an_agent_asks_for_a_zone_and_routines_follow_it(hub):
    agent = hub.agent("travelling", inbox_only=True)
    tools = Caller(agent)
    add(hub, agent, name="mine", prompt="x", cron="0 9 1 1 *")
    add(hub, agent, name="fixed", prompt="x", cron="0 9 1 1 *", tz="Asia/Kolkata")
    for zone, choice in (("Europe/Paris", "deny"), ("tokyo", "approve")):
        asked = tools.uses("person_timezone", tz=zone)
        assert asked["tz"] != "Europe/Paris" and tools.uses("person_timezone", tz=zone)["id"] == asked["id"]
        eventually(lambda: hub.call("GET", "/api/asks")["items"])
        hub.run("agent", choice, agent.name)
        (notice,) = eventually(lambda: empty_inbox(hub, agent))
        assert ("declined" in notice) == (choice == "deny")
    eventually(lambda: tools.uses("person_timezone")["tz"] == "Asia/Tokyo")
    listed = routines(hub, agent)
    assert (listed["mine"]["next_at"][10:], listed["fixed"]["next_at"][10:]) == ("T00:00:00Z", "T03:30:00Z")
    assert "01-01 09:00" in listed["mine"]["shown"]
    hub.set("person.tz", None)


def test_routines_are_their_agents_own_and_go_with_it(hub):
    one, other = hub.agent("one", inbox_only=True), hub.agent("other", inbox_only=True)
    tools, others = Caller(one), Caller(other)
    made = tools.uses("routine_set", prompt="x", cron="@yearly")
    assert tools.uses("routine_set", prompt="x", cron="0 0 1 1 *")["id"] == made["id"]
    assert others.uses("routine_list")["items"] == []
    assert others.is_refused("routine_list", agent="one") and others.is_refused("routine_remove", id=made["id"])
    assert others.is_refused("routine_set", agent="one", prompt="x", cron="@daily")
    hub.run("routine", "pause", made["id"])
    assert "owner paused" in tools.is_refused("routine_set", name=made["id"], on=True)
    add(hub, one, name="later", prompt="x", at="in 900 days")
    add(hub, one, name="sooner", prompt="x", at="in 800 days")
    assert list(routines(hub, one)) == ["sooner", "later", made["id"]]
    assert "Paused by the owner" in hub.run("routine", "list").stdout
    hub.run("agent", "forget", "one")
    eventually(lambda: made["id"] not in hub.api.get("/api/routines").text)
