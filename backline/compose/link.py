"""How the command on the host reaches a hub under Compose, and where that hub's terminal runs.

The link has a home of its own, `compose/` in the usual one, so a hub that was run there keeps its data.
"""

import json
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from backline import client
from backline.compose.docker import Container
from backline.compose.entrypoint import ON_HOST
from backline.hub import locks, programs
from shared import secrets
from shared.config import COMPOSE_LINK, Config
from shared.credentials import Credential
from shared.errors import Conflict

CONTAINER_HOME = "/var/lib/backline"
PATIENCE_SECONDS = 60


@dataclass
class Link:
    project: str
    terminal: str
    """`container` or `host`."""
    projects: str

    @staticmethod
    def of(config: Config) -> "Link":
        return Link(**json.loads((config.home / COMPOSE_LINK).read_text()))

    def save(self, config: Config) -> None:
        secrets.write_private(config.home / COMPOSE_LINK, json.dumps(asdict(self)))


def connect(config: Config, project: str) -> Link:
    gateway, terminal, nats = (Container(project, name) for name in ("gateway", "terminal", "nats"))
    on_host = terminal.test("-e", f"{CONTAINER_HOME}/{ON_HOST}")
    link = Link(project, "host" if on_host else "container", terminal.variable("BACKLINE_PROJECTS"))
    if config.home.resolve().is_relative_to(Path(link.projects).resolve()):
        raise Conflict(
            f"{config.home} is inside {link.projects}, so agents could read the owner's token there. "
            "Set BACKLINE_PROJECTS to a narrower folder, and run `docker compose up` again."
        )
    if config.joined:
        raise Conflict("This machine is a host of another's hub; first run `backline host leave`.")
    if not config.under_compose:
        if locks.any_held(config):
            raise Conflict(f"Another hub is running in {config.home}; first stop it with `backline down`.")
        config.home = config.folder("compose")
    secrets.write(config, secrets.OWNER_TOKEN, _owners_token(gateway))
    credential = Credential.decode(terminal.run("cat", "/run/backline/host/credential"))
    from_the_host = replace(credential, urls=[f"tls://127.0.0.1:{nats.published(4222)}"])
    secrets.write(config, secrets.HOST_CREDENTIAL, from_the_host.encode())
    # Where `up` would have recorded them.
    secrets.write_private(config.folder("run") / "gateway.url", f"http://127.0.0.1:{gateway.published(7130)}")
    secrets.write_private(config.folder("nats") / "port", nats.published(4222))
    link.save(config)
    return link


def _owners_token(gateway: Container) -> str:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not gateway.test("-e", f"{CONTAINER_HOME}/secrets/{secrets.OWNER_TOKEN}") and time.monotonic() < deadline:
        time.sleep(0.5)
    return gateway.run("backline", "token")


def warnings(link: Link) -> list[str]:
    if link.terminal == "host":
        return []
    found = []
    if (real := Path(link.projects).resolve()) != Path(link.projects):
        found.append(f"{link.projects} is a link, which agents cannot follow; set BACKLINE_PROJECTS to {real}.")
    if not Container(link.project, "terminal").test("-w", link.projects):
        found.append(f"Agents cannot write to {link.projects}; see “The projects folder” in docs/compose.md.")
    return found


def disconnect(config: Config) -> None:
    if Link.of(config).terminal == "host" and not locks.is_free(config.folder("run") / "terminal.lock"):
        raise Conflict("The Compose hub's terminal runs on this host; first stop it with `backline down`.")
    (config.home / COMPOSE_LINK).unlink()


def move_terminal(config: Config, link: Link, place: str) -> None:
    """Both places use one host id, and never at once. So agents and their queues move with the terminal."""
    if place == link.terminal:
        return
    if place == "host":
        for program in ("tmux", "perl"):
            programs.find(program)
    agents = client.every_item("/api/agents", retry_for=PATIENCE_SECONDS)
    if running := [agent["name"] for agent in agents if agent["pane"]]:
        raise Conflict(
            f"Agents are running ({', '.join(running)}); first stop each with `backline agent stop NAME`. "
            "Their messages keep waiting."
        )
    container, marker = Container(link.project, "terminal"), f"{CONTAINER_HOME}/{ON_HOST}"
    locks.stop_all(config)
    if place == "host":
        container.run("touch", marker)
    else:
        container.run("rm", marker)
    container.restart()
    link.terminal = place
    link.save(config)


def wait_for_terminal() -> None:
    client.call("GET", "/health", retry_for=PATIENCE_SECONDS)


def parts_on_host(config: Config) -> list[str]:
    """What `backline up` may start. Anything more would be a second, empty hub."""
    if Link.of(config).terminal != "host":
        raise Conflict(
            "This hub runs under Compose; start it with `docker compose up --detach` in Backline's folder. "
            "For a hub without Compose, first run `backline compose disconnect`."
        )
    return ["terminal"]
