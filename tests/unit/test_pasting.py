import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.terminal.pasting import Pasted, compose, opening_id
from services.terminal.runtimes import runtimes
from services.terminal.screen import Box

ENVELOPE = "[via:backline from:app id:k3f9x2]"
PASTED = Pasted(f"{ENVELOPE} run the tests ", runtimes()["claude"].is_placeholder)


@pytest.mark.parametrize(
    ("age", "stamp"),
    [(119, ""), (120, " (queued 2 min ago)"), (7199, " (queued 119 min ago)"), (7200, " (queued 2 h ago)")],
)
def test_age_stamp(age, stamp):
    assert compose(ENVELOPE, "hi", age) == f"{ENVELOPE}{stamp} hi "


def test_only_an_opening_envelope_is_evidence():
    assert opening_id(f"\n{ENVELOPE} hi") == "k3f9x2"
    assert opening_id(f"what is {ENVELOPE}?") is None


@pytest.mark.parametrize(
    ("shown", "height", "expected"),
    [
        (f"{ENVELOPE} run\n  the tests", 2, "exact"),
        (f"{ENVELOPE} run the tests 👍", 1, "all"),
        ("[Pasted text #3]", 1, "mixed"),
        ("", 1, "part"),
        ("[via:backline fr", 1, "part"),
        ("the tests", 1, "part"),
        ("the\ntes\nts", 3, "end"),
        (f"{ENVELOPE} run the tests x", 1, "mixed"),
        (f"x{ENVELOPE} run the tests", 1, "mixed"),
        ("[Pasted text #3 +4 lines]x", 1, "mixed"),
        ("[Pasted text #3][Pasted text #4]", 1, "mixed"),
    ],
)
def test_what_the_box_holds(shown, height, expected):
    assert PASTED.in_box(Box(shown, not shown, height)) == expected


@given(st.text(), st.integers(10, 200), st.characters(min_codepoint=33, max_codepoint=126), st.data())
def test_any_wrapping_matches_and_any_added_key_does_not(text, width, key, data):
    pasted = Pasted(compose(ENVELOPE, text, 0), lambda *_: False)
    shown = "\n  ".join(textwrap.wrap(pasted.text, width))
    at = data.draw(st.integers(0, len(shown)))
    assert pasted.in_box(Box(shown, False, 5)) == "exact"
    assert pasted.in_box(Box(shown[:at] + key + shown[at:], False, 5)) == "mixed"


@pytest.mark.parametrize(
    ("runtime", "ours", "theirs"),
    [
        ("claude", "[Pasted text #3 +4 lines]", "[Pasted text #3 +5 lines]"),
        ("codex", "[Pasted Content 1500 chars]", "[Pasted Content 1501 chars]"),
    ],
)
def test_a_placeholder_must_fit_our_text(runtime, ours, theirs):
    pasted = Pasted("x" * 1496 + "\n" * 4, runtimes()[runtime].is_placeholder)
    assert [pasted.in_box(Box(shown, False)) for shown in (ours, theirs, f"{ours}x")] == ["all", "mixed", "mixed"]
