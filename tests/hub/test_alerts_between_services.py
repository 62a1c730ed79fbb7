"""What notify and the ledger exchange with other services, with a process for each."""

import time

import pytest

from shared.contracts.alerts import AlertRaised, AlertsCleared
from shared.contracts.asks import AgentRenamed, Asked, AskPerson, AskSettled
from shared.contracts.notify import BranchMerged, ReminderCameDue
from shared.contracts.turns import TurnBegan
from shared.ids import new_id
from tests.conftest import scratch_hub
from tests.hub.test_alerts import call_as, new_agent
from tests.hub.test_asks import next_ask, open_asks
from tests.support.in_place_of import in_place_of
from tests.support.person import attached
from tests.support.waiting import eventually

MAIL = Asked(kind="permission", text="Send this mail?", options=[], choices=["approve", "deny"])
ZONE = Asked(kind="question", text="Which zone?", options=["UTC", "Europe/Oslo"], choices=["answer"])


@pytest.fixture(scope="module")
def apart(module_database):
    with scratch_hub(apart=True, database=module_database) as hub:
        hub.start().set("timing.storm_seconds", 0)
        yield hub


@pytest.fixture(scope="module")
def sources(apart):
    with in_place_of(apart, "sources") as sources:
        yield sources


def ask(sources, agent, asked):
    ask_id = new_id()
    sources.send(
        AskPerson(ask_id=ask_id, agent_id=agent.started["id"], asked=asked, answer_to="sources", at=time.time())
    )
    return ask_id


def about(sources, kind, agent, field):
    return [event[field] for event in sources.received(kind) if event["agent_id"] == agent.started["id"]]


def test_telegram_gets_asks_their_ends_settles_and_reports(apart, sources):
    app = new_agent(apart)
    message = app.deliver("%%ask make %%say built")
    opened = next_ask(apart)
    eventually(lambda: about(sources, "ShowAlert", app, "ask") == [opened])
    apart.run("agent", "approve", app.name)
    eventually(lambda: about(sources, "ShowAlert", app, "message_id") == [None, message])
    eventually(lambda: sources.received("AskEnded") == [{"ask_id": opened["id"], "outcome": "approved"}])
    call_as(app, "POST", "/api/reports", goal="Ship", done="- a\n- b")
    eventually(lambda: about(sources, "ReportPosted", app, "text") == ["**Goal:** Ship\n\n**Done:**\n- a\n- b"])


def test_a_services_ask_presses_no_key_outlives_the_launch_and_is_answered_once(apart, sources):
    app = new_agent(apart)
    with attached(app, through_the_hub=False):
        mail, zone, withdrawn, last = (ask(sources, app, asked) for asked in (MAIL, ZONE, MAIL, MAIL))
        eventually(lambda: about(sources, "ShowAlert", app, "kind") == ["ask"] * 4)
    assert "several asks" in apart.refusal("agent", "approve", app.name)
    assert "cannot be answered that way" in apart.refusal("agent", "approve", app.name, "--ask", zone)
    apart.run("agent", "answer", app.name, "2", "--ask", zone)
    assert app.input() == ""
    apart.run("agent", "stop", app.name)
    sources.send(AskSettled(ask_id=withdrawn, agent_id=app.started["id"], outcome="withdrawn", at=time.time()))
    apart.run("agent", "deny", app.name, "--ask", mail)
    assert "closed (denied)" in apart.refusal("agent", "approve", app.name, "--ask", mail)
    eventually(lambda: about(sources, "AskAnswered", app, "choice") == ["answer", "deny"])
    assert about(sources, "AskAnswered", app, "text") == ["Europe/Oslo", None]
    assert [each["id"] for each in open_asks(apart)] == [last]
    apart.run("agent", "forget", app.name)
    eventually(lambda: {"ask_id": last, "outcome": "agent_ended"} in sources.received("AskEnded"))


def test_an_ask_left_open_from_earlier_work_silences_no_later_work(apart, sources):
    app = new_agent(apart)
    ask(sources, app, ZONE)
    app.deliver("%%say finished")
    eventually(lambda: about(sources, "ShowAlert", app, "kind") == ["ask", "done"])
    apart.run("agent", "answer", app.name, "utc")
    eventually(lambda: about(sources, "AskAnswered", app, "text") == ["UTC"])


def test_routines_reminders_and_merges(apart, sources):
    app = new_agent(apart, inbox_only=True)
    facts = {"agent_id": app.started["id"], "at": time.time()}
    sources.send(AgentRenamed(agent_id=app.started["id"], name="from an older router"))
    sources.send(TurnBegan(message_id="m", by_person=False, via="routine name:news", **facts))
    assert call_as(app, "POST", "/api/notify", text="the news", reason="digest").is_success
    sources.send(ReminderCameDue(id="r1", text="call back", **facts))
    sources.send(BranchMerged(text="https://example.com/pull/1", by_person=True, **facts))
    eventually(lambda: about(sources, "ShowAlert", app, "kind") == ["note", "reminder", "merged"])
    assert call_as(app, "GET", "/api/told?key=remind-r1").json()["told"]


def test_a_storm_spares_asks_and_leaves_out_what_was_dealt_with(apart, sources):
    app = new_agent(apart, inbox_only=True)
    agent_id = app.started["id"]
    apart.set("timing.storm_seconds", 3600)
    for number in range(10):
        sources.send(
            AlertRaised(key=f"k{number}", kind="held_event", agent_id=agent_id, text=f"e{number}", at=time.time())
        )
    sources.send(AlertsCleared(agent_id=agent_id, kinds=["held_event"], keys=["k9"]))
    ask(sources, app, MAIL)
    eventually(lambda: "ask" in about(sources, "ShowAlert", app, "kind"))
    assert len(about(sources, "ShowAlert", app, "kind")) <= 5 and len(apart.alerts()) == 9
    apart.kill("notify")
    apart.start_part("notify")
    apart.set("timing.storm_seconds", 0)
    (summary,) = eventually(lambda: [each for each in sources.received("ShowAlert") if each["kind"] == "summary"], 60)
    assert "e8" in summary["text"] and "e9" not in summary["text"]
