"""A backup is a zip of one SQLite file per service. It holds no secret."""

import base64
import os
import sqlite3
import tempfile
import time
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

from backline import client
from backline.hub import locks
from shared.config import BACKED_UP, SERVICES, Config
from shared.errors import Conflict, Invalid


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
            files = {service: Path(archive.extract(f"{service}.db", folder)) for service in BACKED_UP}
        for file in files.values():
            with closing(sqlite3.connect(file)) as database:
                database.execute("SELECT version_num FROM alembic_version")
                if database.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                    raise sqlite3.DatabaseError
    except (zipfile.BadZipFile, zlib.error, KeyError, sqlite3.DatabaseError):
        raise Invalid(f"{backup} is not a whole Backline backup; nothing was changed.") from None
    return files


def restore(config: Config, backup: Path) -> tuple[int, list[str], Path]:
    """How many messages are now held, the hosts that must join again, and where the data that was replaced is kept."""
    import services
    from services.router import restoring
    from services.terminal.places import Places
    from shared import migrations
    from shared.database import Transaction
    from shared.storage import chosen_store
    from shared.storage.base import sqlite_file
    from shared.storage.postgres import Postgres

    for service in SERVICES:
        locks.claim(config, service)
    revisions = {service: Path(services.__file__).parent / service / "migrations" for service in BACKED_UP}
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=config.home) as scratch:
        files = _unpack(backup, Path(scratch))
        for service, file in files.items():
            with sqlite_file(file) as connection:
                migrations.upgrade(connection, revisions[service])
        with sqlite_file(files["router"]) as connection:
            tx = Transaction(connection)
            held, hosts = restoring.hold_waiting_messages(tx), restoring.adopt_hosts(tx, Places(config).host_id())

        replaced = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-%H%M%S-"), dir=config.folder("backups")))
        stores = {service: chosen_store(config, service, revisions[service]) for service in files}
        for service, store in stores.items():
            # Moved, not copied: a damaged database is the usual reason to restore.
            for path in store.folder.glob(f"{service}.db*"):
                path.rename(replaced / path.name)
            if isinstance(store, Postgres):
                store.copy_to(replaced / f"{service}.from-postgres.db")
            else:
                store.mark.with_suffix(".postgres").unlink(missing_ok=True)
            store.replace_from(files[service])
    return held, hosts, replaced
