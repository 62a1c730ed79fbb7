"""GitHub on loopback: what people do there, and the webhooks that follow. `standin_github_api.py` is its REST API.

Each request, reply and webhook is checked against GitHub's own description, and a fault fails the test at the end.
"""

import hmac
import itertools
import json
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import ThreadingHTTPServer
from urllib.parse import urlencode

import httpx

from tests.support import github_spec
from tests.support.standin_github_api import Handler
from tests.support.waiting import eventually

TOKEN, SECRET, OWNER = "standin-token", "standin-secret", "owner-account"


def signed(event, payload, secret=SECRET, form=False, guid=None):
    """A webhook's body and headers."""
    body = (urlencode({"payload": json.dumps(payload)}) if form else json.dumps(payload)).encode()
    return body, {
        "Content-Type": "application/x-www-form-urlencoded" if form else "application/json",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": guid or str(uuid.uuid4()),
        "X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex(),
    }


def post_webhook(hub, event, payload, **options):
    body, headers = signed(event, payload, **options)
    return httpx.post(f"{hub.url}/webhooks/github", content=body, headers=headers, timeout=60, trust_env=False)


@dataclass
class Repository:
    id: int
    name: str
    issues: dict = field(default_factory=dict)
    comments: list = field(default_factory=list)
    events: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    inline: list = field(default_factory=list)
    deleted: set = field(default_factory=set)

    def shown(self):
        return {"id": self.id, "name": self.name.partition("/")[2], "full_name": self.name}


