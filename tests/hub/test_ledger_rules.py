"""Any series of calls, by agents, the owner and visitors that die, keeps the rule of each of the five tables."""

import itertools
import subprocess
from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from shared import processes
from tests.conftest import scratch_hub
from tests.support.ledger import Caller
from tests.support.waiting import eventually

NAMES = ("owner", "ann", "bob", "visitor")
WHO, PICK, TEXT = st.sampled_from(NAMES), st.integers(0, 7), st.sampled_from([None, "one", "two"])
ORDER = ["created", "ready", "active", "complete", "reviewed", "archived"]
OPEN = ("pending", "active")
IDS = {
    "cli_pid": {"value": "7", "evidence": "ppid-walk"},
    "transcript": {"value": "t", "evidence": "presence"},
    "window": {"value": "1", "evidence": "lockfile"},
}
COVERS = {"a": {"a"}, "sub/../a": {"a"}, "b": {"b"}, "*": {"a", "b"}}
RUNS = itertools.count()


@dataclass
class Task:
    address: str
    parent_id: str | None
    depends_on: set
    status: str = "pending"
    session_id: str | None = None
    result: str | None = None
    abandon_reason: str | None = None
    notes: str = ""


@dataclass
class Plan:
    id: str
    status: str = "created"
    review: str | None = None
    tasks: dict = field(default_factory=dict)


