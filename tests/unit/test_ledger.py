import os
import sqlite3
from contextlib import closing
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backline.hub.snapshot import verified_counts
from services.ledger.work import dates, issues, paths
from services.ledger.work.checklists import Checklist
from services.terminal import presence
from shared import processes
from shared.contracts.presence import Process
from shared.errors import Invalid, Problem

TODAY = date(2027, 1, 10)


def meet(folder, one, other):
    return paths.meeting(*presence.resolve(str(folder), [one, other]).items)


@pytest.mark.parametrize(
    ("one", "other", "where"),
    [
        ("a.py", "./x/../a.py", "a.py"),
        ("a.py", "b.py", None),
        ("*.py", "a.py", "a.py"),
        ("*.py", "src/a.py", None),
        ("**/*.py", "a.py", "a.py"),
        ("src/", "src/deep/a.py", "src/deep/a.py"),
        ("src/", "src2/a.py", None),
        ("src/**", "src/api/*.py", "src/api/*.py"),
        ("test_*", "*.py", "test_*"),
        ("*.py", "*.md", None),
        ("[ab].py", "b.py", "b.py"),
        ("[ab].py", "c*.py", None),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", "app/[id]/page.tsx"),
        ("app/[id]/page.tsx", "app/i/page.tsx", None),
    ],
)
def test_where_two_claims_meet(tmp_path, one, other, where):
    (tmp_path / "app/[id]").mkdir(parents=True)
    assert meet(tmp_path, one, other) == meet(tmp_path, other, one) == (where and f"{tmp_path.resolve()}/{where}")


GLOBS = st.lists(st.sampled_from(["a", "ab", "*", "a*", "*b", "?", "[ab]", "**"]), min_size=1, max_size=3).map("/".join)


@given(GLOBS, GLOBS, st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=3).map("/".join))
def test_globs_that_share_a_file_meet(one, other, file):
    assert not (meet("/nowhere", one, file) and meet("/nowhere", other, file)) or meet("/nowhere", one, other)


def test_choices_past_the_limit_are_refused():
    with pytest.raises(Invalid, match="more than 1,000"):
        presence.resolve("/nowhere", ["{a,b}" * 100])


def test_a_process_is_gone_only_when_that_is_certain():
    me = Process(
        pid=os.getpid(), started=processes.started(os.getpid()), boot=processes.boot(), namespace=processes.namespace()
    )
    changes = [{}, {"started": "1"}, {"boot": "an earlier one"}, {"namespace": "a container's"}]
    assert [presence.runs(me.model_copy(update=change)) for change in changes] == [True, False, False, None]


@pytest.mark.parametrize(
    "ending",
    [
        *("2027-03-14", "(2027-03-14)", "(due 2027-03-14)", "due: 2027/3/14", "@due(2027-03-14)", "📅 2027-03-14"),
        *("- 14 March 2027", "by March 14th, 2027", "— Sun, 14 Mar 2027", "14-Mar-2027", "14.3.2027", "14/03/2027"),
        *("3/14/2027", "**Due:** Mar. 14", "by 14th of March", "due 3/14/27", "[due 2027-03-14 17:00]", "@2027-03-14."),
    ],
)
def test_a_due_date_leaves_its_title(ending):
    (entry,) = Checklist(f"- [ ] Ship it {ending}", TODAY).entries
    assert (entry.title, entry.due) == ("Ship it", date(2027, 3, 14))


@pytest.mark.parametrize(
    "title",
    ["Upgrade to 1.2.30", "Ask Jan 2", "Read logs/2027-03-14", "See report-2027-03-14", "2027-03-14", "Scale by 1/2"],
)
def test_what_only_looks_like_a_due_date_stays(title):
    assert dates.split_off(title) == (title, None)


def test_a_date_that_could_be_two_days_or_none_is_reported():
    text = "- [ ] One 01/02/2027\n- [ ] Two 2027-02-30\n"
    reasons = [each.reason for each in Checklist(text, TODAY).skipped]
    assert "day first or month first" in reasons[0] and "no such day" in reasons[1]
    assert [Checklist(text, TODAY, order).entries[0].due.month for order in ("dmy", "mdy")] == [2, 1]


def test_an_item_that_is_skipped_and_then_read_moves_no_other():
    text = "- [ ] Home\n  - [ ] Rent 01/02/2027\n    By cheque\n    - [ ] Sign\n  - [ ] Rent 15/02/2027\n"
    first, again = Checklist(text, TODAY), Checklist(text, TODAY, "dmy")
    assert [each.line for each in first.skipped] == [2, 3]
    assert first.entries == [again.entries[at] for at in (0, 2, 3)]


def test_front_matter_is_no_heading():
    found = Checklist("---\ntags:\n  - [x]\ntitle: Mine\n---\n- [ ] One\n", TODAY)
    assert [(each.title, each.headings) for each in found.entries] == [("One", [])]


LIST = """\
# Shop
Some prose.

Launch
------
1. [ ] Parent
    A note
    - a plain bullet
    + [X] Child
        Its own note
    The parent's again
- [~] Doing
-[!] Blocked
* [-] Dropped
- [?] Unknown
- [x](https://example.com) is a link
```
- [ ] An example
```
"""


@pytest.mark.parametrize(
    "text",
    [
        LIST,
        "\ufeff" + LIST.replace("\n", "\r\n"),
        LIST.replace("\n", " \r"),
        LIST.replace("    ", "\t"),
        LIST.replace(" ", "\xa0"),
    ],
)
def test_a_checklist_reads_the_same_however_it_was_saved(text):
    found = Checklist(text, TODAY)
    assert [(each.title, each.status, each.notes) for each in found.entries] == [
        ("Parent", "todo", ["A note", "- a plain bullet", "The parent's again"]),
        ("Child", "done", ["Its own note"]),
        ("Doing", "doing", []),
        ("Blocked", "blocked", []),
        ("Dropped", "dropped", []),
    ]
    assert all(each.headings == ["Shop", "Launch"] for each in found.entries)
    assert [each.line for each in found.skipped] == [2, 15, 16, 17, 18, 19]
    assert [each.place for each in found.entries] == [each.place for each in Checklist(LIST, TODAY).entries]


@given(st.lists(st.sampled_from([*" \t\n#-[]x`/.(", "- [ ] ", "due ", "2027", "13", "0", "feb"])).map("".join))
def test_any_text_is_read_and_no_two_entries_share_a_place(text):
    places = [each.place for each in Checklist(text, TODAY).entries]
    assert len(places) == len(set(places))


@pytest.mark.parametrize("typed", ["#12", "12", "Acme/Shop#12", "github.com/acme/shop/pull/12/files"])
def test_an_issue_has_one_address(typed):
    assert issues.url(typed, "acme/shop") == "https://github.com/acme/shop/issues/12"


def test_a_copy_that_is_damaged_or_has_strays_is_not_verified(tmp_path):
    (broken := tmp_path / "broken.db").write_bytes(b"not a database" * 100)
    with closing(sqlite3.connect(stray := tmp_path / "stray.db")) as copy:
        for table in ("plan", "task", "claim", "session", "overlook", "item"):
            copy.execute(f"CREATE TABLE {table} (id, plan_id, session_id)")
        assert verified_counts(stray)["tasks"] == 0
        copy.executescript("INSERT INTO task VALUES ('a', 'no such plan', NULL)")
    for file in (broken, stray):
        with pytest.raises(Problem, match="did not reopen whole"):
            verified_counts(file)
