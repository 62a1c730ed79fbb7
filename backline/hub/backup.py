"""A backup is a zip of one SQLite file per service. It holds no secret."""

import base64
import os
import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from backline import client
from backline.hub import locks
from shared.config import BACKED_UP, Config
from shared.errors import Conflict, Invalid, TryLater

if TYPE_CHECKING:
    from shared.storage.base import Store

IN_EVERY_BACKUP = ("router", "gateway", "notify")  # A service that is newer than the backup starts empty.


def back_up(config: Config, target: Path) -> None:
    if target.exists():
        raise Conflict(f"{target} already exists; name another file.")
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=target.parent) as scratch:
        draft = Path(scratch) / "draft.zip"
        draft.touch(0o600)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                for service in BACKED_UP:
                    _download(service, archive)
            file.flush()
            os.fsync(file.fileno())
        _unpack(draft, Path(scratch))
        draft.rename(target)


def _download(service: str, archive: zipfile.ZipFile) -> None:
    with archive.open(f"{service}.db", "w", force_zip64=True) as member:
        chunk, offset = client.call("POST", f"/api/backup/{service}"), 0
        while data := base64.b64decode(chunk["data"]):
            offset += member.write(data)
            chunk = client.call("POST", f"/api/backup/{service}", id=chunk["id"], offset=offset)


def _unpack(backup: Path, folder: Path) -> dict[str, Path]:
    """Each service's database, checked."""
    try:
        with zipfile.ZipFile(backup) as archive:
            held = [
                service for service in BACKED_UP if service in IN_EVERY_BACKUP or f"{service}.db" in archive.namelist()
            ]
            files = {service: Path(archive.extract(f"{service}.db", folder)) for service in held}
        for file in files.values():
            with closing(sqlite3.connect(file)) as database:
                database.execute("SELECT version_num FROM alembic_version")
                if database.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                    raise sqlite3.DatabaseError
    except (zipfile.BadZipFile, zlib.error, KeyError, sqlite3.DatabaseError):
        raise Invalid(f"{backup} is not a whole Backline backup; nothing was changed.") from None
    return {service: folder / f"{service}.db" for service in BACKED_UP}


def check(config: Config, backup: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=config.home) as scratch:
        _unpack(backup, Path(scratch))


@dataclass
class Restored:
    held: int
    hosts: list[str]
    """Those that must join again."""
    replaced: str
    """Where the data that was replaced is kept."""


def restore(config: Config, backup: Path) -> Restored:
    from services.terminal.places import Places

    locks.claim(config, "terminal")
    return restore_into(dict.fromkeys(BACKED_UP, config), backup, Places(config).host_id())


def restore_into(homes: dict[str, Config], backup: Path, host_id: str) -> Restored:
    """Each service may have a home of its own. The router's keeps what is replaced."""
    import services
    from services.router import restoring
    from shared import migrations
    from shared.database import Transaction
    from shared.storage import chosen_store
    from shared.storage.base import sqlite_file

    for service, config in homes.items():
        locks.claim(config, service)
    revisions = {service: Path(services.__file__).parent / service / "migrations" for service in homes}
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=homes["router"].home) as scratch:
        files = _unpack(backup, Path(scratch))
        for service, file in files.items():
            with sqlite_file(file) as connection:
                migrations.upgrade(connection, revisions[service])
        with sqlite_file(files["router"]) as connection:
            tx = Transaction(connection)
            held, hosts = restoring.hold_waiting_messages(tx), restoring.adopt_hosts(tx, host_id)

        stores = {service: chosen_store(config, service, revisions[service]) for service, config in homes.items()}
        replaced = _put_aside(stores, homes["router"].folder("backups"))
        for service, store in stores.items():
            store.replace_from(files[service])
    return Restored(held, hosts, str(replaced))


def _put_aside(stores: "dict[str, Store]", folder: Path) -> Path:
    from sqlalchemy.exc import OperationalError

    from shared.storage.postgres import Postgres

    replaced = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-%H%M%S-"), dir=folder))
    try:
        for service, store in stores.items():
            if isinstance(store, Postgres):
                store.copy_to(replaced / f"{service}.from-postgres.db")
    except OperationalError as error:
        shutil.rmtree(replaced)
        said = str(error.orig).splitlines()[0]
        raise TryLater(f"What is in PostgreSQL could not be copied ({said}); nothing was changed.") from None
    for service, store in stores.items():
        # Moved as files: a damaged database is the usual reason to restore.
        for path in store.folder.glob(f"{service}.db*"):
            shutil.move(path, replaced)
        if not isinstance(store, Postgres):
            store.mark.with_suffix(".postgres").unlink(missing_ok=True)
    return replaced
