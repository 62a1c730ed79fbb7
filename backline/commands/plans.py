"""The `plan` commands."""

import re
from collections.abc import Iterator

import click

from backline.client import Json, segment
from backline.commands.common import absolute, json_option, listing, report, table
from backline.commands.ledger_calls import call, every, facts_of, one_line, state_of, task_line
from shared.errors import Invalid

plan = click.Group("plan", help="Plans: trees of tasks that agents take.")

_MARKS = {"completed": "x", "abandoned": "-", "active": "~", "orphaned": "!"}
_FILLS = {
    "completed": "#d3f2d9",
    "abandoned": "#e4e4e4",
    "active": "#cfe3ff",
    "orphaned": "#ffd6d1",
    "ready": "#fff3c4",
}


def _status(found: Json) -> str:
    return str(found["status"]) + ", dormant" * bool(found["dormant"])


def _report(as_json: bool, found: Json) -> None:
    report(as_json, found, f"{found['id']}  {found['title']} [{_status(found)}]")


@plan.command()
@click.argument("title", nargs=-1, required=True)
@click.option("--project", help="By default, this folder's name.")
@json_option
def create(title: tuple[str, ...], project: str | None, as_json: bool) -> None:
    """Start a plan. `backline ledger add` gives it tasks."""
    _report(as_json, call("POST", "/plans", title=" ".join(title), cwd=absolute("."), project=project))


@plan.command("list")
@click.option("--status", help="By default, all but archived.")
@click.option("--project")
@json_option
def list_plans(as_json: bool, **fields: str | None) -> None:
    """List the plans."""
    found = every("/plans", **fields)
    rows = [
        (
            p["id"],
            _status(p),
            f"{p['tasks']['completed']}/{sum(p['tasks'].values())}",
            p["project"],
            one_line(p["title"]),
        )
        for p in found
    ]
    report(as_json, listing(found), table([("PLAN", "STATUS", "DONE", "PROJECT", "TITLE"), *rows]))


@plan.command()
@click.argument("plan_id", metavar="PLAN")
@click.argument("status")
@click.option("--review", help="Needed with reviewed.")
@json_option
def status(plan_id: str, as_json: bool, **fields: str | None) -> None:
    """Make a plan complete, then reviewed, then archived."""
    _report(as_json, call("POST", f"/plans/{segment(plan_id)}/status", **fields))


@plan.command()
@click.argument("plan_id", metavar="PLAN")
@click.option("--markdown", is_flag=True, help="Export a Markdown checklist.")
@click.option("--mermaid", is_flag=True, help="Export a Mermaid flowchart.")
@json_option
def show(plan_id: str, markdown: bool, mermaid: bool, as_json: bool) -> None:
    """Draw a plan's tree."""
    if markdown + mermaid + as_json > 1:
        raise Invalid("Give only one of --markdown, --mermaid and --json.")
    found = call("GET", f"/plans/{segment(plan_id)}")
    tasks = sorted(every("/tasks", plan_id=plan_id), key=lambda task: [*map(int, task["address"].split("."))])
    draw = _markdown if markdown else _mermaid if mermaid else _tree
    report(as_json, found | {"items": tasks}, "\n".join(draw(found, tasks)))


def _asides(tasks: list[Json]) -> Iterator[tuple[Json, list[str]]]:
    addresses = {task["id"]: task["address"] for task in tasks}
    for task in tasks:
        needs = ", ".join(sorted(addresses.get(each, each) for each in task["depends_on"]))
        said = {"after": needs, "result": task["result"], "reason": task["abandon_reason"]}
        yield task, [f"{name}: {one_line(text)}" for name, text in said.items() if text]


def _tree(found: Json, tasks: list[Json]) -> Iterator[str]:
    yield f"{one_line(found['title'])} [{_status(found)}]"
    last_child, stems = {task["parent_id"]: task["id"] for task in tasks}, {None: ""}
    for task, asides in _asides(tasks):
        stem, is_last = stems[task["parent_id"]], last_child[task["parent_id"]] == task["id"]
        stems[task["id"]] = stem + ("    " if is_last else "│   ")
        yield "  ".join([f"{stem}{'└──' if is_last else '├──'} {task_line(task)}", *asides])
    if found["review"]:
        yield f"Review: {found['review']}"


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&~#|])", r"\\\1", one_line(text))


def _markdown(found: Json, tasks: list[Json]) -> Iterator[str]:
    yield f"# {_plain(found['title'])}\n\nStatus: {_status(found)}\n"
    for task, asides in _asides(tasks):
        indent, mark = "  " * task["address"].count("."), _MARKS.get(state_of(task), " ")
        yield f"{indent}- [{mark}] {task['address']} {_plain(task['goal'])}"
        asides += [f"notes: {task['notes']}"] if task["notes"] else []
        yield from (f"{indent}  - {_plain(aside)}" for aside in (f"status: {', '.join(facts_of(task))}", *asides))
    if found["review"]:
        yield f"\n## Review\n\n{_plain(found['review'])}"


def _label(text: str) -> str:
    return re.sub(r"[^\w ,.()/-]", lambda char: f"#{ord(char[0])};", one_line(text)[:120])


def _mermaid(found: Json, tasks: list[Json]) -> Iterator[str]:
    """An arrow leads from a task to one that waits for it, and a dotted line to a child."""
    yield f'flowchart TD\n  plan(["{_label(found["title"])}"])'
    for task in tasks:
        node, parent = f"t_{task['id']}", f"t_{task['parent_id']}" if task["parent_id"] else "plan"
        label = f"{task['address']} {_label(task['goal'])}<br>{_label(', '.join(facts_of(task)))}"
        yield f'  {node}["{label}"]' + f":::{state_of(task)}" * (state_of(task) in _FILLS)
        yield f"  {parent} -.- {node}"
        yield from (f"  t_{each} --> {node}" for each in task["depends_on"])
    yield from (f"  classDef {state} fill:{colour},color:#000" for state, colour in _FILLS.items())
