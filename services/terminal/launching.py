"""What a launch is started with. Nothing is written outside the hub's home."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from services.terminal import profiles
from services.terminal.places import Places
from services.terminal.runtimes import runtimes
from services.terminal.runtimes.base import Options, Runtime, Session, Setup
from shared import secrets
from shared.contracts.terminal import CheckOptions, Launch
from shared.errors import Invalid

BRIEF_FILE = "brief"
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


@dataclass(frozen=True)
class Prepared:
    script: Path
    """What the pane runs."""
    config: Path
    conversation: str | None
    resumed: bool


def checked_options(places: Places, request: CheckOptions) -> tuple[Options, profiles.Profile]:
    runtime, wanted = runtimes()[request.runtime], request.options
    profile = profiles.load(places, wanted.profile) if wanted.profile else profiles.Profile()
    options = Options(
        model=wanted.model,
        effort=wanted.effort,
        permission_mode=wanted.permission_mode,
        arguments=tuple(wanted.args),
        config=Path(profile.config_dir) if profile.config_dir and "config" in runtime.takes else None,
        endpoint=profile.endpoint,
    )
    runtime.check(options)
    return options, profile


def prepare(places: Places, launch: Launch, url: str, token: str) -> Prepared:
    runtime = runtimes()[launch.runtime]
    program = find_program(runtime)
    options, profile = checked_options(places, launch)
    folder, keep = places.launch(launch.launch_id), places.kept(launch.agent_id)
    folder.mkdir(0o700)
    keep.mkdir(0o700, exist_ok=True)
    places.spool(launch.launch_id).mkdir()
    secrets.write_private(folder / BRIEF_FILE, launch.brief)
    inherited = {name: value for name, value in secrets.without_secrets().items() if name not in _NOT_INHERITED}
    setup = Setup(
        program=program,
        folder=folder,
        hook_command=shlex.join([shutil.which("perl") or "perl", str(places.hook_script)]),
        brief=launch.brief,
        tools_url=f"{url}/mcp",
        dir=Path(launch.dir),
        keep=keep,
        socket=places.launch_socket(launch.launch_id),
        environment=profile.applied_to(inherited),
        options=options,
        subagents=launch.subagents,
    )
    config = runtime.config_folder(setup)
    if launch.conversation and runtime.can_resume(Session(setup.dir, keep, setup.socket, config, launch.conversation)):
        setup = replace(setup, resume=launch.conversation)
    script = _write_scripts(places, launch, runtime, setup, url, token)
    return Prepared(script, config, runtime.first_conversation(setup), resumed=bool(setup.resume))


def _write_scripts(places: Places, launch: Launch, runtime: Runtime, setup: Setup, url: str, token: str) -> Path:
    """Secrets pass in a file that deletes itself, never in arguments."""
    command = runtime.command(setup)
    environment = {
        **setup.environment,
        **runtime.environment(setup),
        "PATH": os.pathsep.join([str(places.bin), setup.environment.get("PATH", os.defpath)]),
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
        f"exec {shlex.join(command)}",
    ]
    first, second = setup.folder / "start.sh", setup.folder / "run.sh"
    secrets.write_private(second, "\n".join(lines))
    tmux = shlex.quote(shutil.which("tmux") or "tmux")
    secrets.write_private(first, _START.format(tmux=tmux, launch_id=launch.launch_id, second=shlex.quote(str(second))))
    return first


def _is_shell_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()
