"""`restore` under Compose. The command sends the backup to this module in a container that has every volume."""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backline.compose import docker, volumes
from backline.compose.link import CONTAINER_HOME, PATIENCE_SECONDS, Link
from backline.hub import backup, locks
from shared import secrets
from shared.config import BACKED_UP, COMPOSE_HOST, SERVICES, Config
from shared.errors import Conflict, Problem, TryLater

# The router's is where its own container has it, so that the path of what was replaced holds there.
HOMES = {service: CONTAINER_HOME if service == "router" else f"/homes/{service}" for service in BACKED_UP}


def restore(config: Config, file: Path) -> backup.Restored:
    project = Link.of(config).project
    # The terminal too: it is when it starts that the router learns which agents really run.
    if running := [service for service in SERVICES if docker.is_running(project, service)]:
        raise Conflict(f"The hub is running ({', '.join(running)}); first run `docker compose stop`.")
    locks.claim(config, "terminal")
    backup.check(config, file)
    containers = {service: docker.Container(project, service, even_stopped=True) for service in BACKED_UP}
    mounts = {HOMES[service]: container.volume(CONTAINER_HOME) for service, container in containers.items()}
    command = ["/opt/backline/bin/python", "-P", "-m", __name__, *HOMES.values()]
    with _database_network(project) as network, file.open("rb") as contents:
        answer = json.loads(containers["router"].run_beside(command, mounts, network, contents))
    if "status" in answer:
        raise Problem.with_status(answer["status"], answer["detail"])
    return backup.Restored(**answer)


@contextmanager
def _database_network(project: str) -> Iterator[str]:
    """PostgreSQL runs for as long as this lasts, if the project has it."""
    if not docker.exists(project, volumes.DATABASE_HOST):
        yield "none"
        return
    postgres = docker.Container(project, volumes.DATABASE_HOST, even_stopped=True)
    was_running, deadline = docker.is_running(project, volumes.DATABASE_HOST), time.monotonic() + PATIENCE_SECONDS
    postgres.start()
    try:
        while docker.is_running(project, volumes.DATABASE_HOST) and time.monotonic() < deadline:
            with suppress(TryLater):
                postgres.run("pg_isready", "--host", "127.0.0.1", "--username", "backline")
                break
            time.sleep(0.5)
        yield postgres.network()
    finally:
        if not was_running:
            postgres.stop()


def _restore_from_input(folders: list[str]) -> backup.Restored:
    homes = {service: Config() for service in BACKED_UP}
    for config, folder in zip(homes.values(), folders, strict=True):
        config.home = Path(folder)
        if not secrets.read(config, secrets.NATS_TOKEN):  # The first start decides which store is used.
            raise Conflict("This hub has never run; first run `docker compose up --detach --wait`, then stop it.")
    with tempfile.NamedTemporaryFile(prefix=".restore-", dir=homes["router"].home) as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
        file.flush()
        return backup.restore_into(homes, Path(file.name), COMPOSE_HOST)


if __name__ == "__main__":
    try:
        print(json.dumps(vars(_restore_from_input(sys.argv[1:]))))
    except Problem as problem:
        print(json.dumps({"status": problem.status, "detail": str(problem)}))
    except OSError as error:
        sys.exit(f"{error}. Check the disk that holds Docker's volumes.")
