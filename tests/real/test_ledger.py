"""Claude Code, Codex and a headless `claude -p` share one plan. What the model received is the truth."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from backline.trial import script
from tests.support.hub import BACKLINE
from tests.support.ledger import Caller
from tests.support.waiting import eventually

pytestmark = pytest.mark.real
LONG = 120


@pytest.fixture(autouse=True)
def any_tool(monkeypatch):
    """`%%run ["TOOL", {…}]` has the model call that tool."""
    usual = script.act

    def act(runtime, verb, argument):
        if verb != "run":
            return usual(runtime, verb, argument)
        tool, given = json.loads(argument)
        in_codex = "exec", {"script": f"text(await tools.{tool}({json.dumps(given)}))"}
        return script.Act(call=in_codex if runtime == "codex" else (tool, given))

    monkeypatch.setattr(script, "act", act)


def using(tool, **given):
    return f"%%run {json.dumps([tool if tool[0].isupper() else f'mcp__backline__{tool}', given])}"


@contextmanager
def headless(hub, folder):
    servers = json.dumps({"mcpServers": {"backline": {"command": BACKLINE, "args": ["mcp"]}}})
    options = "-p --verbose --input-format stream-json --output-format stream-json --allowedTools mcp__backline"
    command = [hub.root / "bin" / "claude", *options.split(), "--mcp-config", servers]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=hub.environment, **pipes) as process:

        def turn(prompt):
            print(
                json.dumps({"type": "user", "message": {"role": "user", "content": prompt}}),
                file=process.stdin,
                flush=True,
            )
            return next(event for event in map(json.loads, process.stdout) if event["type"] == "result")

        try:
            yield process, turn
        finally:
            process.kill()


@pytest.mark.parametrize("real_hub", [True], indirect=True)
def test_three_clis_work_through_one_plan(real_hub, model):
    hub, owner, file = real_hub, Caller(real_hub), real_hub.folder("claude") / "schema.py"
    claude = hub.agent_by_command("claude", "--runtime", "claude", "--permission-mode", "edits")
    codex = hub.agent("codex", runtime="codex")
    plan = owner.plan()
    schema, docs = owner.task(plan, "Write the schema"), owner.task(plan, "Write the docs")
    api = owner.task(plan, "Write the API", depends_on=[schema], owner="codex")

    def turn(agent, text):
        hub.run("tell", agent.name, text, "--wait")

    def has_heard(runtime, text):
        return text in json.dumps([model.last_request.get(runtime), model.last_tool_request.get(runtime)])

    def task(task_id):
        return owner("GET", f"/tasks/{task_id}")

    turn(claude, using("take_task", plan_id=plan))
    turn(claude, using("Write", file_path=str(file), content="x = 1\n"))
    eventually(lambda: owner.seat("claude")["files"], LONG)
    turn(codex, using("claim_files", paths=["../claude/*.py"]))
    eventually(lambda: has_heard("claude", "so does codex") and has_heard("codex", "so does claude, for task 1"), LONG)

    with headless(hub, hub.folder("gemini")) as (process, ask):
        transcript = ask(using("take_task", plan_id=plan))["session_id"]
        turn(claude, using("set_status", id=schema, status="completed", result="Done"))
        eventually(lambda: has_heard("codex", "these are ready: task 3"), LONG)
        turn(codex, using("take_task", plan_id=plan))
        seats = {seat["name"]: seat for seat in hub.json("board")["sessions"]}
        (visitor,) = [seat for seat in seats.values() if seat["kind"] == "visitor"]
        assert [[each["id"] for each in seat["tasks"]] for seat in (seats["claude"], seats["codex"], visitor)] == [
            [],
            [api],
            [docs],
        ]
        assert visitor["ids"]["transcript"] == {"value": transcript, "evidence": "presence"}
        assert visitor["ids"]["cli_pid"] == {"value": str(process.pid), "evidence": "ppid-walk"}
        process.kill()
        eventually(lambda: owner("GET", f"/sessions/{visitor['id']}")["status"] == "reaped", LONG)
    assert (task(docs)["status"], task(docs)["orphaned"]) == ("active", True)

    turn(claude, using("set_status", id=docs, status="active"))
    claude.until(state="idle", condition="ready", waiting=0, within=LONG)
    claude.type("/compact")
    eventually(lambda: claude.press("Enter") or "ompacted" in claude.screen(), LONG, every=1)
    turn(claude, "After the compaction")
    assert has_heard("claude", "You hold task 2")

    os.kill(int(owner.seat("codex")["ids"]["pid"]["value"]), signal.SIGKILL)
    eventually(lambda: task(api)["orphaned"], LONG)
    hub.run("agent", "start", "codex", "--resume")
    turn(codex, "After the resume")
    eventually(lambda: has_heard("codex", "You hold task 3") and has_heard("codex", "claude/*.py."), LONG)
    assert (task(api)["holder"], task(api)["orphaned"]) == ("codex", False)
