import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.router.github.happenings import Happening
from services.router.github.plain_gh import caused
from services.router.github.routing import Occasion, Teammate, route
from services.router.github.wording import quoted
from services.sources.github.limits import is_limited, seconds_to_wait
from shared.contracts.github_wire import Comment, Issue


def mate(name, relation="none", **more):
    return Teammate(name, frozenset([name]), relation, **more)


TEAM = [mate("app", "owner"), mate("lead", "watcher"), mate("web"), mate("worker", "member")]
SHARED = [*TEAM, mate("twin", "owner")]
UNOWNED = TEAM[1:]
SWARMED = [*TEAM, mate("boss", "member", coordinates=True)]

# A star marks work, as against news.
CASES = [
    (TEAM, Occasion("opened"), "app:owner* lead:watch"),
    (TEAM, Occasion("opened", ["bug"]), "app:owner* lead:watch"),
    (TEAM, Occasion("opened", ["for:web"]), "web:for* lead:watch"),
    (TEAM, Occasion("opened", ["FOR: Web", "for:lead"]), "lead:for* web:for*"),
    (TEAM, Occasion("opened", ["for:worker"]), "worker:for* lead:watch"),
    (TEAM, Occasion("opened", ["for:nobody"]), "lead:watch"),
    (TEAM, Occasion("opened", ["for:"]), "app:owner* lead:watch"),
    (TEAM, Occasion("opened", ["from:lead"], author="lead"), "app:owner*"),
    (TEAM, Occasion("opened", ["from:app"], author="app"), "lead:watch"),
    (TEAM, Occasion("opened", ["from:app", "for:app"], author="app"), "app:for* lead:watch"),
    (SHARED, Occasion("opened"), "app:one twin:one lead:watch"),
    (UNOWNED, Occasion("opened"), "lead:watch"),
    (SWARMED, Occasion("comment", ["from:web"]), "web:from boss:coordinator"),
    (TEAM, Occasion("labeled", ["for:app", "for:web"], "For:Web"), "web:for*"),
    (TEAM, Occasion("labeled", ["bug"], "bug"), "Only a `for:` label"),
    (TEAM, Occasion("labeled", [], "for:web"), "The label has been removed"),
    (TEAM, Occasion("labeled", ["for:nobody"], "for:nobody"), "No agent is named nobody"),
    (TEAM, Occasion("unlabeled", [], "for:web"), "Removing a label"),
    (TEAM, Occasion("comment"), "app:owner"),
    (SHARED, Occasion("comment", author="twin"), "app:one"),
    (TEAM, Occasion("comment", ["for:web", "from:lead"]), "lead:from web:for"),
    (TEAM, Occasion("comment", ["for:web", "from:lead"], author="web"), "lead:from"),
    (TEAM, Occasion("comment", ["for:web", "from:web"]), "web:from"),
    (TEAM, Occasion("comment", author="app"), "It concerns only"),
    (UNOWNED, Occasion("comment"), "It has no `for:` label"),
    (TEAM, Occasion("closed", ["for:web", "From:LEAD"]), "lead:from web:for"),
    (TEAM, Occasion("closed", ["for:web", "from:lead"], author="web"), "lead:from"),
    (TEAM, Occasion("reopened", ["for:web", "from:lead"]), "web:for* lead:from"),
    (TEAM, Occasion("ready_for_review", ["from:web"]), "app:owner"),
    (TEAM, Occasion("review", ["from:web", "for:lead"], author="lead"), "web:from"),
    (TEAM, Occasion("inline_comment", ["from:web"]), "web:from app:owner"),
    (TEAM, Occasion("dependencies_resolved", ["for:web", "from:lead"]), "web:for"),
    ([mate("web")], Occasion("opened", ["for:web"]), "No agent owns or watches"),
]


@pytest.mark.parametrize(("team", "occasion", "expected"), CASES)
def test_who_hears_of_what(team, occasion, expected):
    decided = route(occasion, team)
    if expected[0].isupper():
        assert not decided.targets and decided.reason.startswith(expected)
    else:
        told = [f"{each.agent_id}:{each.why.split()[0]}{'*' * each.assigns}" for each in decided.targets]
        assert (" ".join(told), decided.reason) == (expected, None)


@given(st.text(st.sampled_from("a>[ \n\r\x0b\x85\u2028\x1b")))
def test_no_line_of_outside_text_escapes_its_quote(text):
    assert all(line.startswith(">") for line in quoted(text).splitlines())


SPENT = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1300"}


@pytest.mark.parametrize(
    ("headers", "refusals", "seconds"),
    [({"retry-after": "7"} | SPENT, 1, 7), (SPENT, 1, 300), (SPENT, 0, 300), ({}, 0, 0), ({}, 1, 60), ({}, 3, 240)],
)
def test_how_long_a_rate_limit_is_waited_out(headers, refusals, seconds):
    assert seconds_to_wait(headers, 1000, refusals) == seconds


def test_a_missing_permission_is_not_a_rate_limit():
    assert is_limited(429, {}, "") and is_limited(403, {}, "a secondary Rate Limit") and is_limited(403, SPENT, "")
    assert not is_limited(403, {"x-ratelimit-remaining": "12"}, "Resource not accessible by integration")


LONG = 'The "login" form doesn\'t post.\n\nIt needs a `token`, which the page never sets.'


@pytest.mark.parametrize(
    ("call", "kind", "text", "expected"),
    [
        ('gh issue comment 7 --body "Done."', "comment", "Done.", True),
        ("gh pr comment -b ok", "comment", "ok", True),
        ("gh issue close 7 -c 'Fixed.'", "comment", "Fixed.", True),
        ("gh issue comment 7 -b \"$(cat <<'EOF'\nDone.\nEOF\n)\"", "comment", "Done.", True),
        ("gh api repos/acme/app/issues/7/comments -f body=Done.", "comment", "Done.", True),
        ('gh issue comment 7 -b "' + LONG.replace('"', '\\"').replace("`", "\\`") + '"', "comment", LONG, True),
        (f"gh issue comment 7 -b {LONG!r}", "comment", f"> {LONG}\n\nNo.", False),
        ('gh issue comment 7 --body "Is it ok"', "comment", "ok", False),
        ('gh issue view 7 | grep "ok"', "comment", "ok", False),
        ('gh pr create --title "A title" --body x', "opened", "", True),
        ('gh pr create --title "Another"', "opened", "", False),
        ("cd app && gh issue close 7", "closed", "", True),
        ("gh pr merge --squash https://github.com/Acme/App/pull/7", "closed", "", True),
        ("gh issue close -R acme/app '#7'", "closed", "", True),
        ("gh issue close 7 --repo acme/web", "closed", "", False),
        ("gh issue close 71", "closed", "", False),
        ("gh issue close 8 -c 'The same as #7'", "closed", "", False),
        ("gh pr merge 7 --auto", "closed", "", False),
        ("gh issue close 7", "reopened", "", False),
    ],
)
def test_a_call_to_gh_accounts_only_for_what_it_names(call, kind, text, expected):
    writing = Comment(body=text) if text else None
    happening = Happening(kind, kind, Issue(number=7, title="A title"), False, "owner", 0, writing=writing)
    assert caused(happening, call, ["acme/app"], "Acme/app") == expected
