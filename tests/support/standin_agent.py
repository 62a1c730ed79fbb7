"""A small agent that draws Claude Code's screen, runs its hooks, and misbehaves on request.

It is installed as `claude`. It reads `standin.json` in its folder at start and on SIGUSR1, and appends
what happens to `standin.log`. It replies "ok", unless the prompt has a directive:
  %%hold          keep the turn running until `release` changes, or Esc is pressed
  %%say TEXT      reply with that
  %%fail TEXT     end the turn with that error
  %%mute HOW      end the turn with no reply: `hook` reports that end, and `dropped` does not
  %%run COMMAND   run a shell command first
  %%edit PATH     change that file with the Edit tool first
  %%ask A;B       ask permission for each of these commands in turn
"""

import codecs
import json
import os
import select
import signal
import subprocess
import sys
import time
import tty

DEFAULTS = {
    "turn_seconds": 0,
    "release": 0,  # Any change ends a held turn.
    "tool_calls": 0,  # Any change is a tool call.
    "restores_prompt": False,  # Esc puts the prompt back in the box.
    "each_turn": "",  # A shell command that it runs in every turn.
    "hooks": True,  # False, or a list of the only hooks to run.
    "transcript": False,
    "deaf_after_paste": 0,  # Enter is ignored for this long after a paste.
    "drop_enter": False,
    "fast_input": 0,  # Enter this soon after other input is a line break.
    "frozen_after_submit": 0,  # Nothing is drawn or reported for this long.
    "dialog": False,
    "dialog_on_paste": False,
    "key_on_paste": "",  # As if a person's key had landed just after the paste.
    "suggestion": None,  # "faint", "cursor" or "plain"
    "spinner": None,  # "old" or "live"
    "foreign_screen": False,
    "log_input": True,
    "version": "2.1.358",
}
SUGGESTIONS = {"faint": "\x1b[2mopen a PR", "cursor": "\x1b[7mo\x1b[0;2mpen a PR", "plain": "open a PR"}
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"


