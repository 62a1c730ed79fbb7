"""`ledger` and `board`."""

from pathlib import Path

import click

from backline.client import Json, segment
from backline.commands import gate, plans, task_board
from backline.commands.common import absolute, json_option, listing, local_time, report, table
from backline.commands.ledger_calls import call, every, task_line, task_table
from shared.errors import Invalid

SKILL = Path(__file__).parents[2] / "services/terminal/plugin/skills/backline-ledger"

ledger = click.Group("ledger", help="Sessions, planned tasks and file claims.")
plan_option = click.option("--plan", "plan_id", metavar="PLAN", help="In this plan alone.")
task_option = click.option("--task", "task_id", metavar="TASK", help="For this task.")
after_option = click.option("--after", "needs", metavar="TASK", multiple=True, help="It depends on this task.")
owner_option = click.option("--owner", metavar="AGENT", help="Who is to do it, and is told when it is ready.")
issue_option = click.option("--issue", help="A GitHub issue: owner/repo#12, or its URL.")


def _evidence(session: Json) -> list[str]:
    return [f"  {name} {known['value']} ({known['evidence']})" for name, known in session["ids"].items()]


def _heading(session: Json) -> str:
    return f"{session['name']}: {session['kind']}, session {session['id']}, since {local_time(session['opened_at'])}"


def _report_session(as_json: bool, session: Json, readings: list[Json]) -> None:
    lines = [f"{_heading(session)}, {session['status']}", *_evidence(session)]
    lines += [f"  {name.replace('_', ' ')}: {count}" for name, count in (session["receipt"] or {}).items()]
    lines += [
        f"  {local_time(each['at'])} {each['by']} read it as {each['posture']} {each['note']}" for each in readings
    ]
    report(as_json, session, "\n".join(lines))


def _report_task(as_json: bool, task: Json) -> None:
    lines = [f"{task['id']}  {task_line(task)}"]
    lines += [f"{name}: {', '.join(task[name])}" for name in ("depends_on", "unblocked") if task[name]]
    lines += [f"{name}: {task[name]}" for name in ("result", "abandon_reason", "issue_url", "notes") if task[name]]
    lines += [f"{each['address']} was abandoned: {each['abandon_reason']}" for each in task["abandoned_siblings"]]
    report(as_json, task, "\n".join(lines))


def _split(names: tuple[str, ...]) -> list[str] | None:
    return " ".join(names).replace(",", " ").split() if names else None


def _full(paths: tuple[str, ...]) -> list[str] | None:
    """A last slash marks a folder that does not exist yet."""
    if not all(path.strip() for path in paths):
        raise Invalid("A path is empty; write `.` for this whole folder.")
    return [f"{absolute(path)}{'/' * path.endswith('/')}" for path in paths] or None


@click.command()
@json_option
def board(as_json: bool) -> None:
    """Show who is working, on which tasks, holding which files."""
    found, lines = call("GET", "/board"), []
    for seat in found["sessions"]:
        lines += [
            _heading(seat),
            *_evidence(seat),
            *(f"  task {each['id']} {task_line(each)}" for each in seat["tasks"]),
        ]
        lines += [f"  file {each['path']} ({'edited' if each['automatic'] else 'claimed'})" for each in seat["files"]]
        lines += [f"  and {more} more files"] if (more := seat["file_count"] - len(seat["files"])) else []
        lines += [f"  read as {seat['reading']['posture']} by {seat['reading']['by']}"] if seat["reading"] else []
    lines += [f"Orphaned: {each['id']} {task_line(each)}" for each in found["orphaned"]]
    lines += [f"Collision: {each['path']} is held by {' and '.join(each['holders'])}" for each in found["collisions"]]
    report(as_json, found, "\n".join(lines) or "Nobody has a session open.")


@ledger.command("open")
@json_option
def open_session(as_json: bool) -> None:
    """Open your session, or show the one that is open."""
    _report_session(as_json, call("POST", "/sessions"), [])


@ledger.command("close")
@click.argument("session", required=False)
@json_option
def close_session(session: str | None, as_json: bool) -> None:
    """Close your session with a receipt. The owner may close anyone's."""
    _report_session(as_json, call("POST", "/sessions/close", id=session), [])


@ledger.command()
@click.argument("session", required=False)
@click.option("--all", "ended_too", is_flag=True, help="Also those that have ended.")
@json_option
def sessions(session: str | None, ended_too: bool, as_json: bool) -> None:
    """List the active sessions, or show one with its receipt and readings."""
    if session:
        readings = every(f"/sessions/{segment(session)}/readings")
        return _report_session(as_json, call("GET", f"/sessions/{segment(session)}") | {"readings": readings}, readings)
    found = every("/sessions", status=None if ended_too else "active")
    rows = [(each["id"], each["name"], each["status"], local_time(each["opened_at"]), each["cwd"]) for each in found]
    return report(as_json, listing(found), table([("SESSION", "NAME", "STATUS", "OPENED", "FOLDER"), *rows]))


