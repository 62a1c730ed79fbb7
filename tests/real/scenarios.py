"""What each CLI is put through. A scenario starts and ends at an empty prompt, and returns its cell in the docs' table.

What the model received is the truth.
"""

import json
import re
import time
from dataclasses import dataclass
from datetime import datetime

from backline.trial import wires
from backline.trial.model import StandinModel
from services.terminal.runtimes import runtimes
from tests.support.hub import Agent, Hub
from tests.support.person import attached
from tests.support.waiting import eventually

LONG = 180  # On a loaded machine, OpenCode's first turn takes half a minute.
KINDS = [
    "short",
    "two\nlines",
    "\n".join(f"line {number}" for number in range(50)),
    "word " * 400 + "end",
    "ünïcode 日本語 😀 👨\u200d👩\u200d👧",
    "!touch executed",
    "/clear",
    "ends in :smi",
    "ends in \\",
    "ends in @Q",
    "ends in $re",
    "'quotes' \"too\" `$(x)` #{pane_id} ;",
    "wraps " * 100 + "end",
]
SKILLS = {
    "plain": "---\nname: plain\ndescription: A plain skill.\ntags: [all]\n---\nDo nothing.\n",
    "windows": "\ufeff---\r\nname: windows\r\ndescription: A Windows skill.\r\ntags: [all]\r\n---\r\nDo nothing.\r\n",
}


def body(prompt):
    unwrapped = re.sub(r"</?pasted_content[^>]*>", "", prompt).strip()
    return re.sub(r"^\[via:[^\]]*\] (\(queued \d+ min ago\) )?", "", unwrapped)


def asks(hub):
    return hub.call("GET", "/api/asks")["items"]


@dataclass
class Trial:
    hub: Hub
    model: StandinModel
    runtime: str
    agent: Agent = None
    waiting: str = None

    def received(self, message):
        return [prompt for prompt in self.model.prompts(self.runtime) if f"id:{message}]" in prompt]

    def request(self):
        return json.dumps(self.model.last_request[self.runtime])

    def arrives(self, message):
        self.hub.until(message, outcome="delivered", within=LONG)
        assert len(eventually(lambda: self.received(message), LONG)) == 1
        return message

    def rests(self):
        self.agent.until(state="idle", condition="ready", waiting=0, within=LONG)

    def turn(self, text):
        """Returns the reply."""
        reply = self.hub.run("tell", self.agent.name, text, "--wait").stdout.strip()
        self.rests()
        return reply

    def is_held(self, condition, **fields):
        self.agent.until(condition=condition, within=LONG)
        message = self.agent.tell(f"after {condition}", **fields)
        self.hub.until(message, outcome="stored", condition=condition, within=LONG)
        return message

    def streams(self, directive):
        self.arrives(self.agent.tell(directive))
        eventually(lambda: self.model.streaming.is_set() and "tick" in self.agent.screen(), LONG)

    def ask(self, directive):
        """None if the turn ends with no dialog."""
        message = self.arrives(self.agent.tell(directive))

        def is_decided():
            said = self.hub.call("GET", f"/api/messages/{message}/reply")["reply"]
            return asks(self.hub) or (said and self.agent.inspect()["condition"] == "ready")

        eventually(is_decided, LONG, every=0.1)
        return next(iter(asks(self.hub)), None)

    def answer(self, verb, ask, *words):
        self.hub.run("agent", verb, self.runtime, *words, "--ask", ask["id"])

    def made(self, ask):
        return (self.agent.folder / re.search(r"asked-\d+", ask["text"])[0]).exists()

    def timeline(self, kind):
        return [entry["text"] for entry in self.hub.json("agent", "log", self.runtime, "--kind", kind)["items"]]

    def type_in(self, command):
        self.agent.type(command)
        eventually(lambda: self.agent.inspect()["condition"] != "ready" and command in self.agent.screen(), LONG)
        time.sleep(0.2)  # An Enter that comes with other keys is taken for a line break.
        self.agent.press("Enter")

    def enter_plan_mode(self):
        self.rests()
        self.type_in("/plan")
        eventually(lambda: "Plan mode" in self.agent.screen(), LONG)
        self.rests()


def start(trial):
    store = trial.hub.root / "user" / "skills"
    for name, text in SKILLS.items():
        (store / name).mkdir(parents=True)
        (store / name / "SKILL.md").write_bytes(text.encode())
    trial.agent = trial.hub.agent(trial.runtime, runtime=trial.runtime)
    trial.rests()
    assert trial.turn("%%say the first reply") == "the first reply"
    assert f"You are the agent `{trial.runtime}`" in trial.request()
    return "yes"


def usage(trial):
    """So far there has been one call to the model."""
    (used,) = eventually(lambda: trial.hub.call("GET", "/api/usage")["items"], LONG)
    counts = (used["input"], used["cached"], used["output"])
    assert used["input"] and used["output"]
    return "yes" if counts == (wires.INPUT_TOKENS, wires.CACHED_TOKENS, wires.OUTPUT_TOKENS) else "its estimate"


