import math

import pytest

from services.terminal.condition import Observation
from services.terminal.endings import why_no_reply
from services.terminal.runtimes.base import Reading, Signal
from shared.contracts.turns import CUT_OFF, FAILED, STOPPED, WORDLESS

PROMPT, BUSY = Reading("prompt"), Signal("UserPromptSubmit", "busy")


@pytest.mark.parametrize(
    ("seen", "interrupted_ago", "why"),
    [
        (Observation(PROMPT, BUSY), math.inf, CUT_OFF),
        (Observation(PROMPT, BUSY, key_age=600), 600, CUT_OFF),
        (Observation(PROMPT, BUSY), 2, STOPPED),
        (Observation(PROMPT, BUSY, key_age=2), math.inf, STOPPED),
        (Observation(PROMPT, Signal("Interrupt", "idle")), math.inf, STOPPED),
        (Observation(PROMPT, Signal("PermissionRequest", "waiting_for_human")), math.inf, STOPPED),
        (Observation(Reading("prompt", detail="Interrupted", turn_ended=True), BUSY), math.inf, STOPPED),
        (Observation(Reading("prompt", detail="No such model", turn_ended=True)), math.inf, FAILED + "No such model"),
        (Observation(PROMPT, Signal("Stop", "idle")), math.inf, WORDLESS),
    ],
)
def test_why_a_turn_has_no_reply(seen, interrupted_ago, why):
    assert why_no_reply(seen, None, interrupted_ago) == why