@ledger.command()
@click.argument("session")
@click.argument("posture")
@click.option("--note", help="What you saw.")
@json_option
def overlook(session: str, posture: str, note: str | None, as_json: bool) -> None:
    """Record how a session is doing, such as `stuck`."""
    reading = call("POST", f"/sessions/{segment(session)}/readings", posture=posture, note=note)
    report(as_json, reading, f"Recorded as {reading['id']}.")


@ledger.command()
@click.argument("plan")
@click.argument("goal", nargs=-1, required=True)
@click.option("--parent", metavar="TASK", help="Put it under this task.")
@after_option
@owner_option
@issue_option
@click.option("--notes")
@json_option
def add(plan: str, goal: tuple[str, ...], needs: tuple[str, ...], as_json: bool, **fields: str | None) -> None:
    """Add a task to a plan. A TASK is an id, or an address such as 1.2."""
    _report_task(as_json, call("POST", "/tasks", plan_id=plan, goal=" ".join(goal), depends_on=_split(needs), **fields))


@ledger.command()
@click.argument("task")
@json_option
def show(task: str, as_json: bool) -> None:
    """Show a task, given as its id or as PLAN:ADDRESS."""
    _report_task(as_json, call("GET", f"/tasks/{segment(task)}"))


@ledger.command()
@click.argument("task")
@click.option("--note", "notes_append", help="Add a line to its notes.")
@click.option("--notes", help="Replace its notes.")
@after_option
@owner_option
@issue_option
@json_option
def update(task: str, needs: tuple[str, ...], as_json: bool, **fields: str | None) -> None:
    """Change a task. --after replaces its dependencies, and an empty value clears a field."""
    _report_task(as_json, call("PATCH", f"/tasks/{segment(task)}", depends_on=_split(needs), **fields))


@ledger.command()
@click.argument("task")
@click.argument("status")
@click.option("--result", help="With completed. It is final.")
@click.option("--reason", help="Needed with abandoned.")
@json_option
def status(task: str, as_json: bool, **fields: str | None) -> None:
    """Make a task pending, active, completed or abandoned."""
    _report_task(as_json, call("POST", f"/tasks/{segment(task)}/status", **fields))


@ledger.command()
@plan_option
@click.option("--limit", type=int, default=50, show_default=True)
@json_option
def ready(plan_id: str | None, limit: int, as_json: bool) -> None:
    """List the tasks that can start, oldest first."""
    found = call("GET", "/ready", plan_id=plan_id, limit=limit)
    report(as_json, found, task_table(found["items"]) + "\nThere are more; raise --limit." * bool(found["next"]))


@ledger.command()
@plan_option
@json_option
def take(plan_id: str | None, as_json: bool) -> None:
    """Make the next ready task yours."""
    _report_task(as_json, call("POST", "/take", plan_id=plan_id))


@ledger.command()
@plan_option
@click.option("--status")
@click.option("--orphaned", is_flag=True, help="Only those whose holder has gone.")
@issue_option
@json_option
def tasks(orphaned: bool, as_json: bool, **fields: str | None) -> None:
    """List tasks."""
    found = every("/tasks", orphaned=orphaned or None, **fields)
    report(as_json, listing(found), task_table(found))


@ledger.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@task_option
@json_option
def claim(paths: tuple[str, ...], task_id: str | None, as_json: bool) -> None:
    """Say that you are editing these files, folders or globs."""
    found = call("POST", "/claims", paths=_full(paths), task_id=task_id)
    lines = [f"Claimed {each['path']}" for each in found["items"]]
    lines += [f"Collision: {each['holder']} also holds {each['path']}" for each in found["collisions"]]
    report(as_json, found, "\n".join(lines))


@ledger.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@task_option
@json_option
def release(paths: tuple[str, ...], task_id: str | None, as_json: bool) -> None:
    """Release these claims, or all of yours."""
    found = call("POST", "/claims/release", paths=_full(paths), task_id=task_id)
    report(as_json, found, "\n".join(f"Released {path}" for path in found["released"]) or "You had no such claim.")


@ledger.command()
@task_option
@click.option("--session", "session_id", metavar="SESSION", help="Of this session.")
@json_option
def claims(as_json: bool, **fields: str | None) -> None:
    """List the live claims."""
    found = every("/claims", **fields)
    rows = [(each["holder"], each["task_id"], local_time(each["since"]), each["path"]) for each in found]
    report(as_json, listing(found), table([("HOLDER", "TASK", "SINCE", "PATH"), *rows]))


@ledger.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@json_option
def snapshot(file: Path | None, as_json: bool) -> None:
    """Copy the ledger to a SQLite file, and keep the copy only if it reopens whole."""
    from backline.hub.snapshot import take_snapshot

    taken = take_snapshot(file)
    counts = ", ".join(f"{name} {count}" for name, count in taken["counts"].items())
    report(as_json, taken, f"{taken['path']} is verified: {counts}.")


@ledger.command()
@json_option
def skill(as_json: bool) -> None:
    """Print the skill that teaches an agent the ledger."""
    text = (SKILL / "SKILL.md").read_text("utf-8")
    report(as_json, {"path": str(SKILL), "text": text}, text)


COMMANDS = [board, plans.plan, ledger, gate.gate, task_board.task]