class Agent:
    def __init__(self):
        self.log_file = os.open("standin.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.options, self.hooks = dict(DEFAULTS), {}
        self.parts, self.history, self.pending = [], [], ""
        self.turn_ends = self.frozen_until = self.pasted_at = self.input_at = 0
        self.prompt, self.unreported = "", False
        self.asking = []
        resumed = [word.partition("=")[2] for word in sys.argv if word.startswith("--resume=")]
        self.session = resumed[0] if resumed else os.urandom(8).hex()
        if "--settings" in sys.argv:
            given = sys.argv[sys.argv.index("--settings") + 1]
            self.hooks = (json.loads(given) if given.startswith("{") else read_json(given)).get("hooks", {})
        self.reload()

    def log(self, event, **facts):
        os.write(self.log_file, json.dumps({"event": event, "at": time.time(), **facts}).encode() + b"\n")

    def reload(self):
        before, calls = self.options["release"], self.options["tool_calls"]
        self.options.update(read_json("standin.json") if os.access("standin.json", os.R_OK) else {})
        if self.options["release"] != before and self.turn_ends:
            self.turn_ends = time.monotonic()
        if self.options["tool_calls"] != calls and self.turn_ends:
            self.use_tool("ls")

    def use_tool(self, command):
        for event in ("PreToolUse", "PostToolUse"):
            self.hook(event, tool_name="Bash", tool_input={"command": command})

    def edit(self, path):
        with open(path, "a") as file:
            file.write("edited\n")
        for event in ("PreToolUse", "PostToolUse"):
            self.hook(event, tool_name="Edit", tool_input={"file_path": os.path.abspath(path)})

    def directive(self, name):
        return self.prompt.partition(f"%%{name} ")[2].partition("%%")[0].strip()

    def ask(self):
        if self.asking:
            self.hook("PermissionRequest", tool_name="Bash", tool_input={"command": self.asking[0]})

    def answer(self, key):
        self.log("answered", command=self.asking.pop(0), key=key)
        if key == "\x1b":
            self.interrupt()
        self.ask()

    def interrupt(self):
        self.log("interrupted")
        self.turn_ends, self.asking = 0, []
        self.history.append("∷ Interrupted · What should Claude do instead?")
        self.parts += [(self.prompt, self.prompt)] * self.options["restores_prompt"]

    def hook(self, event, **fields):
        wanted = self.options["hooks"]
        if wanted is not True and event not in (wanted or ()):
            return
        payload = {"session_id": self.session, "cwd": os.getcwd(), "hook_event_name": event, **fields}
        payload |= {"transcript_path": self.transcript()} if self.options["transcript"] else {}
        for group in self.hooks.get(event, []):
            for hook in group["hooks"]:
                began = time.perf_counter()
                run = subprocess.run(
                    hook["command"], shell=True, input=json.dumps(payload).encode(), capture_output=True
                )
                self.log("hook", name=event, seconds=time.perf_counter() - began, printed=run.stdout.decode())

    def draw(self):
        if self.frozen_until:
            return
        width, height = os.get_terminal_size()
        rule, options = "─" * width, self.options
        above = [f" Claude Code v{options['version']}", *self.history[-10:]]
        if options["foreign_screen"]:
            rows, cursor = ["A new look", "type here >"], (1, 12)
        elif options["dialog"]:
            rows = [*above, rule, " Do you want to proceed?", " ❯ 1. Yes", "   2. No", " esc to cancel"]
            cursor = (len(rows) - 3, 1)
        elif self.asking:
            choices = [" ❯ 1. Yes", "   2. Yes, and allow it during this session", "   3. No", " esc to cancel"]
            rows = [*above, rule, " Bash command", f" {self.asking[0][:150]}", " Do you want to proceed?", *choices]
            cursor = (len(rows) - 4, 1)
        else:
            typed = "".join(shown for shown, _ in self.parts)
            box = [
                line[at : at + width - 4] for line in typed.split("\n") for at in range(0, len(line) or 1, width - 4)
            ]
            column = 2 + len(box[-1])
            box = box if typed else [SUGGESTIONS.get(options["suggestion"], "") + "\x1b[0m"]
            spinner = "✽ Working… (1s · ↓ 1 tokens)"
            above += {"old": [spinner, *[""] * 30], "live": [spinner], None: []}[options["spinner"]]
            footer = "  esc to interrupt" if self.turn_ends else "  ? for shortcuts"
            rows = [*above, rule, f"❯\xa0{box[0]}", *(f"  {row}" for row in box[1:]), rule, footer][-height:]
            cursor = (len(rows) - 3, column)
        body = "\r\n".join(f"\x1b[2K{row}" for row in rows)
        sys.stdout.buffer.write(f"\x1b[H{body}\x1b[J\x1b[{cursor[0] + 1};{cursor[1] + 1}H".encode())
        sys.stdout.buffer.flush()

    def feed(self, text):
        if self.options["log_input"]:
            self.log("input", text=text)
        self.pending += text
        while self.pending:
            if self.pending.startswith(PASTE_START):
                pasted, end, rest = self.pending[len(PASTE_START) :].partition(PASTE_END)
                if not end:
                    return
                self.pending = rest
                self.paste(pasted.replace("\r", "\n"))
            elif PASTE_START.startswith(self.pending) and self.pending != "\x1b":
                return
            else:
                key, self.pending = self.pending[0], self.pending[1:]
                self.key(key)

    def paste(self, text):
        self.log("paste", characters=len(text))
        self.pasted_at = self.input_at = time.monotonic()
        folded = text.count("\n") >= 3 or len(text) > 800
        self.parts.append((f"[Pasted text #1 +{text.count(chr(10))} lines]" if folded else text, text))
        self.parts += [(key, key) for key in self.options["key_on_paste"]]
        self.options["dialog"] |= self.options["dialog_on_paste"]

    def key(self, key):
        now, options = time.monotonic(), self.options
        if options["dialog"]:
            self.log("dialog_answered", key=key)
        elif self.asking:
            self.answer(key)
        elif key == "\x1b" and self.turn_ends:
            self.interrupt()
        elif key == "\r":
            if options["drop_enter"] or now - self.pasted_at < options["deaf_after_paste"]:
                return
            if now - self.input_at < options["fast_input"]:
                self.parts.append(("\n", "\n"))
            elif text := "".join(text for _, text in self.parts) or ("open a PR" if options["suggestion"] else ""):
                self.submit(text)
        else:
            self.input_at = now
            if key == "\x7f":
                self.parts = self.parts[:-1]
            elif key == "\x15":
                self.parts = []
            else:
                self.parts.append((key, key))

    def submit(self, text):
        if text == "/exit":
            sys.exit()
        self.log("submit", text=text, during_turn=bool(self.turn_ends))
        now, frozen = time.monotonic(), self.options["frozen_after_submit"]
        self.parts, self.prompt, self.unreported = [], text, True
        self.history.append(f"❯ {' '.join(text[:60].split())}")
        self.frozen_until = frozen and now + frozen
        self.turn_ends = float("inf") if "%%hold" in text else now + frozen + self.options["turn_seconds"]

    def advance(self):
        now = time.monotonic()
        if now < self.frozen_until:
            return
        self.frozen_until = 0
        if self.unreported:
            self.unreported = False
            self.draw()
            self.hook("UserPromptSubmit", prompt=self.prompt)
            self.record("user", content=self.prompt)
            if path := self.directive("edit"):
                self.edit(path)
            if command := self.directive("run") or self.options["each_turn"]:
                run = subprocess.run(command, shell=True, capture_output=True, text=True)
                self.log("ran", status=run.returncode, output=run.stdout + run.stderr)
                self.use_tool(command)
            if commands := self.directive("ask"):
                self.asking = commands.split(";")
                self.ask()
        if self.turn_ends and now >= self.turn_ends and not self.asking:
            self.log("turn_end")
            usage = {"input_tokens": 10, "cache_read_input_tokens": 100, "output_tokens": 3}
            for _ in range(2):  # Claude Code writes a line for each block of a reply, and each has the whole usage.
                self.record("assistant", id=f"{self.session}{self.turn_ends}{now}", model="standin", usage=usage)
            if error := self.directive("fail"):
                self.hook("StopFailure", error="rate_limit", last_assistant_message=error)
            elif how := self.directive("mute"):
                if how == "hook":
                    self.hook("Stop")
            else:
                self.hook("Stop", last_assistant_message=self.directive("say") or "ok")
            self.turn_ends = 0
            self.history.append("● ok")

    def transcript(self):
        project = "".join(char if char.isalnum() else "-" for char in os.getcwd())
        config = os.environ.get("CLAUDE_CONFIG_DIR") or f"{os.environ['HOME']}/.claude"
        return f"{config}/projects/{project}/{self.session}.jsonl"

    def record(self, role, **message):
        if self.options["transcript"]:
            os.makedirs(os.path.dirname(self.transcript()), exist_ok=True)
            with open(self.transcript(), "a") as file:
                print(json.dumps({"type": role, "message": {"role": role, **message}}), file=file)

    def run(self):
        signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        for number in (signal.SIGUSR1, signal.SIGWINCH):
            signal.signal(number, lambda *_: None)
        tty.setraw(0)
        sys.stdout.write("\x1b[?2004h\x1b[?25l\x1b[2J")
        sys.stdout.flush()
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.log("start", pid=os.getpid(), session=self.session, argv=sys.argv, environment=dict(os.environ))
        self.draw()
        self.hook("SessionStart", source="startup")
        while True:
            due = self.frozen_until or (0 if self.asking else self.turn_ends)
            ready = select.select([0, signals], [], [], min(max(due - time.monotonic(), 0), 3600) if due else None)[0]
            if signals in ready:
                os.read(signals, 100)
                self.reload()
                self.draw()
                self.log("reloaded")
            if 0 in ready:
                if not (data := os.read(0, 1 << 16)):
                    return
                self.feed(decoder.decode(data))
            self.advance()
            self.draw()


def read_json(path):
    with open(path) as file:
        return json.load(file)


if __name__ == "__main__":
    if "--version" in sys.argv:
        print(f"{DEFAULTS['version']} (Claude Code)")
    else:
        Agent().run()
