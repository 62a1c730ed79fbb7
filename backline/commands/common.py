import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import click

from backline import client
from backline.client import Json, segment
from shared.errors import Invalid, Problem

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
# A message may well start with a dash, or mention `-h`.
TAKES_ANY_TEXT = {"ignore_unknown_options": True, "help_option_names": ["--help"]}

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?) *"


def parse_duration(text: str) -> float:
    spelled = text.strip().lower()
    if not re.fullmatch(f"(?:{_SPAN})+", spelled):
        raise Invalid(f"{text!r} is not a length of time; give its unit, as in 90s, 10m, 1h30m or 2d.")
    return sum(float(amount) * _UNITS[unit[0]] for amount, unit in re.findall(_SPAN, spelled))


def agent_path(name: str) -> str:
    return f"/api/agents/{segment(name)}"


def absolute(folder: str | None) -> str | None:
    if folder is None or folder.startswith("~"):  # That is the home on the agent's own host.
        return folder
    try:
        return str(Path(folder).absolute())
    except OSError:
        raise Invalid(f"The folder {folder} cannot be found; change to one that exists.") from None


def local_time(moment: str) -> str:
    from datetime import datetime

    return datetime.fromisoformat(moment).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def _agent_names(context: click.Context, parameter: click.Parameter, incomplete: str) -> list[str]:
    try:
        return [agent["name"] for agent in client.every_item("/api/agents") if agent["name"].startswith(incomplete)]
    except Problem:
        return []


agent_argument = click.argument("name", shell_complete=_agent_names)


def printable(text: str) -> str:
    """Folder names, replies and commands to approve are other people's text, and stay text."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "?", text.replace("\r\n", "\n"))


def report(as_json: bool, data: object, text: str) -> None:
    print(json.dumps(data, indent=2) if as_json else printable(text))


def listing(items: list[Json]) -> Json:
    return {"items": items, "next": None}


def table(rows: Sequence[Sequence[object]]) -> str:
    """Columns padded to fit. The last one is left whole, so that nothing is cut off."""
    cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def wrapped(text: str, first: str) -> str:
    from textwrap import fill

    width, indent = min(shutil.get_terminal_size().columns, 110), " " * len(first)
    whole = re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", "\0"), text)  # So that it can be copied.
    filled = fill(
        whole, width, initial_indent=first, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return filled.replace("\0", " ")
