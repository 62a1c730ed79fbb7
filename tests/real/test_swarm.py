"""Claude Code, Codex and OpenCode as one swarm."""

import json

import pytest

from tests.conftest import scratch_hub
from tests.real.scenarios import LONG
from tests.support import real_clis
from tests.support.checkouts import checkout, git
from tests.support.hub import Agent
from tests.support.standin_github import StandinGitHub
from tests.support.waiting import eventually

pytestmark = pytest.mark.real
ROLES = {"coordinator": "claude", "builder": "codex", "tester": "opencode"}


@pytest.mark.timeout(600)
def test_three_real_agents_work_in_the_worktree_and_lose_no_file(model):
    with StandinGitHub() as github, scratch_hub() as hub:
        folder = checkout(hub, "app")
        number = github.open(
            "acme/app", "Add three files", body="%%tell app-1-builder %%tell app-1-tester %%say ready"
        )["number"]
        worktree = folder.with_name(f"app-{number}-swarm")
        hub.environment |= real_clis.install(hub.root / "bin", hub.root / "user", model.url, [folder], ROLES.values())
        github.connect(hub.start())
        members = [f"--member={role}:{runtime}" for role, runtime in ROLES.items()]
        made = hub.json("swarm", "create", number, *members, cwd=folder)
        agents = [Agent(hub, hub.call("GET", f"/api/agents/{each['name']}")) for each in made["members"]]

        def allowing(check):
            def step():
                for ask in hub.call("GET", "/api/asks")["items"]:
                    hub.run("agent", "approve", ask["agent"], "--ask", ask["id"], check=False)
                return check()

            try:
                eventually(step, LONG, every=0.2)
            finally:
                print(*(agent.screen() for agent in agents))

        allowing(lambda: any("from:app-1-builder" in prompt for prompt in model.prompts("opencode")))
        for role, runtime in ROLES.items():
            assert f"You are the {role} in the swarm `app-1`" in json.dumps(model.last_request[runtime])
        commit = " && git add coordinator.txt && git commit -m Plan"
        for role in ROLES:
            command = f"echo by the {role} > {role}.txt" + commit * (role == "coordinator")
            hub.run("swarm", "tell", number, "--to", role, f"%%run {command}")
        unsaved = ["uncommitted: builder.txt, tester.txt", "unpushed commits: 1"]
        allowing(lambda: hub.call("GET", "/api/swarms/app-1")["unsaved"] == unsaved)
        for agent in agents:
            agent.until(state="idle", within=LONG)

        ended = hub.json("swarm", "disband", number)
        assert (ended["state"], ended["unsaved"], hub.json("agent", "list")["items"]) == ("ended", unsaved, [])
        assert [(worktree / f"{role}.txt").read_text() for role in ROLES] == [f"by the {role}\n" for role in ROLES]
        assert git(hub, folder, "show", f"{made['branch']}:coordinator.txt") == "by the coordinator"
        assert git(hub, folder, "status", "--short") == ""
