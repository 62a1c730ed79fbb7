"""Each runtime against screens and hook payloads captured from the real CLI."""

import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

from services.terminal import transcripts
from services.terminal.runtimes import limits, runtimes
from services.terminal.runtimes.base import Entry, Options, Session, Setup, Signal, Usage
from services.terminal.screen import Screen
from shared.errors import Invalid

FIXTURES = Path(__file__).parents[1] / "fixtures"
PROMPT, BUSY, BUSY_WITH_NO_BOX = ("prompt", None, ""), ("busy", None, ""), ("busy", None, None)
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
    "gemini": {
        "api_error": PROMPT,
        "at_completion_unsent": ("prompt", None, "look at @README.md"),
        "auth_dialog": QUESTION,
        "busy": BUSY,
        "busy_queued": BUSY,
        "idle": PROMPT,
        "idle_after_turn": PROMPT,
        "idle_stale_hook_notice": PROMPT,
        "interrupted": PROMPT,
        "pasted_long": ("prompt", None, "[Pasted Text: 50 lines]"),
        "pasted_unsent": ("prompt", None, "[via:backline from:ann] sent too fast"),
        "permission": PERMISSION,
        "permission_denied": PROMPT,
        "question": QUESTION,
        "quota": QUESTION,
        "quota_after_escape": QUESTION,
        "rate_limit_after_5min": BUSY,
        "rate_limit_retrying": BUSY,
        "trust_dialog": QUESTION,
        "typed": ("prompt", None, "half a thought"),
    },
    "opencode": {
        "api_error": PROMPT,
        "at_completion_unsent": ("prompt", None, "look at @README.md"),
        "busy": BUSY,
        "busy_queued": BUSY,
        "idle": PROMPT,
        "idle_after_turn": PROMPT,
        "interrupted": PROMPT,
        "pasted_long": ("prompt", None, "[Pasted ~50 lines]"),
        "permission": PERMISSION,
        "permission_denied": PROMPT,
        "question": QUESTION,
        "quota": BUSY,  # It is still retrying.
        "rate_limit": PROMPT,  # Its hook reports the error.
        "rate_limit_retrying": BUSY,
        "typed": ("prompt", None, "half a thought"),
        "typed_after_turn": ("prompt", None, "half a thought"),
    },
    "aider": {
        "api_error": PROMPT,
        "busy": BUSY_WITH_NO_BOX,
        "busy_waiting": BUSY_WITH_NO_BOX,
        "first_run_1": QUESTION,
        "first_run_2": QUESTION,
        "first_run_3": QUESTION,
        "idle": PROMPT,
        "idle_after_turn": PROMPT,
        "interrupted": PROMPT,
        "pasted_unsent": (
            "prompt",
            None,
            '[via:backline from:ann] x café "quoted" $HOME `x`\n  line 2 of x\n  line 3 of x',
        ),
        "permission": PERMISSION,
        "question_add_file": QUESTION,
        "question_url": QUESTION,
        "rate_limit_retrying": BUSY_WITH_NO_BOX,
        "typed": ("prompt", None, "half a thought"),
    },
}
CUT_SHORT = ("interrupted", "quota", "rate-limit", "rate_limit", "overloaded", "api_error", "permission_denied")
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
    "gemini": {
        "SessionStart*": IDLE,
        "BeforeAgent": WORKING,
        "AfterTool": WORKING,
        "AfterAgent*": IDLE,
        "Notification.permission": ("waiting_for_human", "permission"),
        "Notification.question": ("waiting_for_human", "question"),
    },
    "opencode": {
        "chat.message": WORKING,
        "session.status.busy": WORKING,
        "session.status.retry": WORKING,
        "permission.replied*": WORKING,
        "question.rejected": WORKING,
        "session.idle": IDLE,
        "permission.asked": ("waiting_for_human", "permission"),
        "question.asked": ("waiting_for_human", "question"),
        "session.error.api": ("blocked", "provider"),
        "session.error.rate_limit": ("blocked", "provider"),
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


def screen(runtime, name):
    return load(FIXTURES / "screens" / runtime / f"{name}.ansi")


def payload(runtime, name):
    captured = json.loads((FIXTURES / "hooks" / runtime / f"{name}.json").read_text())
    return {"hook_event_name": captured.get("type", name), **captured}  # OpenCode's plugin adds the name.


@captures("screens", "*.ansi")
def test_captured_screen(path):
    reading = runtimes()[path.parent.name].read(load(path))
    expected = SCREENS[path.parent.name][path.stem.removesuffix("-200x50")]
    assert (reading.kind, reading.reason, reading.box and reading.box.text) == expected
    assert not reading.box or reading.box.empty == (expected[2] == "")
    assert reading.turn_ended == (reading.kind == "prompt" and path.stem.removesuffix("-200x50") in CUT_SHORT)


@captures("hooks", "*.json")
def test_captured_hook(path):
    signal = runtimes()[path.parent.name].signal(payload(path.parent.name, path.stem))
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


def test_a_program_that_aider_runs_is_not_its_prompt():
    for rows in (("", "Running node", ">"), ("output", "more output", ">")):
        assert runtimes()["aider"].read(Screen(rows, 2, 2, True, "")).kind == "unrecognised"


def test_geminis_box_is_found_when_the_cursor_has_left_it():
    for name, empty in (("idle", True), ("typed", False)):
        assert runtimes()["gemini"].read(replace(screen("gemini", name), cursor_x=0, cursor_y=22)).box.empty == empty


def test_gemini_is_given_no_at_sign_inside_a_word():
    escape = runtimes()["gemini"].escape
    assert escape(r"@owners \@theirs (@a) b@c.d \@@e @@ -1") == r"@owners \@theirs (\@a) b\@c.d \@\@e \@@ -1"


def test_a_box_quoted_above_a_dialog_is_not_a_prompt():
    rows = (RULE, "❯\xa0", RULE, " Do you want to proceed?", " ❯ 1. Yes", " esc to cancel")
    assert runtimes()["claude"].read(Screen(rows, 1, 4, False, "")).kind == "dialog"


@pytest.mark.parametrize(
    ("runtime", "name", "says", "options", "approve", "for_conversation"),
    [
        ("claude", "permission", "touch one.txt", 4, ["1"], None),
        ("claude", "plan-approval", "1. Do the thing", 3, ["2"], None),  # The first would switch to auto mode.
        ("claude", "question", "Which colour?", 3, None, None),
        ("claude", "trust-dialog", "/home/user/app", 2, None, None),
        ("codex", "permission", "$ touch two.txt", 3, ["1"], None),  # The second would be saved for good.
        ("codex", "permission-mcp", "hook_event_name: from-model", 4, ["1"], ["2"]),
        ("codex", "plan-approval", "Implement this plan?", 3, ["1"], None),
        ("codex", "question", "Which colour?", 3, None, None),
        ("codex", "trust-dialog", "/home/user/app", 2, None, None),
        ("gemini", "permission", "touch viapaste.txt", 3, ["1"], ["2"]),
        ("gemini", "question", "Which colour?", 3, None, None),
        ("gemini", "quota", "Usage limit reached", 2, None, None),
        ("gemini", "trust_dialog", "Do you trust", 3, None, None),
        ("opencode", "permission", "$ touch made.txt", 3, ["Enter"], ["Right", "Enter", "Enter"]),
        ("opencode", "question", "Which colour?", 3, None, None),
        ("aider", "permission", "touch made.txt\nRun shell command?", 3, ["y", "Enter"], None),
        ("aider", "question_add_file", "notes.txt\nAdd file", 3, ["y", "Enter"], None),
    ],
)
def test_a_dialog_and_its_keys(runtime, name, says, options, approve, for_conversation):
    adapter, shown = runtimes()[runtime], screen(runtime, name)
    dialog = adapter.dialog(shown)
    assert says in dialog.text and len(dialog.options) == options and "DO:" not in dialog.text
    for choice, keys in (("approve", approve), ("approve_for_conversation", for_conversation)):
        steps = adapter.keys(shown, choice)
        assert (steps and [step.key for step in steps]) == keys
        assert (choice in dialog.choices) == bool(keys)
    first = adapter.keys(shown, "deny")[0]
    others = [load(path) for path in (FIXTURES / "screens" / runtime).glob("*.ansi") if not path.stem.startswith(name)]
    assert first.when(shown) and not any(map(first.when, others))


@pytest.mark.parametrize(
    ("runtime", "name", "answer", "keys"),
    [
        ("claude", "question", " BLUE ", ["2"]),
        ("claude", "question", "2", ["2"]),
        ("claude", "question", "3", None),  # The field for one's own words, with none.
        ("claude", "question", "green", ["Down", "Down", "green", "Enter"]),
        ("claude", "trust-dialog", "Yes, I trust this folder", ["Down", "Enter"]),
        ("claude", "permission", "why not", None),
        ("codex", "question", "red", ["1"]),
        ("gemini", "quota", "stop", ["2"]),
        ("opencode", "question", "green", ["3", "green", "Enter"]),
        ("aider", "question_url", "no", ["n", "Enter"]),
        ("aider", "question_url", "/exit", None),
    ],
)
def test_an_answer(runtime, name, answer, keys):
    steps = runtimes()[runtime].keys(screen(runtime, name), "answer", answer)
    assert (steps and [step.key or step.text for step in steps]) == keys


def edited(shown, *changes):
    text = "\n".join(shown.styled)
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return replace(shown, styled=tuple(text.split("\n")))


def test_a_fingerprint_follows_the_dialog_and_not_the_selection():
    claude = runtimes()["claude"]
    plain = replace(shown := screen("claude", "permission"), styled=tuple(shown.rows))
    moved = edited(plain, ("❯ 1. Yes", "  1. Yes"), ("  4. No", "❯ 4. No"))
    other = edited(plain, ("touch one.txt", "touch two.txt"))
    assert claude.dialog(plain).fingerprint == claude.dialog(moved).fingerprint != claude.dialog(other).fingerprint


def test_opencode_is_approved_from_wherever_a_person_left_the_selection():
    moved = edited(
        screen("opencode", "permission"), ("\x1b[48;5;215m", ""), ("\x1b[38;5;8mReject", "\x1b[48;5;215mReject")
    )
    assert [step.key for step in runtimes()["opencode"].keys(moved, "approve")] == ["Left", "Left", "Enter"]


def test_a_hooks_text_completes_only_its_own_dialog():
    def text(reported):
        signal = Signal("PermissionRequest", "waiting_for_human", "permission", text=reported)
        return runtimes()["claude"].dialog(screen("claude", "permission"), signal).text

    assert "the rest" in text("touch one.txt\nthe rest")
    assert text("rm -r another-folder") == text("touch one.txt") == text(None)


@pytest.mark.parametrize(
    ("runtime", "name", "entries"),
    [
        ("claude", "Stop", [Entry("reply", "ok")]),
        ("claude", "PreToolUse", [Entry("tool", "touch one.txt", "Bash")]),
        ("claude", "SubagentStop", []),
        ("codex", "Stop.plan", [Entry("reply", "")]),
        ("gemini", "BeforeAgent", [Entry("prompt", "[via:backline from:ann] hello")]),
        ("gemini", "AfterAgent", []),  # Its copy of the reply is garbled.
        ("opencode", "chat.message", [Entry("prompt", "[via:backline from:ann] hello")]),
        ("opencode", "tool.execute.before", [Entry("tool", "touch made.txt", "bash")]),
        (
            "opencode",
            "message.updated.assistant",
            [Usage("msg_2d7546177001rAGLinnOR34rtm", 10, 2, 0, "big", 1798908961.143)],
        ),
    ],
)
def test_a_hooks_entries(runtime, name, entries):
    assert list(runtimes()[runtime].entries(payload(runtime, name))) == entries


def test_aiders_history_keeps_a_replys_headings_and_quotations():
    lines = ["#### two  ", "#### lines  ", "", "#### Heading", "> quoted", "", "> Tokens: 2.4k sent, 13 received.  "]
    prompt, reply, used = runtimes()["aider"].recorded(lines, "here")
    assert (prompt.text, reply.text, used.input, used.output) == ("two\nlines", "#### Heading\n> quoted", 2400, 13)


@pytest.mark.parametrize(
    ("error", "resets"),
    [
        ("You’ve hit your usage limit. Try again at 5:52 PM.", "2027-01-04T17:53"),
        ("You’ve hit your usage limit. Try again at Jan 9th, 2027 12:05 AM.", "2027-01-09T00:06"),
        ("You've hit your limit · resets 3am", "2027-01-05T03:01"),
        ("You've hit your limit · resets Jan 7, 9pm (Asia/Tokyo)", "2027-01-07T21:01+09:00"),
        ("Access resets at Jan 6, 3:00 PM GMT-3:30.", "2027-01-06T15:01-03:30"),
        ("Try again in 2 days 3 hours and 5 minutes.", "2027-01-06T15:05"),
        ("Please retry in 1m30.0s", "2027-01-04T12:01:30"),
        ("You've hit your weekly limit · resets Thu 9am", "2027-01-07T09:01"),
        ("You've hit your weekly limit · resets Mon 12:00am", "2027-01-11T00:01"),
        ("Try again on Monday at 5 PM.", "2027-01-04T17:01"),
        ("resets Sat, Jan 16 at 9am", "2027-01-16T09:01"),
        ("Credit balance is too low", None),
        ("resets 25:00", None),
        ("resets 3pm (No/Where)", None),
    ],
)
def test_when_a_limit_resets(error, resets):
    noon = datetime(2027, 1, 4, 12).timestamp()
    assert limits.resets_at(error, noon) == (resets and datetime.fromisoformat(resets).timestamp())


@pytest.fixture
def setup(tmp_path):
    folders = {name: tmp_path / name for name in ("folder", "dir", "keep", "home")}
    for folder in folders.values():
        folder.mkdir()
    environment = {"HOME": str(folders.pop("home"))}
    fixed = {"program": "cli", "hook_command": "hook", "brief": "Brief.", "tools_url": "http://127.0.0.1/mcp"}
    return Setup(
        **folders, **fixed, socket=tmp_path / "socket", environment=environment, options=Options(), resume=None
    )


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_aider_resumes_without_what_was_cleared(setup):
    aider, history = runtimes()["aider"], setup.keep / "aider-old.md"
    kept = "\n\n#### later  \n\nok\n"
    history.write_text(f"#### früher  \n\nok\n\n#### /clear  \n> All chat history cleared.  {kept}")
    session = Session(setup.dir, setup.keep, setup.socket, setup.keep, "old")
    _, cursor = transcripts.read_on(aider, session, None)
    aider.command(replace(setup, resume="old"))
    assert [entry.text for entry in transcripts.read_on(aider, session, None)[0]] == ["later", "ok"]
    assert transcripts.read_on(aider, session, cursor) == ([], cursor)


def spent(key, **usage):
    return json.dumps({"message": {"id": key, "model": "m", "usage": usage}}) + "\n"


@pytest.mark.parametrize(
    "bad",
    [spent("x", input_tokens="many"), spent("x", output_tokens=-1), spent("x", output_tokens=2**60), '{"usage"\n'],
)
def test_an_unreadable_line_costs_no_other_tokens(setup, bad):
    (file := setup.keep / "main.jsonl").write_text(spent("a", input_tokens=1) + bad + spent("b", input_tokens=2))
    session = Session(setup.dir, setup.keep, setup.socket, setup.keep, "main", file)
    used, cursor = transcripts.read_on(runtimes()["claude"], session, None)
    assert [each.input for each in used] == [1, 2]
    write(setup.keep / "main" / "subagents" / "agent-1.jsonl", spent("c", input_tokens=3))
    used, cursor = transcripts.read_on(runtimes()["claude"], session, cursor)
    assert [each.input for each in used] == [3]
    assert transcripts.read_on(runtimes()["claude"], session, cursor) == ([], cursor)


def test_aider_still_reads_the_users_own_files(setup):
    write(setup.dir / ".aider.conf.yml", "read:\n  - CONVENTIONS.md\n")
    read = [word for word in runtimes()["aider"].command(setup) if word.startswith("--read=")]
    assert read == ["--read=CONVENTIONS.md", f"--read={setup.folder / 'instructions'}"]


def test_geminis_home_follows_the_users_and_leaves_it_alone(setup):
    theirs, ours = Path(setup.environment["HOME"], ".gemini"), setup.keep / "gemini" / ".gemini"
    for name in ("settings.json", "policies/deny.toml", "extensions/mine/GEMINI.md", "gone.md"):
        write(theirs / name, name)
    runtimes()["gemini"].command(setup)
    write(ours / "oauth_creds.json", "the agent's own sign-in")
    (theirs / "gone.md").unlink()
    before = sorted(theirs.rglob("*"))
    runtimes()["gemini"].command(setup)
    for name in ("settings.json", "policies/deny.toml", "extensions/mine/GEMINI.md"):
        assert (ours / name).read_text() == name
    assert (ours / "oauth_creds.json").exists() and not (ours / "gone.md").is_symlink()
    assert sorted(theirs.rglob("*")) == before


def test_deepcode_starts_without_permission_prompts_only_when_told_to(setup):
    deepcode = runtimes()["deepcode"]
    with pytest.raises(Invalid, match="askAll"):
        deepcode.command(setup)
    assert deepcode.command(replace(setup, options=Options(permission_mode="bypass"))) == ["cli"]
    write(Path(setup.environment["HOME"], ".deepcode/settings.json"), '{"permissions": {"defaultMode": "askAll"}}')
    assert deepcode.command(setup) == ["cli"]


@captures("screens", "*.ansi")
def test_no_runtime_takes_anothers_screen_for_its_prompt(path):
    others = [runtime for name, runtime in runtimes().items() if name not in (path.parent.name, "shell")]
    assert [runtime.name for runtime in others if runtime.read(load(path)).kind == "prompt"] == []