class Ledger(RuleBasedStateMachine):
    def __init__(self, hub, agents):
        super().__init__()
        self.hub, self.folder = hub, hub.folder(f"run{next(RUNS)}")
        self.owner = Caller(hub)
        self.callers = {"owner": self.owner, **agents}
        self.plans, self.active, self.ended, self.readings = [], {}, {}, {}
        self.steps = itertools.count(1)
        self.claims = {}  # The task of each (session, path).
        self.admit()

    def admit(self):
        self.process = subprocess.Popen(["sleep", "600"])
        self.callers["visitor"] = Caller(self.hub, self.owner("POST", "/visitors")["token"])
        marks = {
            "started": processes.started(self.process.pid),
            "boot": processes.boot(),
            "namespace": processes.namespace(),
        }
        assert self.callers["visitor"]("PUT", "/visitors/me", pid=self.process.pid, cwd="/", ids=IDS, **marks)[
            "watched"
        ]

    def teardown(self):
        try:
            if self.plans:
                self.check_tables()
        finally:
            for session in self.active.values():
                self.owner("POST", "/sessions/close", id=session)
            self.process.kill()
            self.process.wait()

    def session(self, who):
        return self.active.get(who) or self.open_session(who)

    def open_session(self, who):
        session = self.callers[who]("POST", "/sessions")["id"]
        assert self.active.setdefault(who, session) == session and session not in self.ended
        return session

    def attempt(self, who, allowed, method, path, **fields):
        self.session(who)
        response = self.callers[who].request(method, path, **fields)
        assert response.status_code in ((200,) if allowed else (404, 409, 422)), response.text
        return response.json()

    @property
    def plan(self):
        return self.plans[-1]

    def pick(self, number):
        return [*self.plan.tasks][number % len(self.plan.tasks)]

    def met(self, task):
        return all(self.plan.tasks[each].status == "completed" for each in task.depends_on)

    def reaches(self, start, goal):
        return start == goal or any(self.reaches(each, goal) for each in self.plan.tasks[start].depends_on)

    @initialize()
    def begin(self):
        self.session("owner")
        self.plans.append(Plan(self.owner.plan()))
        self.check_plans()
        self.create_task("owner", None, [])

    @rule(who=WHO, parent=st.none() | PICK, needs=st.lists(PICK, max_size=2))
    def create_task(self, who, parent, needs):
        plan, parent, needs = self.plan, parent if parent is None else self.pick(parent), {*map(self.pick, needs)}
        allowed = plan.status in ORDER[:3]
        made = self.attempt(
            who, allowed, "POST", "/tasks", plan_id=plan.id, goal="g", parent=parent, depends_on=[*needs]
        )
        if allowed:
            number = 1 + sum(task.parent_id == parent for task in plan.tasks.values())
            address = f"{plan.tasks[parent].address}.{number}" if parent else str(number)
            plan.tasks[made["id"]] = Task(address, parent, needs)
            plan.status = max(plan.status, "ready", key=ORDER.index)

    @rule(who=WHO, which=PICK, needs=st.lists(PICK, max_size=2))
    def change_dependencies(self, who, which, needs):
        task_id, needs = self.pick(which), {*map(self.pick, needs)}
        task, cyclic = self.plan.tasks[task_id], any(self.reaches(each, task_id) for each in needs)
        allowed = task.status == "pending" and not cyclic
        reply = self.attempt(who, allowed, "PATCH", f"/tasks/{task_id}", depends_on=[*needs])
        assert not cyclic or reply["detail"].count(task_id) == 2
        task.depends_on = needs if allowed else task.depends_on

    @rule(who=WHO, which=PICK, notes=st.sampled_from(["", "a note", "another"]))
    def write_notes(self, who, which, notes):
        self.attempt(who, True, "PATCH", f"/tasks/{self.pick(which)}", notes=notes)
        self.plan.tasks[self.pick(which)].notes = notes

    @rule(
        who=WHO,
        which=PICK,
        status=st.sampled_from(["active", "active", "pending", "completed", "abandoned"]),
        text=TEXT,
    )
    def set_status(self, who, which, status, text):
        task_id, session = self.pick(which), self.session(who)
        task = self.plan.tasks[task_id]
        result, reason = (text if status == "completed" else None), (text if status == "abandoned" else None)
        held = task.status == "active" and task.session_id in self.active.values()
        if task.status not in OPEN:
            allowed = status == task.status and (result, reason) in (
                (task.result or result, task.abandon_reason),
                (None, task.abandon_reason),
            )
        else:
            mine = not held or (status != "active" and (task.session_id == session or who == "owner"))
            allowed = mine and (reason if status == "abandoned" else status == "pending" or self.met(task))
        self.attempt(who, allowed, "POST", f"/tasks/{task_id}/status", status=status, result=result, reason=reason)
        if allowed and task.status in OPEN:
            task.status, task.session_id = status, None if status == "pending" else session
            self.plan.status = "active" if status in ("active", "completed") else self.plan.status
            moved = [path for (_, path), its in self.claims.items() if its == task_id and status == "active"]
            self.claims = {key: its for key, its in self.claims.items() if its != task_id}
            self.claims |= {(session, path): task_id for path in moved}
        if allowed:
            task.result, task.abandon_reason = task.result or result, reason
        siblings = self.owner("GET", f"/tasks/{task_id}")["abandoned_siblings"]
        assert {each["id"]: each["abandon_reason"] for each in siblings} == {
            key: each.abandon_reason
            for key, each in self.plan.tasks.items()
            if each.status == "abandoned" and each.parent_id == task.parent_id and key != task_id
        }

    @rule(who=WHO, status=st.sampled_from(ORDER), review=TEXT)
    def set_plan_status(self, who, status, review):
        plan, review = self.plan, review if status == "reviewed" else None
        allowed = (status == plan.status and review in (None, plan.review)) or {
            "complete": plan.status in ORDER[:3] and not any(task.status in OPEN for task in plan.tasks.values()),
            "reviewed": plan.status == "complete" and review,
            "archived": plan.status == "reviewed",
        }.get(status)
        self.attempt(who, allowed, "POST", f"/plans/{plan.id}/status", status=status, review=review)
        if allowed:
            assert self.owner.request("DELETE", f"/plans/{plan.id}").status_code == 405
            plan.status, plan.review = status, plan.review or review
        self.check_plans()
        if plan.status == "archived":
            self.check_tasks()
            self.begin()

    @rule(steps=st.integers(1, 3))
    def wind_up(self, steps):
        """Chance alone would seldom get a plan this far."""
        for number, task in enumerate(self.plan.tasks.values()):
            if task.status in OPEN:
                self.set_status("owner", number, "abandoned", "one")
        for status in ORDER[3 : 3 + steps]:
            self.set_plan_status("owner", status, "one")

    @rule(who=WHO, which=PICK, path=st.sampled_from([*COVERS]))
    def claim(self, who, which, path):
        task_id, session = self.pick(which), self.session(who)
        allowed = self.plan.tasks[task_id].status in OPEN  # Never refused for being someone else's.
        reply = self.attempt(who, allowed, "POST", "/claims", paths=[f"{self.folder}/{path}"], task_id=task_id)
        if allowed:
            others = {holder for holder, held in self.claims if COVERS[held] & COVERS[path]} - {session}
            assert {each["session_id"] for each in reply["collisions"]} == others & {*self.active.values()}
            self.claims[session, path.removeprefix("sub/../")] = task_id
            (self.folder / "a").write_text("A claim stops no write.")

    @rule(who=WHO)
    def release(self, who):
        session = self.session(who)
        self.attempt(who, True, "POST", "/claims/release")
        self.claims = {key: its for key, its in self.claims.items() if key[0] != session}

    @rule(who=WHO)
    def close(self, who):
        session = self.open_session(who)
        receipt = self.callers[who]("POST", "/sessions/close")["receipt"]
        tasks = [task for plan in self.plans for task in plan.tasks.values() if task.session_id == session]
        assert receipt["tasks_still_active"] == sum(task.status == "active" for task in tasks)
        self.ended[self.active.pop(who)] = "completed"

    @precondition(lambda self: "visitor" in self.active)
    @rule()
    def die(self):
        session = self.open_session("visitor")
        self.process.kill()
        eventually(lambda: self.owner("GET", f"/sessions/{session}")["status"] != "active")  # It is still a zombie.
        self.process.wait()
        self.ended[self.active.pop("visitor")] = "reaped"
        self.admit()

    @rule(who=WHO, which=PICK)
    def overlook(self, who, which):
        known = [*self.active.values(), *self.ended]
        session = ["unknown", *known][which % (len(known) + 1)]
        made = self.attempt(who, session in known, "POST", f"/sessions/{session}/readings", posture="steady")
        if session in known:
            self.readings.setdefault(session, []).append(made["id"])
            assert [
                each["id"] for each in self.owner("GET", f"/sessions/{session}/readings")["items"]
            ] == self.readings[session]

    @invariant()
    def now_and_then(self):
        """Each reply is checked as it comes. Reading every table takes five calls, and a wrong row stays wrong."""
        if next(self.steps) % 5 == 0:
            self.check_tables()

    def check_tables(self):
        for check in (self.check_plans, self.check_tasks, self.check_claims, self.check_sessions):
            check()

    def check_plans(self):
        found = self.owner("GET", f"/plans/{self.plan.id}")
        assert (found["status"], found["review"], found["dormant"]) == (self.plan.status, self.plan.review, False)

    def check_tasks(self):
        found = {each["id"]: each for each in self.owner("GET", "/tasks", plan_id=self.plan.id)["items"]}
        assert [*found] == [*self.plan.tasks]
        for key, task in self.plan.tasks.items():
            assert vars(task).items() <= (found[key] | {"depends_on": {*found[key]["depends_on"]}}).items()
            assert found[key]["orphaned"] == (task.status == "active" and task.session_id in self.ended)
        ready = [each["id"] for each in self.owner("GET", "/ready", plan_id=self.plan.id)["items"]]
        assert ready == [key for key, task in self.plan.tasks.items() if task.status == "pending" and self.met(task)]

    def check_claims(self):
        found = {(each["session_id"], each["path"]): each["task_id"] for each in self.owner("GET", "/claims")["items"]}
        live = {key: its for key, its in self.claims.items() if key[0] in self.active.values()}
        assert found == {(session, f"{self.folder}/{path}"): its for (session, path), its in live.items()}

    def check_sessions(self):
        wanted = dict.fromkeys(self.active.values(), "active") | self.ended
        found = self.owner("GET", "/sessions", limit=len(wanted))["items"]
        assert {each["id"]: each["status"] for each in found} == wanted
        for each in found:
            kept = {name: known for name, known in each["ids"].items() if known["evidence"] != "self"}
            assert kept == (IDS if each["kind"] == "visitor" else {})


@pytest.mark.parametrize("store", ["SQLite", "PostgreSQL"])
def test_every_table_keeps_its_rule(store, request):
    database = request.getfixturevalue("postgres").new_database() if store == "PostgreSQL" else None
    with scratch_hub(database=database) as hub:
        hub.start()
        agents = {name: Caller(hub, hub.agent(name, inbox_only=True).token()) for name in ("ann", "bob")}
        quick = settings(max_examples=10, stateful_step_count=35, suppress_health_check=[*HealthCheck])
        run_state_machine_as_test(lambda: Ledger(hub, agents), settings=quick)
