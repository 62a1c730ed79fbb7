"""A private PostgreSQL server on a free loopback port."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from shared.ids import new_id
from tests.support.hub import free_port

PASSWORD = "marked-password"


def _program(name):
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")) or [shutil.which(name)]
    assert found[-1], "PostgreSQL is not installed; run ./scripts/test"
    return found[-1]


class Postgres:
    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="backline-pg-")), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run(
            "initdb", "-D", "data", "-U", "backline", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N"
        )
        self.start()

    def _run(self, name, *arguments):
        command = [_program(name), *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, env={"LC_ALL": "C"}, check=True, capture_output=True)

    def start(self):
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-p {self.port} -h 127.0.0.1 -k ''")

    def crash(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, database):
        return f"postgresql://backline:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'hub_{new_id()}')}")
        return self.url(name)
