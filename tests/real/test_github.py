"""Claude Code opens an issue for Codex, which comments and closes it. What the model received is the truth."""

import json

import pytest

from backline.trial import script
from backline.trial.model import Handler
from tests.hub.test_github import Project, gist
from tests.hub.test_github_intake import REPO, STEPS, killing_at
from tests.support.standin_github import StandinGitHub
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

CREATE = "mcp__backline__issue_create", {"title": "Add a page", "to": ["codex"]}
DONE = f"text(await tools.mcp__backline__issue_done({json.dumps({'text': 'The page is there.'})}))"


def teach_the_protocol(monkeypatch, hub_is_back):
    """The stand-in model does not try a tool again, so it waits for the hub."""
    directive, act = Handler.directive, script.act
    deeds = {"create": CREATE, "done": ("exec", {"script": DONE})}

    def choose(handler, runtime, request, prompt):
        usual = directive(handler, runtime, request, prompt)
        if "New issue for you" in prompt:
            eventually(hub_is_back, within=120)
            return "done", ""
        return ("create", "") if "Delegate" in prompt else usual

    def acted(runtime, verb, text):
        return script.Act(call=deeds[verb]) if verb in deeds else act(runtime, verb, text)

    monkeypatch.setattr(Handler, "directive", choose)
    monkeypatch.setattr(script, "act", acted)


@pytest.mark.parametrize(
    ("real_hub", "way", "killed"),
    [(True, "poll", False), (False, "poll", True), (False, "webhook", True)],
    indirect=["real_hub"],
    ids=["poll, apart", "poll, killed", "webhook, killed"],
)
def test_one_opens_an_issue_and_hears_the_others_comment_and_close_once(real_hub, model, monkeypatch, way, killed):
    with StandinGitHub() as github:
        hub, project = real_hub, Project(real_hub, github, REPO)
        github.connect(hub, poll_seconds=0.5 if way == "poll" else 3600)
        if way == "webhook":
            github.hook(hub)
        hub.call("POST", "/api/agents", dir=str(hub.folder("codex")), inbox_only=True)
        hub.run("agent", "set", "codex", "--repo", REPO, "--no-inbox-only", "--runtime", "codex")
        claude, codex = hub.agent("claude", runtime="claude"), hub.agent("codex")
        left = killing_at(hub, github, STEPS[:3] * killed)
        teach_the_protocol(monkeypatch, lambda: len(left) < 3 and hub.is_healthy())

        claude.tell("Delegate the page.")
        eventually(lambda: len(model.prompts("claude")) >= 3 and not left, within=180)
        hub.start()
        project.event("closed")
        if way == "poll":
            project.until_polled(2)
        for agent in (claude, codex):
            hub.until(agent.tell("the last"), outcome="delivered", within=60)
            eventually(lambda agent=agent: "the last" in model.prompts(agent.name)[-1], within=60)

        def heard(runtime, skip):
            return [gist(prompt[prompt.index("[via:") :]) for prompt in model.prompts(runtime)[skip:-1]]

        assert heard("codex", 0) == ["New issue for you 1"]
        assert heard("claude", 1) == ["codex commented on issue 1", "codex closed issue 1"]
        assert "> The page is there." in model.prompts("claude")[1]
        repository = project.repository()
        assert ([each["state"] for each in repository.issues.values()], len(repository.comments)) == (["closed"], 1)