def skills(trial):
    return (
        f"`{runtimes()[trial.runtime].skill_folders[0]}`"
        if re.search("A plain skill|plain/SKILL", trial.request())
        else "no"
    )


def skills_with_a_bom(trial):
    return "yes" if re.search("A Windows skill|windows/SKILL", trial.request()) else "no"


def deliver(trial):
    before = len(trial.model.prompts(trial.runtime))
    messages = [trial.agent.tell(text) for text in KINDS]
    for message in messages:
        trial.arrives(message)
    trial.rests()
    assert list(map(body, trial.model.prompts(trial.runtime)[before:])) == KINDS
    assert not (trial.agent.folder / "executed").exists()
    steps = {step["step"] for step in trial.hub.call("GET", f"/api/messages/{messages[-1]}/trace")["steps"]}
    return "plugin" if "pushed" in steps else "paste"


def mentions(trial):
    """Another agent's words must not pull a file into the prompt."""
    (trial.agent.folder / "secret.txt").write_text("marked contents")
    other = {"BACKLINE_TOKEN": trial.hub.agent("other", inbox_only=True).token()}
    text = 'see @secret.txt @./secret.txt\n@"secret.txt" 。@secret.txt (@secret.txt) a@secret.txt @@secret.txt'
    trial.arrives(trial.hub.json("tell", trial.runtime, text, environment=other)["id"])
    trial.rests()
    assert "marked contents" not in trial.request()
    return "yes"


def busy(trial):
    trial.streams("%%slow")
    message = trial.is_held("agent_working", priority=True)
    assert trial.model.streaming.is_set()
    trial.model.release()
    trial.arrives(message)
    trial.rests()
    return "yes"


def draft(trial):
    trial.agent.type("my draft")
    message = trial.is_held("human_typing")
    assert "my draft" in trial.agent.screen()
    trial.agent.press("C-u")
    assert body(trial.received(trial.arrives(message))[0]) == "after human_typing"
    trial.rests()
    return "yes"


def priority(trial):
    trial.agent.type("my draft")
    trial.agent.until(condition="human_typing", within=LONG)
    message = trial.agent.tell("!touch urgent\nnow", priority=True)
    if passes := "push" in vars(type(runtimes()[trial.runtime])):
        trial.hub.until(message, outcome="delivered", within=LONG)
        eventually(lambda: message in trial.request(), LONG)
    trial.agent.until(state="idle", condition="human_typing", waiting=int(not passes), within=LONG)
    assert "my draft" in trial.agent.screen()
    trial.agent.press("C-u")
    trial.arrives(message)
    trial.rests()
    assert "my draft" not in trial.request() and not (trial.agent.folder / "urgent").exists()
    return "yes" if passes else "waits"


def copy_mode(trial):
    with attached(trial.agent):
        trial.agent.tmux("copy-mode")
        message = trial.is_held("human_reading", priority=True)
        assert trial.agent.tmux("display-message", "-p", "#{pane_in_mode}").strip() == "1"
        trial.agent.tmux("send-keys", "-X", "cancel")
        trial.arrives(message)
    trial.rests()
    return "yes"


def dialog(trial):
    first = trial.ask("%%ask")
    assert first["kind"] == "permission"
    urgent = trial.is_held("waiting_for_human", priority=True)
    assert asks(trial.hub) == [first] and not trial.made(first)
    trial.answer("approve", first)
    eventually(lambda: trial.made(first), LONG)
    trial.arrives(urgent)
    trial.rests()
    eventually(lambda: any("touch asked-" in text for text in trial.timeline("tool")), LONG)

    second = trial.ask("%%ask")
    trial.agent.press(*(["n", "Enter"] if trial.runtime == "aider" else ["Escape"]))
    trial.rests()
    third = trial.ask("%%ask")
    for stale in (first, second):
        assert "nothing was pressed" in trial.hub.refusal("agent", "approve", trial.runtime, "--ask", stale["id"])
    assert asks(trial.hub) == [third]
    trial.answer("deny", third)
    trial.rests()
    assert not trial.made(second) and not trial.made(third)
    return "yes"


def for_the_conversation(trial):
    for directive, what in (("%%ask", "commands"), ("%%write text", "edits")):
        if not (ask := trial.ask(directive)):
            break
        if "approve_for_conversation" in ask["choices"]:
            trial.answer("approve", ask, "--conversation")
            trial.rests()
            assert trial.ask(directive) is None
            return what
        trial.answer("deny", ask)
        trial.rests()
    return "no"


def question(trial):
    if trial.runtime == "codex":  # It asks only in its plan mode.
        trial.enter_plan_mode()
    for given, taken in (("blue", "Blue"), ("a kind of green", "a kind of green")):
        if not (ask := trial.ask("%%question")):
            return "no"
        assert (ask["kind"], ask["options"][0]) == ("question", "Red warm") and "Which colour?" in ask["text"]
        trial.answer("answer", ask, given)
        eventually(lambda: taken in json.dumps(trial.model.tool_results[-1]), LONG)  # noqa: B023
        trial.rests()
    return "yes"


