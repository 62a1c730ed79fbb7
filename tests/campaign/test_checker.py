import pytest

from tests.campaign.checker import Message, Notes, Prompt, check

ONE, TWO, URGENT = "<1> one end", "<2> two\nlines end", "<3> now end"


def counts(texts, agent="app", **noted):
    messages = [
        Message(1, "owner", "app", False, ONE, ["a"]),
        Message(2, "owner", "app", False, TWO, ["b"]),
        Message(3, "owner", "app", True, URGENT, ["c"]),
        Message(4, "owner", "app", False, "<4> never stored end"),
    ]
    found = check(messages, [Prompt(agent, text) for text in texts], {"app": Notes(**noted)})
    return {name: len(findings) for name, findings in found.items() if findings}


CASES = {
    "priority may overtake": ([URGENT, ONE, TWO], {}, {}),
    "lost": ([ONE, URGENT], {}, {"lost": 1}),
    "cut short": ([ONE, TWO[:-4], URGENT], {}, {"lost": 1}),
    "repeated": ([ONE, TWO, ONE, URGENT], {}, {"repeated": 1}),
    "reordered": ([TWO, ONE, URGENT], {}, {"reordered": 1}),
    "merged": ([f"{ONE} {TWO}", URGENT], {}, {"merged": 1}),
    "nobody sent it": ([ONE, TWO, URGENT, "open a PR"], {}, {"strays": 1}),
    "draft submitted": ([f"^1 my dr{ONE}", TWO, URGENT], {"missing_drafts": ["^1 my draft"]}, {"drafts_submitted": 1}),
    "a key that stood alone is a draft": ([f"^{ONE}", TWO, URGENT], {}, {"drafts_submitted": 1}),
    "draft erased": ([ONE, TWO, URGENT], {"missing_drafts": ["^1 my draft"]}, {"drafts_erased": 1}),
    "first key erased": ([ONE, TWO, URGENT], {"vanished_keys": 1}, {"drafts_erased": 1}),
    "collision": ([f"{ONE} ^", TWO, URGENT], {"vanished_keys": 1}, {"collisions": 1}),
}


@pytest.mark.parametrize(("texts", "noted", "expected"), CASES.values(), ids=CASES)
def test_each_failure_is_counted_under_its_own_name(texts, noted, expected):
    assert counts(texts, **noted) == expected


def test_a_message_that_reaches_another_agent_is_lost():
    assert counts([ONE, TWO, URGENT], agent="web") == {"lost": 3, "strays": 3}
