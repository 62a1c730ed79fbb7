import pytest

from services.terminal.screen import Screen
from services.terminal.troubles import has_moved_on

TURN = [
    "❯ run the tests",
    "● Bash(pytest)",
    "✽ Working… (1s · ↓ 12 tokens)",
    "  ⎿ Tip: press tab",
    "  esc to interrupt",
]
LATER = {
    "the timer": ([*TURN[:2], "✶ Working… (14m 2s · ↓ 12 tokens)", *TURN[3:]], False),
    "another verb and tip": ([*TURN[:2], "· Pondering… (9s)", "  ⎿ Tip: use /help", TURN[4]], False),
    "new output": ([*TURN[:2], "one passed", "two passed", "three passed", *TURN[2:]], True),
}


@pytest.mark.parametrize(("rows", "expected"), LATER.values(), ids=LATER)
def test_a_spinner_is_not_activity(rows, expected):
    before, after = (Screen(tuple(each), 0, 0, True, "") for each in (TURN, rows))
    assert has_moved_on(before, after) == expected