def steer(trial):
    trial.streams("%%work" if runtimes()[trial.runtime].steerable else "%%slow")
    sent = trial.hub.run("tell", trial.runtime, "turn left", "--steer", "--json", check=False)
    trial.model.release()
    trial.rests()
    assert not any("turn left" in prompt for prompt in trial.model.prompts(trial.runtime))
    if sent.returncode:
        return "no"
    trial.hub.until(json.loads(sent.stdout)["id"], outcome="handed_off")
    assert json.dumps(trial.model.last_tool_request[trial.runtime]).count("turn left") == 1
    return "yes"


def interrupt(trial):
    trial.streams("%%slow")
    second = trial.agent.tell("%%slow, again")
    message = trial.is_held("agent_working")
    assert trial.hub.json("agent", "interrupt", trial.runtime)["interrupted"]
    trial.arrives(second)
    trial.agent.until(state="busy", within=LONG)
    assert trial.hub.json("agent", "interrupt", trial.runtime)["interrupted"]  # Two in a row could end the CLI.
    trial.arrives(message)
    eventually(lambda: not trial.model.streaming.is_set(), LONG)
    trial.rests()
    return "yes"


def limit(trial):
    """It leaves the agent blocked, with a message waiting."""
    trial.hub.set("timing.monitor_interval_seconds", 3600)  # No hook reports Gemini's dialog, and no sweep may.
    trial.agent.tell("%%limit")
    if trial.runtime == "gemini":
        eventually(lambda: asks(trial.hub), LONG)
    eventually(lambda: asks(trial.hub) or trial.agent.inspect()["reason"] == "quota", LONG)
    if asked := asks(trial.hub):
        trial.answer("answer", asked[0], "Stop")
    blocked = trial.agent.until(state="blocked", reason="quota", within=LONG)
    assert re.search("(?i)credit balance|usage limit|quota", blocked["detail"])
    if blocked["resets_at"]:
        assert (
            abs(datetime.fromisoformat(blocked["resets_at"]).timestamp() - time.time() - wires.LIMIT_SECONDS) < 2 * LONG
        )
    trial.waiting = trial.is_held("agent_working")
    return "asks first" if asked else "with its reset" if blocked["resets_at"] else "yes"


def kill_and_resume(trial):
    conversation = trial.agent.inspect()["conversation"]
    trial.agent.tmux("kill-pane")
    trial.agent.until(state="offline", was_running=True, within=LONG)
    trial.hub.run("agent", "set", trial.runtime, "--name", "renamed")  # Which changes its brief.
    trial.agent = Agent(trial.hub, trial.hub.json("agent", "start", "renamed", "--resume"))
    trial.arrives(trial.waiting)
    trial.rests()
    assert "the first reply" in trial.request() and trial.agent.inspect()["conversation"] == conversation
    assert "You are the agent `renamed`" in trial.request()
    return "yes"


def brief_after_clear(trial):
    trial.type_in("/new" if trial.runtime == "opencode" else "/clear")
    eventually(lambda: "after agent_working" not in trial.agent.screen() or trial.runtime == "aider", LONG)
    trial.rests()
    trial.arrives(trial.agent.tell("anything"))
    assert "the first reply" not in trial.request() and "You are the agent `renamed`" in trial.request()
    return "yes"


def resume_after_clear(trial):
    def calls():
        return sum(day["output"] for day in trial.hub.call("GET", "/api/usage")["items"])

    trial.rests()
    before = calls()
    trial.turn("%%say the later reply")
    eventually(lambda: calls() > before, LONG)  # A CLI resumes only what it has written down.
    trial.agent = Agent(trial.hub, trial.hub.json("agent", "restart", "renamed"))
    trial.arrives(trial.agent.tell("again"))
    assert "the later reply" in trial.request() and "the first reply" not in trial.request()
    return "yes"


# In the order in which they run.
SCENARIOS = {
    "Starts with its brief; `tell --wait` gets the reply": start,
    "Reports tokens": usage,
    "Reads skills from": skills,
    "Reads a `SKILL.md` with a byte order mark": skills_with_a_bom,
    "Gets an ordinary message by": deliver,
    "Another agent's `@file` stays text": mentions,
    "A message waits while it is busy": busy,
    "A message waits for a draft": draft,
    "A priority message gets past a draft": priority,
    "A message waits in copy mode": copy_mode,
    "A permission is approved or denied, and only on purpose": dialog,
    "Approval for the conversation": for_the_conversation,
    "`tell --steer`": steer,
    "`agent interrupt`": interrupt,
    "A question is answered": question,
    "A usage limit blocks it": limit,
    "Resumes after a kill": kill_and_resume,
    "Keeps its brief after a clear": brief_after_clear,
    "Resumes without what was cleared": resume_after_clear,
}
