"""What the stand-in model does. It says "ok", unless the newest prompt has a directive.

%%say TEXT        say that
%%slow            stream until `release` is called
%%work            the same, then use a tool that needs no permission
%%ask             run a command that needs permission
%%run COMMAND     run a shell command
%%write TEXT      create a file
%%question        ask for a colour
%%plan            propose a plan
%%delegate        hand an errand to a subagent
%%tell NAME TEXT  message another agent, in the way that its CLI is told to
%%limit           answer that the usage limit is reached
%%fail STATUS     answer with that error
"""

import itertools
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

DIRECTIVE = re.compile(r"%%(say|slow|work|ask|run|write|question|plan|delegate|tell|limit|fail) ?(.*)")
IDS = itertools.count(1)
COLOURS = [{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cool"}]
QUESTION = {"question": "Which colour?", "header": "Colour", "options": COLOURS}
PLAN = "# Plan\n1. Do the thing\n2. Check the thing\n"

Call = tuple[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Act:
    text: str = ""
    call: Call | None = None
    slow: bool = False


def act(runtime: str, verb: str | None, argument: str) -> Act:
    if verb in (None, "say", "slow"):
        return Act(argument if verb == "say" else "ok", slow=verb == "slow")
    if verb == "ask":
        argument = f"touch asked-{next(IDS)}"
    done = _DEEDS[runtime](argument).get(verb, f"This CLI has no way to {verb}.")
    return Act(done) if isinstance(done, str) else Act(call=done, slow=verb == "work")


def _message(argument: str) -> dict[str, str]:
    to, _, text = argument.partition(" ")
    return {"to": to, "text": text}


def _tell(argument: str) -> str:
    return f"backline tell {shlex.join(_message(argument).values())}"


def _claude(argument: str) -> dict[str, Call | str]:
    return {
        **dict.fromkeys(("ask", "run"), ("Bash", {"command": argument})),
        "tell": ("Bash", {"command": _tell(argument)}),
        "work": ("Bash", {"command": "pwd"}),
        "write": ("Write", {"file_path": f"written-{next(IDS)}", "content": argument.replace("; ", "\n")}),
        "question": ("AskUserQuestion", {"questions": [{**QUESTION, "multiSelect": False}]}),
        "plan": ("ExitPlanMode", {}),
        "delegate": ("Agent", {"description": "An errand", "prompt": "Run an errand", "run_in_background": False}),
    }


def _codex(argument: str) -> dict[str, Call | str]:
    def script(tool: str, given: Mapping[str, str]) -> Call:
        return "exec", {"script": f"text(await tools.{tool}({json.dumps(given)}))"}

    escalated = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    return {
        "ask": script("exec_command", {"cmd": argument, **escalated}),
        "run": script("exec_command", {"cmd": argument}),
        "tell": script("mcp__backline__tell", _message(argument)),
        "work": script("mcp__backline__agents", {}),
        "question": ("request_user_input", {"questions": [{**QUESTION, "id": "colour"}]}),
        "plan": f"<proposed_plan>\n{PLAN}</proposed_plan>",
    }


def _gemini(argument: str) -> dict[str, Call | str]:
    return {
        **dict.fromkeys(("ask", "run"), ("run_shell_command", {"command": argument})),
        "tell": ("mcp_backline_tell", _message(argument)),
        "work": ("list_directory", {"dir_path": "."}),
        "write": ("write_file", {"file_path": f"written-{next(IDS)}", "content": argument.replace("; ", "\n")}),
        "question": ("ask_user", {"questions": [{**QUESTION, "type": "choice"}]}),
    }


def _opencode(argument: str) -> dict[str, Call | str]:
    return {
        **dict.fromkeys(("ask", "run"), ("bash", {"command": argument, "description": "Run it"})),
        "tell": ("backline_tell", _message(argument)),
        "work": ("backline_agents", {}),
        "write": ("write", {"filePath": f"written-{next(IDS)}", "content": argument.replace("; ", "\n")}),
        "question": ("question", {"questions": [QUESTION]}),
    }


def _aider(argument: str) -> dict[str, Call | str]:
    """It has no tools. A fenced command becomes an offer to run it."""
    commands = {"ask": argument, "run": argument, "tell": _tell(argument)}
    return {verb: f"Run this:\n\n```bash\n{command}\n```\n" for verb, command in commands.items()}


_DEEDS = {"claude": _claude, "codex": _codex, "gemini": _gemini, "opencode": _opencode, "aider": _aider}
