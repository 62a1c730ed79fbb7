"""What only PostgreSQL brings. `--postgres` runs every other hub test on it too."""

import signal
import subprocess

import pytest

from tests.conftest import scratch_hub
from tests.support.hub import BACKLINE
from tests.support.postgres import PASSWORD
from tests.support.waiting import eventually


def test_a_crash_of_postgres_loses_and_repeats_nothing(hub_on_postgres, postgres):
    hub = hub_on_postgres
    app = hub.agent()
    app.hold()
    for text in ("one", "two"):
        app.tell(text)
    postgres.crash()
    try:
        app.release()
        eventually(lambda: "one" in app.bodies())
        assert hub.api.post("/api/messages", json={"to": "app", "text": "three", "key": "k"}).status_code == 503
    finally:
        postgres.start()
    app.deliver("three", key="k")
    assert app.bodies() == ["%%hold", "one", "two", "three"]
    assert PASSWORD not in hub.logs() + str(app.events("start"))


@pytest.mark.parametrize("fault", ["connection_lost_before_commit", "connection_lost_after_commit"])
def test_a_commit_whose_answer_is_lost_counts_once(postgres, fault):
    with scratch_hub(database=postgres.new_database()) as hub:
        app = hub.start(fault).agent()
        texts = [str(number) for number in range(10)]
        assert [app.send(text)["outcome"] for text in texts] == ["stored"] * 10
        app.until(waiting=0)
        assert app.bodies() == texts


def test_a_standby_router_takes_over(hub_on_postgres):
    hub = hub_on_postgres
    app = hub.agent()
    app.hold()
    waiting = app.tell("waiting")
    standby = hub.start_part("router", name="standby")
    eventually(lambda: "router is standing by" in hub.logs(), within=60)
    hub.kill("router")
    app.release()
    hub.run("tell", "app", "after")
    eventually(lambda: len(app.bodies()) == 3)
    assert app.bodies() == ["%%hold", "waiting", "after"]
    assert hub.message(waiting)["outcome"] == "delivered"
    assert standby.poll() is None

    again = hub.start_part("router")
    eventually(lambda: hub.logs().count("Standing by") == 2)
    hub.kill("router", how=signal.SIGTERM)
    assert again.returncode == 0


def test_data_moves_between_stores_only_by_backup(postgres):
    with scratch_hub() as hub:
        box = hub.start().agent("box", inbox_only=True)
        box.tell("from SQLite")
        for moved, (url, was) in enumerate([(postgres.new_database(), "SQLite"), ("", "PostgreSQL")], 1):
            file = hub.json("backup", hub.root / f"{was}.zip")["file"]
            hub.kill(how=signal.SIGTERM)
            hub.environment["BACKLINE_DATABASE_URL"] = url
            assert f"data is in {was}" in hub.refusal("up")
            hub.run("restore", file)
            hub.start()
            box.tell(f"move {moved}")
            assert len(box.inbox()) == moved + 1


def test_a_wrong_address_is_named_without_its_password(new_hub, postgres):
    for url in ("mysql://user:secret@host/db", postgres.url("postgres").replace(PASSWORD, "secret")):
        environment = new_hub.environment | {"BACKLINE_DATABASE_URL": url}
        done = subprocess.run([BACKLINE, "up"], env=environment, capture_output=True, text=True, timeout=60)
        assert done.returncode == 1 and "BACKLINE_DATABASE_URL" in done.stderr and "secret" not in done.stderr
