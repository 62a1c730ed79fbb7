"""`gate`: the check runs here, and the hub hears only how it went."""

import json
import re
import shlex
import sys
from pathlib import Path

import click

from backline.commands.common import json_option, printable
from backline.commands.ledger_calls import call
from shared.config import Config
from shared.errors import Invalid, Problem

KEPT_BYTES = 4000


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--plan", "plan_id", metavar="PLAN", help="By default, a plan for this folder's failing checks.")
@json_option
def gate(command: tuple[str, ...], plan_id: str | None, as_json: bool) -> None:
    """Run a check, and exit as it does. However often it fails, that is one task."""
    code, output = _run(command, as_json)
    check = {"command": shlex.join(command), "cwd": str(Path.cwd()), "host": Config().name, "exit_code": code}
    try:
        found = call("POST", "/gate", **check, output=output, plan_id=plan_id)
    except Problem as problem:
        print(f"backline: the check was not recorded. {problem}", file=sys.stderr)
        sys.exit(code)
    if as_json:
        print(json.dumps(found | {"exit_code": code}, indent=2))
    elif task := found["task"]:
        print(f"backline: task {task['id']} is {task['status']}; failures: {found['failures']}.", file=sys.stderr)
    sys.exit(code)


def _run(command: tuple[str, ...], as_json: bool) -> tuple[int, str]:
    """Its exit code as a shell gives it, and the end of what it printed."""
    import os
    import select
    import subprocess

    try:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except OSError as error:
        raise Invalid(
            f"{command[0]!r} cannot be run ({error.strerror}); for a shell's syntax, use `sh -c '…'`."
        ) from None
    tail, copies = b"", {process.stdout: sys.stderr if as_json else sys.stdout, process.stderr: sys.stderr}
    with process:
        while copies:
            for pipe in select.select([*filter(None, copies)], [], [])[0]:
                if data := os.read(pipe.fileno(), 65536):
                    copies[pipe].buffer.write(data)
                    copies[pipe].flush()
                    tail = (tail + data)[-KEPT_BYTES:]
                else:
                    del copies[pipe]
    text = printable(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", tail.decode(errors="replace")))
    return 128 - process.returncode if process.returncode < 0 else process.returncode, text
