"""How events get in: webhooks, polls, credentials, and crashes."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.hub.test_github import Project, gist, heard, texts
from tests.support import github_spec
from tests.support.hub import write_script
from tests.support.standin_github import OWNER, TOKEN, StandinGitHub, post_webhook, signed
from tests.support.standin_github_api import APP_ID, APP_LOGIN
from tests.support.waiting import eventually

REPO = "acme/app"


@pytest.fixture
def github():
    with StandinGitHub() as github:
        yield github


def test_webhooks_need_only_a_secret_and_every_sample_is_routed_or_ignored_on_purpose(hub, github):
    hub.set("github.api_url", github.url)
    assert "takes no webhooks" in post_webhook(hub, "ping", {}).json()["detail"]
    github.hook(hub)
    app = Project(hub, github, "Codertocat/Hello-World").agent("app", inbox_only=True)
    hub.run("agent", "set", "app", "--repo", "codertocat/hello-world")
    body, headers = signed("ping", {})
    unsigned = {name: value for name, value in headers.items() if "Signature" not in name}
    assert hub.api.post("/webhooks/github", content=body, headers=unsigned).status_code == 401
    assert post_webhook(hub, "ping", {}, secret="another").status_code == 401
    assert post_webhook(hub, "issues", {"issue": {"number": "one"}}).status_code == 422
    assert post_webhook(hub, "push", {"commits": "x" * 26 * 2**20}).status_code == 413
    assert hub.call("GET", "/api/events")["items"] == []

    samples = [*github_spec.sample_webhooks(), ("push", {"commits": "x" * 10 * 2**20}), ("yet_to_be_invented", {})]
    for number, (event, payload) in enumerate([*samples, ("the_last", {})]):
        for form in (number % 2, not number % 2):
            body, headers = signed(event, payload, form=form, guid=str(number))
            assert hub.api.post("/webhooks/github", content=body, headers=headers).status_code == 200, event
    eventually(lambda: hub.call("GET", "/api/events?limit=1")["items"][0]["kind"] == "the_last", within=60)
    events = hub.call("GET", "/api/events?limit=1000")["items"]
    assert len(samples) * 0.8 < len(events) <= len(samples) + 1
    assert all(bool(each["recipients"]) != bool(each["reason"]) for each in events)
    assert {"opened", "comment", "inline_comment"} <= {each["kind"] for each in events if each["outcome"] == "routed"}
    assert texts(app) and github.requests == [] and hub.json("doctor")
    assert "backline github login" in hub.refusal("issue", "create", "A title")


def test_polling_skips_history_pages_waits_out_limits_and_is_free_when_quiet(hub, github):
    project = Project(hub, github, REPO)
    github.ahead = 3570  # GitHub's clock is not ours.
    project.open("Old", labels=["for:app"])
    project.comment(1, "An old comment.")
    github.ahead = 3600
    github.connect(hub)
    app = project.agent("app", owns=True, inbox_only=True)
    eventually(lambda: github.polls(REPO)[-1].status == 304)
    used = github.quota_used
    project.until_polled(4)
    assert github.quota_used == used and project.events() == []

    spent = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(github.now()) + 2}
    github.refusals += [(403, "API rate limit exceeded", spent), (429, "secondary", {"Retry-After": 1})]
    with github.lock:
        for number in range(120):
            project.comment(1, f"Comment {number}")
    github.ahead += 2
    assert len(project.events(120)) == 120
    assert [text.split()[-1] for text in texts(app)] == [*map(str, range(120))]
    refused = next(index for index, each in enumerate(github.requests) if each.status == 403)
    first, second, third = (each.at for each in github.requests[refused : refused + 3])
    assert second - first >= 1 and third - second >= 1

    github.logins.clear()
    eventually(lambda: "Bad credentials" in hub.run("doctor", check=False).stdout, every=0.3)
    assert TOKEN not in hub.logs()


def test_an_app_on_enterprise_server_and_a_token_from_gh(hub):
    with StandinGitHub("/api/v3") as github:
        project = Project(hub, github, REPO)
        hub.run("config", "set", "github.api_url", f" {github.url}/ ")
        hub.set("github.poll_interval_seconds", 0.2)
        script = f'[ "$*" = "auth token --hostname 127.0.0.1:{github.server_port}" ] && echo {TOKEN}'
        write_script(hub.root / "bin" / "gh", ["/bin/sh", "-c", script, "gh"])
        assert TOKEN not in hub.run("github", "login").stdout
        app = project.agent("app", owns=True, inbox_only=True)
        assert hub.json("issue", "create", "By token")["id"] == f"{REPO}#1"

        github.app_key = key = rsa.generate_private_key(65537, 2048)
        encoding = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        hub.run("config", "set", "github.app_id", APP_ID)
        hub.run(
            "secrets",
            "set",
            "GITHUB_APP_KEY",
            input=key.private_bytes(*encoding, serialization.NoEncryption()).decode(),
        )
        del github.logins[TOKEN]
        project.open("By the App", by=APP_LOGIN)
        project.link(1, 2)
        eventually(lambda: project.queue(app) == [(2, "current"), (1, "blocked")], within=60)
        hub.run("issue", "done", "2", "Finished.")
        assert project.repository().comments[0]["user"]["login"] == APP_LOGIN
        comment, close = [each.at for each in github.requests if each.method != "GET"][-2:]
        assert close - comment >= 1 and len(github.logins) == 1


def test_webhooks_are_routed_while_github_is_unreachable(hub, github):
    github.connect(hub, poll_seconds=3600)
    github.hook(hub)
    project = Project(hub, github, REPO)
    app = project.agent("app", owns=True, inbox_only=True)
    github.refusals += [(502, "Bad gateway", {})] * 100
    github.people["colleague"] = ("COLLABORATOR", "write")
    project.open("Work", by="colleague")
    project.comment(1, "Spam.", by="stranger")
    assert [each["outcome"] for each in project.events(2)] == ["routed", "held"]
    assert [*map(gist, texts(app))] == ["New issue for you 1"]


def test_a_webhook_that_was_answered_outlives_the_gateway_and_a_missed_one_is_backfilled(hub_apart, github):
    hub, project = hub_apart, Project(hub_apart, github, REPO)
    github.connect(hub, poll_seconds=3600)
    github.hook(hub)
    app = project.agent("app", owns=True)
    project.open("Work")
    hub.until(project.event("opened")["recipients"][0]["message"], outcome="delivered")
    router = hub.processes["router"]
    router.send_signal(signal.SIGSTOP)
    for text in (late := ["First.", "Second.", "Third."]):
        project.comment(1, text)
    router.send_signal(signal.SIGCONT)
    project.comment(1, "Fourth.")
    assert len(project.events(5)) == 5
    hub.kill("router", "sources")
    project.comment(1, "Stored by the gateway alone.")
    hub.kill("gateway")
    project.comment(1, "Never delivered.")
    hub.start()
    eventually(lambda: [sorted(each["ways"]) for each in project.events(7)][5:] == [["poll", "webhook"], ["poll"]], 60)
    app.deliver("the last")
    assert [text.rpartition("> ")[2].strip() for text in app.submitted()[1:-1]] == [
        *late,
        "Fourth.",
        "Stored by the gateway alone.",
        "Never delivered.",
    ]


def killing_at(hub, github, steps):
    """Kill it once GitHub has acted on each of these requests, and before it has replied. Returns the steps left."""
    left, lock = list(steps), threading.Lock()

    def before_reply(method, path):
        with lock:
            if left and (method, path.removeprefix(f"/repos/{REPO}")) == left[0]:
                hub.kill()
                hub.launch()
                del left[0]

    github.before_reply = before_reply
    return left


STEPS = [("POST", "/issues"), ("POST", "/issues/1/comments"), ("PATCH", "/issues/1"), ("GET", "/issues/events")]


def test_a_crash_in_the_middle_of_a_write_or_a_poll_loses_and_repeats_nothing(hub, github):
    github.connect(hub, poll_seconds=3600)
    project = Project(hub, github, REPO)
    app, lead = project.agent("app", owns=True), project.agent("lead")
    as_lead, token = project.speaking_as(lead), app.token()
    left = killing_at(hub, github, STEPS[:3])
    with ThreadPoolExecutor() as pool:
        pool.submit(as_lead, "create", "Work", "--for", "app")  # On a slow machine it gives up, and the hub goes on.
        assert heard(app, 1) == ["New issue for you 1"]
    hub.start()
    with pytest.raises(httpx.TransportError):  # It does not try again, as a tool does not.
        hub.api.post("/api/issues/done", json={"text": "Done."}, headers={"Authorization": f"Bearer {token}"})
    eventually(lambda: not left, within=120)
    assert heard(lead, 2) == ["app commented on issue 1", "app closed issue 1"]

    hub.start().set("github.poll_interval_seconds", 0.5)
    left = killing_at(hub, github, STEPS[3:])
    project.comment(1, "Thanks.")
    eventually(lambda: not left, within=60)
    hub.start()
    assert heard(lead, 3)[2:] == [f"{OWNER} commented on issue 1"]
    project.until_polled(2)
    lead.deliver("the last")
    assert (len(lead.submitted()), len(project.repository().issues), len(project.repository().comments)) == (4, 1, 2)