class StandinGitHub(ThreadingHTTPServer):
    """With a `prefix` such as /api/v3 it is an Enterprise Server, which has no sub-issues."""

    daemon_threads = True

    def __init__(self, prefix=""):
        super().__init__(("127.0.0.1", 0), Handler)
        self.prefix, self.url = prefix, f"http://127.0.0.1:{self.server_port}{prefix}"
        self.lock, self.ids, self.ahead = threading.RLock(), itertools.count(1001), 0
        self.repositories, self.links = {}, []
        self.people = {OWNER: ("OWNER", "admin")}
        """Each login's association and permission. Anyone else is a stranger."""
        self.logins, self.app_key = {TOKEN: OWNER}, None
        self.requests, self.refusals, self.faults, self.webhooks = [], [], [], []
        self.quota_used, self.hub = 0, None
        self.before_reply = lambda method, path: None
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()
        assert self.faults == []

    def connect(self, hub, poll_seconds=0.2):
        hub.set("github.api_url", self.url)
        hub.set("github.poll_interval_seconds", poll_seconds)
        hub.call("PUT", "/api/secrets/GITHUB_TOKEN", value=TOKEN)

    def hook(self, hub):
        hub.call("PUT", "/api/secrets/GITHUB_WEBHOOK_SECRET", value=SECRET)
        self.hub = hub

    def polls(self, repo):
        return [each for each in self.requests if (each.method, each.path) == ("GET", f"/repos/{repo}/issues")]

    def until_polled(self, repo, times=1):
        """Wait for this many polls that begin after now."""
        before = len(self.polls(repo))
        eventually(lambda: len(self.polls(repo)) >= before + times, within=60)

    def now(self):
        return time.time() + self.ahead

    def stamp(self):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.now()))

    def repository(self, name):
        with self.lock:
            return self.repositories.setdefault(name.lower(), Repository(next(self.ids), name))

    def rename(self, old, new):
        self.repositories[new.lower()] = repository = self.repository(old)
        repository.name = new

    def issue(self, repo, number):
        return self.repository(repo).issues[number]

    def _written(self, by, body, url):
        association = self.people.get(by, ("NONE",))[0]
        times = dict.fromkeys(("created_at", "updated_at"), self.stamp())
        return {"id": next(self.ids), "user": {"login": by}, "author_association": association, "body": body} | (
            times | {"html_url": f"https://github.example/{url}"}
        )

    def open(self, repo, title, body=None, labels=(), by=OWNER, pull=False):
        repository = self.repository(repo)
        with self.lock:
            number = len(repository.issues) + 1
            issue = self._written(by, body, f"{repository.name}/{'pull' if pull else 'issues'}/{number}")
            issue |= {"number": number, "title": title, "state": "open", "closed_at": None, "comments": 0}
            issue |= {"labels": [{"name": name} for name in labels]} | ({"pull_request": {}} if pull else {})
            repository.issues[number] = issue
            for name in labels:
                self._record(repository, issue, "labeled", by, label={"name": name})
        for name in labels[:1]:  # GitHub sends these in any order.
            self._announce(repository, issue, "labeled", by, label={"name": name})
        self._announce(repository, issue, "opened", by)
        for name in labels[1:]:
            self._announce(repository, issue, "labeled", by, label={"name": name})
        return issue

    def _record(self, repository, issue, action, by, **parts):
        event = {"id": next(self.ids), "event": action, "actor": {"login": by}, "created_at": self.stamp()}
        repository.events.append(event | {"issue": issue} | parts)

    def _change(self, repo, number, action, by, fields, **parts):
        repository = self.repository(repo)
        with self.lock:
            (issue := repository.issues[number]).update(fields, updated_at=self.stamp())
            self._record(repository, issue, action, by, **parts)
        self._announce(repository, issue, action, by, **parts)
        return issue

    def label(self, repo, number, name, by=OWNER):
        labels = [*self.issue(repo, number)["labels"], {"name": name}]
        return self._change(repo, number, "labeled", by, {"labels": labels}, label={"name": name})

    def unlabel(self, repo, number, name, by=OWNER):
        labels = [each for each in self.issue(repo, number)["labels"] if each["name"] != name]
        return self._change(repo, number, "unlabeled", by, {"labels": labels}, label={"name": name})

    def close(self, repo, number, by=OWNER):
        return self._change(repo, number, "closed", by, {"state": "closed", "closed_at": self.stamp()})

    def reopen(self, repo, number, by=OWNER):
        return self._change(repo, number, "reopened", by, {"state": "open", "closed_at": None})

    def delete(self, repo, number, by=OWNER):
        (repository := self.repository(repo)).deleted.add(number)
        self._announce(repository, repository.issues[number], "deleted", by)

    def edit(self, repo, number, by=OWNER, **fields):
        return self._change(repo, number, "edited", by, fields)

    def _add(self, repo, number, place, by, body, fields):
        repository = self.repository(repo)
        with self.lock:
            issue, address = repository.issues[number], f"{self.url}/repos/{repository.name}/issues/{number}"
            issue.update(updated_at=self.stamp(), comments=issue["comments"] + 1)
            written = self._written(by, body, f"{repository.name}/issues/{number}#{place}") | fields
            written["issue_url" if place == "comments" else "pull_request_url"] = address
            getattr(repository, place).append(written)
        return repository, issue, written

    def comment(self, repo, number, body, by=OWNER):
        repository, issue, comment = self._add(repo, number, "comments", by, body, {})
        self._send(repository, "issue_comment", "created", by, issue=issue, comment=comment)
        return comment

    def review(self, repo, number, state, body="", by=OWNER, inline=None):
        """`inline` is a comment on the first line of app.py."""
        fields = {"state": state.upper(), "submitted_at": self.stamp()}
        repository, pull, review = self._add(repo, number, "reviews", by, body, fields)
        shown = review | {"state": state.lower(), "body": body or None}
        self._send(repository, "pull_request_review", "submitted", by, pull_request=pull, review=shown)
        if inline:
            fields = {"pull_request_review_id": review["id"], "path": "app.py", "line": 1}
            comment = self._add(repo, number, "inline", by, inline, fields)[2]
            self._send(repository, "pull_request_review_comment", "created", by, pull_request=pull, comment=comment)

    def link(self, repo, waiter, blocker, kind="blocked_by"):
        """`kind` may also be sub_issues."""
        repository, waiter, blocker = self.repository(repo), self.issue(repo, waiter), self.issue(repo, blocker)
        self.links.append((kind, waiter["id"], blocker))
        if kind == "sub_issues":
            waiter["sub_issues_summary"] = {"total": 1}
            self._send(repository, kind, "sub_issue_added", OWNER, parent_issue=waiter, sub_issue=blocker)
        else:
            waiter["issue_dependencies_summary"] = {"total_blocked_by": 1}
            parts = {"blocked_issue": waiter, "blocking_issue": blocker}
            self._send(repository, "issue_dependencies", "blocked_by_added", OWNER, **parts)

    def _announce(self, repository, issue, action, by, **parts):
        if "pull_request" in issue:
            self._send(repository, "pull_request", action, by, pull_request=issue, **parts)
        else:
            self._send(repository, "issues", action, by, issue=issue, **parts)

    def _send(self, repository, event, action, by, **parts):
        """At once, so it comes before the reply to the request that caused it. A failure is never retried."""
        if self.hub:
            schema = github_spec.webhook_schema(event, action)
            payload = {"action": action, "repository": repository.shown(), "sender": {"login": by}} | parts
            payload = github_spec.padded(schema, payload)
            self.faults += [f"{event}.{action} {fault}" for fault in github_spec.faults(schema, payload)]
            self.webhooks.append((event, payload, guid := str(uuid.uuid4())))
            with suppress(httpx.TransportError):
                post_webhook(self.hub, event, payload, guid=guid)
