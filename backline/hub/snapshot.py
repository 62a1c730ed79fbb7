"""A copy of the ledger, which gets its name only once it has been reopened and checked."""

import base64
import os
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from backline import client
from backline.client import Json
from shared.config import Config
from shared.errors import Conflict, Invalid, Problem

TABLES = ("plan", "task", "claim", "session", "overlook", "item")
_STRAYS = """
    SELECT id FROM task WHERE plan_id NOT IN (SELECT id FROM "plan")
    UNION ALL SELECT id FROM claim WHERE session_id NOT IN (SELECT id FROM session)
    UNION ALL SELECT id FROM overlook WHERE session_id NOT IN (SELECT id FROM session)
"""


def take_snapshot(target: Path | None) -> Json:
    target = (target or Config().folder("backups") / time.strftime("ledger-%Y%m%d-%H%M%S.db")).absolute()
    if target.exists():
        raise Conflict(f"{target} already exists; name another file.")
    try:
        with tempfile.TemporaryDirectory(prefix=".snapshot-", dir=target.parent) as scratch:
            _download(draft := Path(scratch, "draft.db"))
            counts = verified_counts(draft)
            draft.rename(target)
    except OSError as error:
        raise Invalid(f"{target} cannot be written ({error.strerror}); name another file.") from None
    return {"path": str(target), "verified": True, "counts": counts}


def _download(draft: Path) -> None:
    draft.touch(0o600)
    with draft.open("wb") as file:
        chunk: Json = {"id": None}
        while (chunk := client.call("POST", "/api/backup/ledger", id=chunk["id"], offset=file.tell()))["data"]:
            file.write(base64.b64decode(chunk["data"]))
        file.flush()
        os.fsync(file.fileno())


def verified_counts(file: Path) -> dict[str, int]:
    try:
        with closing(sqlite3.connect(file)) as copy:
            if copy.execute("PRAGMA integrity_check").fetchall() != [("ok",)] or copy.execute(_STRAYS).fetchone():
                raise sqlite3.DatabaseError("its rows do not agree")
            return {f"{table}s": copy.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0] for table in TABLES}
    except sqlite3.DatabaseError as error:
        raise Problem(f"The copy did not reopen whole ({error}), so none was kept; run `backline doctor`.") from None
