"""Where a service's tables live: a SQLite file under the home, or a schema in PostgreSQL."""

from pathlib import Path

from shared import secrets
from shared.config import Config
from shared.errors import Conflict
from shared.storage.base import Store
from shared.storage.postgres import Postgres
from shared.storage.sqlite import Sqlite


def chosen_store(config: Config, service: str, migrations: Path, local: bool = False, alone: bool = True) -> Store:
    """A `local` service keeps its tables on its own host, whatever BACKLINE_DATABASE_URL says."""
    folder = config.folder(service)
    if not local and (url := secrets.read(config, secrets.DATABASE_URL)):
        return Postgres(url, service, folder, migrations, alone)
    return Sqlite(folder / f"{service}.db", migrations)


def refuse_a_switch(store: Store) -> None:
    """Starting on the other kind of store would show an empty hub in place of the real one."""
    if any(path != store.mark for path in (*store.folder.glob("*.postgres"), *store.folder.glob("[!.]*.db"))):
        was, undo = ("SQLite", "Unset") if isinstance(store, Postgres) else ("PostgreSQL", "Set")
        raise Conflict(
            f"This hub's data is in {was}. {undo} BACKLINE_DATABASE_URL again; to move the data, "
            "run `backline backup` there and `backline restore` here."
        )
