"""Why a turn has no reply. Only a stop that someone asked for may pass without an alert."""

import re

from services.terminal.condition import Observation
from shared.contracts.turns import CUT_OFF, FAILED, STOPPED, WORDLESS

# Most CLIs report nothing at Esc, so a stop may be noticed only this long after its key.
NOTICED_WITHIN_SECONDS = 60


def why_no_reply(seen: Observation, error: str | None, interrupted_ago: float) -> str:
    reading, signal = seen.reading, seen.signal
    if error:
        return FAILED + error
    if signal and signal.event == "Interrupt":
        return STOPPED
    if reading.turn_ended and reading.detail and not re.search("(?i)interrupt|cancel|abort", reading.detail):
        return FAILED + reading.detail
    keyed = min(interrupted_ago, interrupted_ago if seen.key_age is None else seen.key_age) < NOTICED_WITHIN_SECONDS
    denied = signal and signal.state == "waiting_for_human"
    # An early Esc leaves no mark but the prompt, back in the box.
    if reading.turn_ended or keyed or denied or (reading.box and not reading.box.empty):
        return STOPPED
    return WORDLESS if signal and signal.state == "idle" else CUT_OFF
