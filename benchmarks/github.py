"""GitHub: a webhook's way to the prompt, a burst of them, and the cost of polling quiet repositories."""

import itertools
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.support.standin_github import OWNER, StandinGitHub, signed
from tests.support.waiting import eventually


def opened(repo, number):
    now, person = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), {"login": OWNER, "id": 1, "type": "User"}
    issue = {
        **{"id": hash((repo, number)) % 2**40, "number": number, "title": f"Task {number}.", "body": "Do it."},
        **{"state": "open", "labels": [], "user": person, "author_association": "OWNER"},
        **{"created_at": now, "updated_at": now, "html_url": f"https://github.example/{repo}/issues/{number}"},
    }
    repository = {"id": hash(repo) % 2**40, "full_name": repo, "name": repo.partition("/")[2], "owner": person}
    return signed("issues", {"action": "opened", "issue": issue, "repository": repository, "sender": person})


def deliver(hub, webhook):
    """Return when the request began, and how long its answer took."""
    with hub.connect() as connection:
        began = time.time()
        connection.request("POST", "/webhooks/github", *webhook)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return began, time.time() - began


def owners(hub, count):
    """Stand-in agents, each in a checkout of its own repository."""
    for folder in hub.folders(count):
        for words in (["init", "-q"], ["remote", "add", "origin", f"https://github.com/acme/{folder.name}.git"]):
            subprocess.run(["git", *words], cwd=folder, env=hub.environment, check=True)
    hub.expect_webhooks()
    return hub.standins(count)


def webhook(hub):
    """Each agent gets one issue, as a second would wait for the first to be closed."""
    samples = []
    for agent in owners(hub, 21):
        hub.until_ready(agent.name)
        began, _ = deliver(hub, opened(f"acme/{agent.name}", 1))
        (submitted,) = eventually(
            lambda agent=agent: [each for each in agent.events("submit") if "Task 1." in each["text"]]
        )
        samples.append(submitted["at"] - began)
        agent.until_turns_end()
    return {"webhook": median(samples[1:])}


def burst(hub):
    """1,000 new issues from 50 connections at once. The hub is killed as soon as the last is answered."""
    repos = [f"acme/{agent.name}" for agent in owners(hub, 4)]
    webhooks = [opened(repo, number) for repo, number in zip(itertools.cycle(repos), range(1, 1001))]
    with ThreadPoolExecutor(50) as pool:
        answers = list(pool.map(deliver, itertools.repeat(hub), webhooks))
    hub.crash()
    hub.start()
    eventually(lambda: len(hub.call("GET", "/api/issues")["items"]) == len(webhooks), within=120, every=0.5)
    whole = max(began + took for began, took in answers) - min(began for began, _ in answers)
    return {"burst_slowest": max(took for _, took in answers), "burst_whole": whole}


def quiet(hub):
    """Each repository has an old issue. The first poll of each, which fetches its ETag, is not counted."""
    repos = [f"acme/quiet{number}" for number in range(100)]
    hub.start()
    with StandinGitHub() as github:
        github.ahead = -86400
        for repo in repos:
            github.open(repo, "Old")
        github.ahead = 0
        hub.call("POST", "/api/agents", {"dir": str(hub.folders(1)[0]), "inbox_only": True})
        hub.run("agent", "watch", "agent00", *repos)
        hub.hub.api.headers["Authorization"] = f"Bearer {hub.token}"
        github.connect(hub.hub, poll_seconds=2)
        eventually(lambda: all(len(github.polls(repo)) >= 2 for repo in repos), within=120, every=0.2)
        used, asked = github.quota_used, len(github.requests)
        eventually(lambda: len(github.requests) >= asked + 5 * len(repos), within=120, every=0.2)
        return {"quiet": github.quota_used - used}
