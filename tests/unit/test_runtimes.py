"""Each runtime against screens and hook payloads captured from the real CLI."""

import json
from pathlib import Path

import pytest

from services.terminal.runtimes import runtimes
from services.terminal.screen import Screen

FIXTURES = Path(__file__).parents[1] / "fixtures"
PROMPT, BUSY = ("prompt", None, ""), ("busy", None, "")
QUESTION, PERMISSION, PLAN = (("dialog", reason, None) for reason in ("question", "permission", "plan"))
QUOTA, PROVIDER = (("prompt", reason, "") for reason in ("quota", "provider"))
BOTH = {
    "idle": PROMPT,
    "idle-after-turn": PROMPT,
    "interrupted": PROMPT,
    "busy": BUSY,
    "busy-tool": BUSY,
    "overloaded": PROVIDER,
    "rate-limit": PROVIDER,
    "quota": QUOTA,
    "permission": PERMISSION,
    "plan-approval": PLAN,
    "question": QUESTION,
    "trust-dialog": QUESTION,
    "typed": ("prompt", None, "half typed"),
    "typed-multiline": ("prompt", None, "half typed\n  second line"),
}
SCREENS = {
    "claude": BOTH
    | {
        "add-dir-dialog": QUESTION,
        "api-key-dialog": QUESTION,
        "busy-queued": BUSY,
        "idle-first-launch": PROMPT,
        "idle-inline-renderer": PROMPT,
        "inbox-message": ("prompt", None, "my draft"),
        "interrupted-prompt-restored": ("prompt", None, "%%429 20"),
        "permission-after-paste": PERMISSION,
        "rate-limit-retrying": BUSY,
        "typed-pasted-block": ("prompt", None, "[Pasted text #1 +4 lines]"),
    },
    "codex": BOTH
    | {
        "busy-tab-queued": BUSY,
        "hook-review-dialog": QUESTION,
        "model-picker": QUESTION,
        "permission-hook-blocking": BUSY,
        "permission-mcp": PERMISSION,
        "question-async": PROMPT,
        "sign-in": QUESTION,
        "starting": ("starting", None, None),
        "typed-pasted-block": ("prompt", None, "[Pasted Content 1500 chars]"),
    },
}
IDLE, WORKING = ("idle", None), ("busy", None)
HOOKS = {
    "claude": {
        "SessionStart": IDLE,
        "SessionStart.clear": IDLE,
        "SessionStart.resume": IDLE,
        "UserPromptSubmit*": WORKING,
        "PostToolUse": WORKING,
        "PostToolUse.*": WORKING,
        "PostToolUseFailure": WORKING,
        "PreCompact": WORKING,
        "PostCompact": IDLE,
        "Stop": IDLE,
        "Stop.continued": IDLE,
        "PermissionRequest": ("waiting_for_human", "permission"),
        "PermissionRequest.AskUserQuestion": ("waiting_for_human", "question"),
        "PermissionRequest.ExitPlanMode": ("waiting_for_human", "plan"),
        "StopFailure": ("blocked", "provider"),
        "StopFailure.server_error": ("blocked", "provider"),
        "StopFailure.billing_error": ("blocked", "quota"),
    },
    "codex": {
        "UserPromptSubmit": WORKING,
        "PostToolUse*": WORKING,
        "Stop*": IDLE,
        "Interrupt": IDLE,
        "PermissionRequest*": ("waiting_for_human", "permission"),
        "PreToolUse.request_user_input": ("waiting_for_human", "question"),
    },
}


def captures(kind, pattern):
    paths = sorted(path for path in (FIXTURES / kind).glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.stem}")


def load(path):
    facts = json.loads((path.parent / "index.json").read_text())[path.stem]
    title = "" if facts["title"] == "hostname" else facts["title"]
    rows = tuple(path.read_text().removesuffix("\n").split("\n"))
    return Screen(rows, facts["cursor_x"], facts["cursor_y"], facts["cursor_visible"], title)


@captures("screens", "*.ansi")
def test_captured_screen(path):
    reading = runtimes()[path.parent.name].read(load(path))
    expected = SCREENS[path.parent.name][path.stem.removesuffix("-200x50")]
    assert (reading.kind, reading.reason, reading.box and reading.box.text) == expected
    assert not reading.box or reading.box.empty == (expected[2] == "")
    assert reading.turn_ended == (
        path.stem.removesuffix("-200x50") in ("interrupted", "quota", "rate-limit", "overloaded")
    )


@captures("hooks", "*.json")
def test_captured_hook(path):
    signal = runtimes()[path.parent.name].signal(json.loads(path.read_text()))
    expected = [state for name, state in HOOKS[path.parent.name].items() if Path(path.stem).match(name)]
    assert ([(signal.state, signal.reason)] if signal else []) == expected


def test_a_wrapped_paste_is_unwrapped():
    payload = json.loads((FIXTURES / "hooks/claude/UserPromptSubmit.pasted.json").read_text())
    assert runtimes()["claude"].prompt(payload).split()[:2] == ["a", "b"]


def test_a_block_keeps_the_reset_time():
    reading = runtimes()["codex"].read(load(FIXTURES / "screens/codex/quota.ansi"))
    assert reading.detail == "You’ve hit your usage limit. Try again at 5:52 PM."


RULE = "─" * 40


@pytest.mark.parametrize(
    ("rows", "cursor"),
    [
        (["❯\xa0\x1b[7mx"], (2, 1)),  # One letter, with the cursor moved back onto it.
        (["❯\xa0\x1b[7mo\x1b[0mpen"], (2, 1)),
        (["❯\xa0\x1b[38;5;2mgreen"], (2, 1)),  # The 2 is a colour here, not faintness.
        (["❯\xa0  "], (4, 1)),
        (["❯\xa0", "  "], (2, 2)),
        (["!\xa0"], (2, 1)),
    ],
)
def test_drafts_that_look_empty(rows, cursor):
    reading = runtimes()["claude"].read(Screen((RULE, *rows, RULE), *cursor, False, ""))
    assert not reading.box.empty


def test_a_box_quoted_above_a_dialog_is_not_a_prompt():
    rows = (RULE, "❯\xa0", RULE, " Do you want to proceed?", " ❯ 1. Yes", " esc to cancel")
    assert runtimes()["claude"].read(Screen(rows, 1, 4, False, "")).kind == "dialog"
