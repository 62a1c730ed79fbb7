from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.terminal.condition import Observation, assess
from services.terminal.runtimes.base import Reading, Signal
from services.terminal.screen import Box
from shared.contracts.settings import Settings

SETTINGS = Settings.model_validate({})
EMPTY, DRAFT = Box("", empty=True), Box("draft", empty=False)
PROMPT, DIALOG = Reading("prompt", EMPTY), Reading("dialog", reason="question")
FAILED = replace(PROMPT, reason="provider", turn_ended=True)
STOP, SUBMIT = Signal("Stop", "idle"), Signal("UserPromptSubmit", "busy")
ASK = Signal("PermissionRequest", "waiting_for_human", "permission")
AT_REST = Observation(PROMPT, STOP, signal_age=5, quiet_for=5, empty_for=5, launch_age=500)
READY, WORKING = ("idle", None, "ready"), ("busy", None, "agent_working")

CASES = {
    "at rest": ({}, READY),
    "a day later": ({"signal_age": 86400, "quiet_for": 86400}, READY),
    "no hooks at all": ({"signal": None}, READY),
    "first prompt is new": (
        {"warm_up": 0.5, "launch_age": 1, "empty_for": 0.1, "quiet_for": 0.1},
        ("starting", None, "agent_working"),
    ),
    "never reaches a prompt": ({"warm_up": 0.5, "reading": Reading("starting")}, ("unknown", None, "unknown")),
    "turn running": ({"signal": SUBMIT, "reading": Reading("busy", EMPTY), "signal_age": 9999}, WORKING),
    "hook ahead of the screen": ({"signal": SUBMIT, "signal_age": 5}, WORKING),
    "stop never comes": ({"signal": SUBMIT, "signal_age": 11, "quiet_for": 11}, READY),
    "screen still moving": ({"signal": SUBMIT, "signal_age": 99, "quiet_for": 0.1, "seen_busy": True}, WORKING),
    "seen to end": ({"signal": SUBMIT, "seen_busy": True}, READY),
    "interrupted": ({"signal": SUBMIT, "reading": replace(PROMPT, turn_ended=True)}, READY),
    "stop hook still running": (
        {"reading": Reading("busy", EMPTY), "signal_age": 0.1, "empty_for": 0},
        ("idle", None, "settling"),
    ),
    "a queued turn follows stop": ({"reading": Reading("busy", EMPTY)}, WORKING),
    "box only just empty": ({"empty_for": 0}, ("idle", None, "settling")),
    "a plan's dialog may follow": ({"signal": replace(STOP, settle=1), "signal_age": 0.2}, ("idle", None, "settling")),
    "dialog not yet drawn": (
        {"signal": ASK, "signal_age": 0.1},
        ("waiting_for_human", "permission", "waiting_for_human"),
    ),
    "dialog with no hook": ({"reading": DIALOG}, ("waiting_for_human", "question", "waiting_for_human")),
    "dialog answered": ({"signal": ASK, "reading": Reading("busy", EMPTY)}, WORKING),
    "quota": ({"signal": Signal("x", "blocked", "quota"), "signal_age": 9999}, ("blocked", "quota", "agent_working")),
    "provider": ({"signal": SUBMIT, "reading": FAILED}, ("blocked", "provider", "agent_working")),
    "provider, later": ({"signal": SUBMIT, "reading": FAILED, "signal_age": 301}, READY),
    "provider, until its reset": (
        {"signal": SUBMIT, "reading": FAILED, "signal_age": 301, "reset_age": -1},
        ("blocked", "provider", "agent_working"),
    ),
    "quota, after its reset": ({"signal": Signal("x", "blocked", "quota"), "reset_age": 1}, READY),
    "an error from before a resume": ({"signal": None, "reading": FAILED, "replayed": True}, READY),
    "a reply that reads like an error": ({"reading": FAILED}, READY),
    "draft": ({"reading": Reading("prompt", DRAFT), "priority": True}, ("idle", None, "human_typing")),
    "recent key": ({"key_age": 1.9}, ("idle", None, "human_typing")),
    "older key": ({"key_age": 2.1}, READY),
    "reading": ({"copy_mode": True, "viewed": True}, ("idle", None, "human_reading")),
    "left in copy mode": ({"copy_mode": True}, ("idle", None, "unattended_copy_mode")),
    "busy outranks reading": ({"copy_mode": True, "reading": Reading("busy", EMPTY)}, WORKING),
    "scrolled back": ({"reading": replace(PROMPT, scrolled=True), "viewed": True}, ("idle", None, "human_reading")),
    "left scrolled back": ({"reading": replace(PROMPT, scrolled=True)}, READY),
    "foreign screen": ({"reading": Reading("unrecognised")}, ("unknown", None, "unknown")),
}


@pytest.mark.parametrize(("changes", "expected"), CASES.values(), ids=CASES)
def test_cases(changes, expected):
    status = assess(replace(AT_REST, **changes), SETTINGS).status
    assert (status.state, status.reason, status.condition) == expected
    assert status.evidence


def test_only_priority_skips_the_grace_period():
    patient = Settings.model_validate({"timing.grace_period_seconds": 10})
    assert assess(AT_REST, patient).status.condition == "settling"
    assert assess(replace(AT_REST, priority=True), patient).status.condition == "ready"


def test_the_word_to_carry_on_gets_a_head_start():
    carrying_on = Settings.model_validate({"agents.carry_on": True})
    just_reset = replace(AT_REST, signal=Signal("x", "blocked", "quota"), reset_age=0.1)
    later = [just_reset, replace(just_reset, priority=True), replace(just_reset, reset_age=5)]
    assert [assess(seen, carrying_on).status.condition for seen in later] == ["settling", "ready", "ready"]


ages = st.sampled_from([0, 0.02, 0.6, 1.5, 3, 20, 1000])
readings = [
    PROMPT,
    DIALOG,
    Reading("prompt", DRAFT),
    Reading("busy", EMPTY),
    Reading("starting"),
    Reading("unrecognised"),
]
observations = st.builds(
    Observation,
    reading=st.sampled_from(readings),
    signal=st.sampled_from([None, STOP, SUBMIT, ASK, Signal("x", "blocked", "quota")]),
    signal_age=ages,
    seen_busy=st.booleans(),
    quiet_for=ages,
    empty_for=ages,
    launch_age=ages,
    warm_up=st.sampled_from([None, 0.5]),
    copy_mode=st.booleans(),
    viewed=st.booleans(),
    key_age=st.none() | ages,
    priority=st.booleans(),
)


@given(observations)
def test_ready_always_means_an_undisturbed_empty_prompt(seen):
    if assess(seen, SETTINGS).status.condition == "ready":
        assert seen.reading == PROMPT and not seen.copy_mode
        assert seen.key_age is None or seen.key_age >= 2


@given(observations)
def test_no_missing_hook_keeps_a_still_prompt_from_being_ready(seen):
    later = replace(seen, reading=PROMPT, signal_age=600, quiet_for=600, empty_for=600, copy_mode=False, key_age=None)
    status = assess(later, SETTINGS).status
    assert status.condition == "ready" or status.reason == "quota"
