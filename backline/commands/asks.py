"""asks, and `agent approve`, `deny` and `answer`."""

import click

from backline import client
from backline.client import Json
from backline.commands.common import agent_argument, agent_path, json_option, listing, local_time, report

ask_option = click.option("--ask", metavar="ID", help="Answer this ask, and no later one.")

_COMMANDS = {
    "approve": "approve {}",
    "approve_for_conversation": "approve {} --conversation",
    "deny": "deny {}",
    "answer": "answer {} TEXT",
}


def _quoted(ask: Json) -> str:
    """With a bar on each line, so that the agent's text cannot pass for ours."""
    lines = [*ask["text"].splitlines(), *(f"{number}. {option}" for number, option in enumerate(ask["options"], 1))]
    return "\n".join(f"  | {part}" for line in lines for part in line.splitlines() or [""])


def _describe(ask: Json) -> str:
    ways = [_COMMANDS[choice].format(f"{ask['agent']} --ask {ask['id']}") for choice in ask["choices"]]
    return "\n".join(
        [
            f"{ask['agent']}: {ask['kind']}, since {local_time(ask['opened_at'])}",
            _quoted(ask),
            *(f"  backline agent {way}" for way in ways or [f"attach {ask['agent']}"]),
        ]
    )


@click.command()
@click.argument("name", required=False)
@json_option
def asks(name: str | None, as_json: bool) -> None:
    """Show the permissions, plans and questions that wait for you."""
    items = client.every_item("/api/asks", agent=name)
    report(as_json, listing(items), "\n\n".join(map(_describe, items)) or "Nothing is being asked.")


def _answer(name: str, ask: str | None, as_json: bool, choice: str, text: str | None = None) -> None:
    done = client.call("POST", f"{agent_path(name)}/answer", ask=ask, choice=choice, text=text)
    report(as_json, done, f"{done['agent']}: {done['outcome'].replace('_', ' ')}\n{_quoted(done)}")


@click.command()
@agent_argument
@ask_option
@click.option("--conversation", is_flag=True, help="For the rest of this conversation, where the CLI offers that.")
@json_option
def approve(name: str, ask: str | None, conversation: bool, as_json: bool) -> None:
    """Approve the permission or plan that an agent asks for."""
    _answer(name, ask, as_json, "approve_for_conversation" if conversation else "approve")


@click.command()
@agent_argument
@ask_option
@json_option
def deny(name: str, ask: str | None, as_json: bool) -> None:
    """Refuse what an agent asks for."""
    _answer(name, ask, as_json, "deny")


@click.command()
@agent_argument
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@ask_option
@json_option
def answer(name: str, words: tuple[str, ...], ask: str | None, as_json: bool) -> None:
    """Answer an agent's question with an option, its number, or your own words."""
    _answer(name, ask, as_json, "answer", " ".join(words))


COMMANDS = [asks]
AGENT_COMMANDS = [approve, deny, answer]
