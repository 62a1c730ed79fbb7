"""room."""

import click

from backline import client
from backline.client import Json, segment
from backline.commands.common import TAKES_ANY_TEXT, json_option, listing, local_time, report, table
from backline.commands.messages import RETRY_SECONDS, given_text
from shared.ids import new_id

room = click.Group("room", help="Conversations between several agents.")
room_argument = click.argument("name", metavar="ROOM")
text_argument = click.argument("text", metavar="TEXT|-", nargs=-1, required=True)


def _path(name: str) -> str:
    return f"/api/rooms/{segment(name.replace('/', ' '))}"


def _agents(words: tuple[str, ...]) -> list[str]:
    return [name.removeprefix("@") for name in " ".join(words).replace(",", " ").split()]


def _line(found: Json) -> str:
    return f"{found['name']} ({found['id']}): {', '.join(found['members']) or 'no members'}"


def _report_post(as_json: bool, posted: Json) -> None:
    said = f"{posted['id']}: {'held' if posted['held'] else 'posted'} in {posted['room']}"
    report(as_json, posted, f"{said}. {posted['note']}" if posted["note"] else said)


@room.command()
@click.argument("name")
@click.argument("members", metavar="AGENT...", nargs=-1, required=True)
@json_option
def create(name: str, members: tuple[str, ...], as_json: bool) -> None:
    """Create a room."""
    made = client.call("POST", "/api/rooms", name=name, members=_agents(members))
    report(as_json, made, _line(made))


@room.command("list")
@json_option
def list_rooms(as_json: bool) -> None:
    """List the rooms, the latest first."""
    items = sorted(client.every_item("/api/rooms"), key=lambda each: each["last_post_at"] or "", reverse=True)
    rows = [
        (
            each["name"],
            each["id"],
            each["last_post_at"] and local_time(each["last_post_at"]),
            ", ".join(each["members"]),
        )
        for each in items
    ]
    empty = "There are no rooms; `backline room create NAME AGENT...` makes one."
    report(as_json, listing(items), table([("ROOM", "ID", "LAST POST", "MEMBERS"), *rows]) if rows else empty)


@room.command()
@room_argument
@click.option("-n", "--lines", default=50, help="How many of the latest posts; 0 for all.")
@json_option
def read(name: str, lines: int, as_json: bool) -> None:
    """Print a room's posts."""
    path = f"{_path(name)}/posts"
    items = client.call("GET", path, latest=True, limit=lines)["items"] if lines else client.every_item(path)

    def shown(post: Json) -> str:
        held = f" [held: `backline room release {post['id']}`]" * post["held"]
        text = post["text"].replace("\n", "\n    ")
        return f"{local_time(post['at'])}  {post['sender']}{held}: {text}"

    report(as_json, listing(items), "\n".join(map(shown, items)) or "Nothing has been posted.")


@room.command(context_settings=TAKES_ANY_TEXT)
@room_argument
@text_argument
@json_option
def post(name: str, text: tuple[str, ...], as_json: bool) -> None:
    """Post in a room. Every other member gets it."""
    fields = {"text": given_text(text), "key": new_id()}
    _report_post(as_json, client.call("POST", f"{_path(name)}/posts", retry_for=RETRY_SECONDS, **fields))


@room.command(context_settings=TAKES_ANY_TEXT)
@click.argument("to", metavar="AGENT")
@text_argument
@click.option("--topic", help="Names the room that the two of you share for this.")
@click.option("--direct", is_flag=True, help="Hide it from other agents.")
@json_option
def send(text: tuple[str, ...], as_json: bool, **fields: object) -> None:
    """As an agent, write to another in a room for the two of you."""
    posted = client.call("POST", "/api/posts", retry_for=RETRY_SECONDS, text=given_text(text), key=new_id(), **fields)
    _report_post(as_json, posted)


@room.command()
@click.argument("post_id", metavar="POST")
@json_option
def release(post_id: str, as_json: bool) -> None:
    """Let a held post reach the room's members."""
    _report_post(as_json, client.call("POST", f"/api/posts/{segment(post_id)}/release"))


@room.command("set")
@room_argument
@click.option("--name", "new_name", help="Its new name.")
@click.option("--add", metavar="AGENT", multiple=True, help="Add a member.")
@click.option("--remove", metavar="AGENT", multiple=True, help="Remove a member.")
@json_option
def set_room(name: str, new_name: str | None, add: tuple[str, ...], remove: tuple[str, ...], as_json: bool) -> None:
    """Rename a room, or change its members."""
    changed = client.call("PATCH", _path(name), name=new_name, add=_agents(add), remove=_agents(remove))
    report(as_json, changed, _line(changed))


@room.command()
@room_argument
@json_option
def delete(name: str, as_json: bool) -> None:
    """Delete a room and its posts."""
    deleted = client.call("DELETE", _path(name))
    report(as_json, deleted, f"{deleted['name']}: deleted")


COMMANDS = [room]
