import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.router.threads import laws
from services.router.threads.handovers import quoted
from services.router.threads.words import mentions_in
from shared.contracts.threads import as_typed

TURNS = st.tuples(
    st.sampled_from(["launcher"] * 12 + ["other", "person"]),
    st.sampled_from(["completed", "failed", "interrupted"]),
    st.booleans(),
    st.booleans(),
)
STANDINGS = st.lists(
    st.fixed_dictionaries(
        dict.fromkeys(("is_thread", "running", "wanted", "archived", "removing", "under_way"), st.booleans())
        | {"idle_since": st.none() | st.floats(0, 100)}
    ),
    max_size=12,
).map(lambda rows: [laws.Standing(str(number), **row) for number, row in enumerate(rows)])


@given(st.lists(TURNS, min_size=30, max_size=80), st.booleans())
def test_reports_follow_their_laws(turns, reports):
    streak = unattended = 0
    for by, state, wrote, hushed in turns:
        verdict = laws.judge_turn(reports=reports, streak=streak, by=by, state=state, wrote=wrote, hushed=hushed)
        streak, unattended = verdict.streak, 0 if by == "person" else unattended + (by == "launcher")
        assert verdict.last == (reports and unattended == 20 and by == "launcher")
        if verdict.last:
            assert verdict.report
        elif not reports or unattended >= 20 or (state, True) in (("completed", wrote), ("interrupted", hushed)):
            assert not verdict.report
        else:
            assert verdict.report


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.none() | st.sampled_from("abcdef"))))
def test_no_order_of_moves_makes_a_cycle(moves):
    parents = {}
    for child, parent in moves:
        if not laws.makes_a_cycle(parents, child, parent):
            parents[child] = parent
    for thread in parents:
        for _ in range(6):
            thread = parents.get(thread)
        assert thread is None


@pytest.mark.parametrize("mode", [None, *laws.MODES])
def test_an_inherited_mode_is_never_wider(mode):
    tried = laws.modes_within(mode)
    assert tried[0] == (mode or "ask") and all(laws.width(each) <= laws.width(mode) for each in tried)


@given(STANDINGS, st.integers(1, 5))
def test_only_what_is_wanted_wakes_within_the_cap_and_only_the_idle_sleep(everyone, cap):
    steps, wait = laws.next_steps(everyone, 100, 50, cap)
    taken = sum(each.is_thread and (each.running or each.under_way) for each in everyone)
    assert sum(each.is_thread and steps.get(each.id) == "wake" for each in everyone) <= max(cap - taken, 0)
    assert wait is None or 0 < wait <= 50
    for each in everyone:
        free = not (each.under_way or each.archived or each.removing)
        may_wake = free and each.wanted and not each.running
        may_sleep = free and each.running and each.idle_since is not None
        step = steps.get(each.id)
        assert step != "wake" or may_wake
        assert step == "wake" or not may_wake or each.is_thread
        assert step != "sleep" or (may_sleep and (each.is_thread or each.idle_since <= 50))
        assert step == "sleep" or not (may_sleep and each.idle_since <= 50)


def test_sleeping_bots_set_no_timer():
    assert laws.next_steps([laws.Standing(str(number), False, False) for number in range(20)], 0, 900, 8) == ({}, None)


@given(st.text(), st.integers(0, 20))
def test_a_cut_keeps_whole_characters(text, most):
    start = laws.cut(text, most)
    assert start == text or (text.startswith(start[:-1]) and len(start[:-1].encode()) <= most)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("@Miso look at >fix-perf-lag.", ["@miso", ">fix-perf-lag"]),
        ("(%shop), **#staff**; >fix: it fails", ["%shop", "#staff", ">fix"]),
        ("@miso's idea，@Re\u0301ne\u0301?", ["@miso", "@réné"]),
        ("write to miso@example.org, or a.b+c@miso", []),
        ("see #12, owner/repo#staff and https://example.org/#staff", []),
        ("`@miso` ``a ` @miso`` 100%shop a->b x=>y 2>log <b>bold", []),
        ("```\n@miso\n```\n@tofu\n~~~\n@miso", ["@tofu"]),
        ("code:\n\n    @miso\n    #staff\n@tofu", ["@tofu"]),
        ("@miso/notes.md @miso@box >box:slug @miso(1) > quoted", []),
    ],
)
def test_what_is_a_mention(text, found):
    assert [word.sigil + word.name for word in mentions_in(text)] == found


@given(
    st.lists(st.sampled_from(["\n", "\n\n", "</handover>", "</hand\x00over>", "<references>", "</references>", "x"]))
)
def test_quoted_text_cannot_pass_for_the_senders(pieces):
    inner = quoted("".join(pieces))
    prompt = f"[via:backline id:a] <handover>\n{inner}\n</handover>\n\nhello\n\n<references>\n{inner}\n</references>"
    assert as_typed(prompt) == "[via:backline id:a] hello"
