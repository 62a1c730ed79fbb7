"""A private PostgreSQL server on a free port."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from shared.ids import new_id
from tests.support.hub import free_port
from tests.support.waiting import eventually

PASSWORD = "marked-password"
NOBODY = 65534


def _program(name):
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")) or [shutil.which(name)]
    assert found[-1], "PostgreSQL is not installed; run ./scripts/test"
    return found[-1]


def _not_as_root(folder):
    """It refuses to run as root. Where root is only a name for an ordinary user, another name will do."""
    if os.geteuid():
        return []
    try:
        os.chown(folder, NOBODY, NOBODY)
    except OSError:
        return ["unshare", f"--map-user={NOBODY}"]
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


class Postgres:
    """`prefix` runs it in another network namespace, which has `address`. Its data goes under `parent`."""

    def __init__(self, parent=None, address="127.0.0.1", prefix=()):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="backline-pg-", dir=parent)), free_port()
        self._address, self._prefix = address, [*prefix, *_not_as_root(self.folder)]
        (self.folder / "password").write_text(PASSWORD)
        options = "-D data -U backline --pwfile=password -A scram-sha-256 -E UTF8 -N --wal-segsize=1"
        initdb = self._spawn("initdb", *options.split(), stdout=subprocess.DEVNULL)
        assert initdb.wait() == 0
        with (self.folder / "data/pg_hba.conf").open("a") as rules:
            print("host all all samenet scram-sha-256", file=rules)
        self.start()

    def _spawn(self, name, *arguments, **output):
        command, environment = [*self._prefix, _program(name), *arguments], {"LC_ALL": "C", "PATH": os.defpath}
        return subprocess.Popen(command, cwd=self.folder, env=environment, start_new_session=True, **output)

    def launch(self):
        options = f"-D data -p {self.port} -h {self._address} --unix_socket_directories= --max_wal_size=32MB"
        with (self.folder / "log").open("a") as log:
            self.process = self._spawn("postgres", *options.split(), stderr=log)

    def start(self):
        self.launch()
        eventually(self.answers, within=120, every=0.1)

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres"), connect_timeout=5):
            return True
        return False

    def kill(self):
        """The server and every one of its processes, with no warning."""
        self.process.send_signal(signal.SIGSTOP)
        children = psutil.Process(self.process.pid).children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.kill()
        self.process.wait()

    def crash(self):
        def ended():
            self.process.send_signal(signal.SIGQUIT)  # Again and again: one that is just starting may ignore it.
            return self.process.poll() is not None

        eventually(ended, within=60, every=0.1)

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, database):
        return f"postgresql://backline:{PASSWORD}@{self._address}:{self.port}/{database}"

    def new_database(self):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'hub_{new_id()}')}")
        return self.url(name)
