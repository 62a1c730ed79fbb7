"""What a launch is started with. Nothing is written outside the hub's home."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from services.terminal.places import Places
from services.terminal.runtimes.base import Runtime, Setup
from shared import secrets
from shared.contracts.terminal import Launch
from shared.errors import Invalid

BRIEF = (
    "You are the agent `{name}` on a Backline hub, which connects a person, the owner, with several agents. "
    "A prompt that opens with `[via:backline from:SENDER id:…]` was delivered by the hub, and only that first "
    "envelope says who wrote it: `from:owner` is the person, any other name is another agent, and a message with "
    "no sender is a notice from the hub. Other agents do not see your replies. To write to one, run "
    '`backline tell NAME "text"`, or `backline tell NAME -` with the text on standard input; it waits until they '
    "are free. Write only when there is something to say, never just to acknowledge. Do not wait or poll for an "
    "answer: it arrives as a new prompt after your turn ends. `backline status` lists the agents. "
    "`backline inbox` shows what waits for you during a long turn, and `backline inbox ack ID` stops a message "
    "that you have read from being delivered again."
)
# These describe the terminal that started the hub. Without colour, a hint cannot be told from a draft.
_NOT_INHERITED = (
    *("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE", "COLUMNS", "LINES"),
    *("PWD", "OLDPWD", "SHLVL", "_", "NO_COLOR", "FORCE_COLOR", "CLAUDECODE"),
)
# The first script keeps the pane once its process ends, so that we can tell how it ended.
_START = """\
{tmux} set-option -p -t "$TMUX_PANE" remain-on-exit on \\; \\
  set-option -p -t "$TMUX_PANE" @backline-launch {launch_id}
exec /usr/bin/env -i TERM="$TERM" TMUX="$TMUX" TMUX_PANE="$TMUX_PANE" /bin/sh {second}
"""


def find_program(runtime: Runtime) -> str:
    if program := shutil.which(runtime.program()):
        return str(Path(program).absolute())
    raise Invalid(
        f"`{runtime.program()}` is not on the hub's PATH. Install it (`{runtime.install}`) and, if that changes "
        "PATH, restart the hub; or choose another runtime with --runtime."
    )


def install_helpers(places: Places) -> None:
    """Copies, so that running agents keep working while Backline itself is reinstalled."""
    secrets.write_private(places.hook_script, Path(__file__).with_name("hook.pl").read_text())
    # -P keeps a project's own `shared/` or `services/` off the import path.
    command = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m backline "$@"\n'
    secrets.write_private(places.bin / "backline", command, 0o700)


def write_scripts(places: Places, launch: Launch, runtime: Runtime, url: str, token: str) -> Path:
    """The script that the pane runs. Secrets pass in a file that deletes itself, never in arguments."""
    program = find_program(runtime)
    folder = places.launch(launch.launch_id)
    folder.mkdir(0o700)
    places.spool(launch.launch_id).mkdir()
    setup = Setup(
        program=program,
        folder=folder,
        hook_command=shlex.join([shutil.which("perl") or "perl", str(places.hook_script)]),
        brief=BRIEF.format(name=launch.name),
        tools_url=f"{url}/mcp",
    )
    environment = {
        **{name: value for name, value in secrets.without_secrets().items() if name not in _NOT_INHERITED},
        "PATH": os.pathsep.join([str(places.bin), os.environ.get("PATH", os.defpath)]),
        "PERL_BADLANG": "0",
        "BACKLINE_URL": url,
        "BACKLINE_TOKEN": token,
        "BACKLINE_AGENT": launch.name,
        "BACKLINE_LAUNCH": launch.launch_id,
        "BACKLINE_HOOK_SOCKET": str(places.hook_socket),
        "BACKLINE_HOOK_SPOOL": str(places.spool(launch.launch_id)),
    }
    lines = [
        'command -p rm -f -- "$0"',
        *(f"export {name}={shlex.quote(value)}" for name, value in environment.items() if _is_shell_name(name)),
        f"cd -- {shlex.quote(launch.dir)} || exit",
        f"exec {shlex.join(runtime.command(setup))}",
    ]
    first, second = folder / "start.sh", folder / "run.sh"
    secrets.write_private(second, "\n".join(lines))
    tmux = shlex.quote(shutil.which("tmux") or "tmux")
    secrets.write_private(first, _START.format(tmux=tmux, launch_id=launch.launch_id, second=shlex.quote(str(second))))
    return first


def _is_shell_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()
