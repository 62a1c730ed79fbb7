"""The ways to run a hub, each with the faults that it can suffer.

A way has `hub` (a `tests.support.hub.Hub`, or the like), `start`, `close`, `kinds`, `cannot`, `strike` and
`delivery_marks`. A fault is a context manager: it strikes on entry, and is undone on exit.
"""

import shutil
import signal
import threading
from contextlib import contextmanager, suppress

import psutil

from shared.config import SERVICES
from tests.campaign.disk import Disk
from tests.campaign.links import Link
from tests.support.clock import Clock
from tests.support.hub import Hub
from tests.support.waiting import eventually


class HubOnDisk(Hub):
    """Its homes are on the small disk. Its logs, and the agents' own files, are not."""

    def home_of(self, part):
        return self.root / "disk" / super().home_of(part).name


class Local:
    """Processes on this machine."""

    apart = False
    hub_class = HubOnDisk

    def __init__(self, root, plant):
        self.disk = Disk(root / "disk")
        self.hub = self.hub_class(root, self.apart)
        self.clock = Clock(self.hub)
        self._planted = ",".join(filter(None, [Clock.PLANT, plant]))

    @classmethod
    def kinds(cls):
        return [
            *("kill_hub", "kill_nats", "kill_tmux_client", "wipe_nats", "pause_service", "pause_nats", "pause_tmux"),
            *("fill_disk", "clock_forwards", "clock_backwards"),
        ]

    def cannot(self):
        """The kinds that this machine does not allow, and why."""
        reasons = {} if self.disk.small else {"fill_disk": "no tmpfs could be mounted in a private mount namespace"}
        if not self.clock.reaches_tmux:
            reasons |= dict.fromkeys(["clock_forwards", "clock_backwards"], "faketime is not installed")
        return reasons

    def start(self):
        self.hub.start(self._planted)

    def close(self):
        self.hub.close()
        self.clock.close()
        self.disk.close()

    def delivery_marks(self):
        """A value that changes as a delivery begins: its text passes through the launch's folder."""
        return [folder.stat().st_mtime_ns for folder in (self.hub.home_of("terminal") / "terminal/launches").iterdir()]

    def strike(self, kind, choose):
        """Whatever takes time is done here, so that entering the result is instant."""
        if (part := kind.removeprefix("kill_")) in SERVICES:
            return self._killed(part)
        return getattr(self, kind)(choose)

    def kill_hub(self, choose):
        return self._killed()

    def kill_nats(self, choose):
        return _signalled(self._child("nats", "nats-server"), signal.SIGKILL)

    def kill_tmux_client(self, choose):
        return _signalled(self._child("terminal", "tmux: client"), signal.SIGKILL)

    def wipe_nats(self, choose):
        return self._wiped(self._child("nats", "nats-server"))

    def pause_service(self, choose):
        return _paused(self._process(choose.choice(SERVICES)))

    def pause_nats(self, choose):
        return _paused(self._child("nats", "nats-server"))

    def pause_tmux(self, choose):
        return _paused(psutil.Process(self.hub.tmux_pid()))

    @contextmanager
    def fill_disk(self, choose):
        over = threading.Event()
        with self.disk.full() as top_up:

            def keep_full():
                while not over.wait(0.005):
                    top_up()

            top_up()
            keeper = threading.Thread(target=keep_full)
            keeper.start()
            try:
                yield
            finally:
                over.set()
                keeper.join()

    def clock_forwards(self, choose):
        return self._stepped(choose.choice([5, 90, 3600, 86400]))

    def clock_backwards(self, choose):
        return self._stepped(-choose.choice([5, 90, 3600, 86400]))

    @contextmanager
    def _stepped(self, seconds):
        self.clock.step(seconds)  # It stays so.
        yield

    @contextmanager
    def _killed(self, *parts):
        self.hub.kill(*parts)
        yield
        self.hub.launch(self._planted)

    @contextmanager
    def _wiped(self, server):
        server.suspend()
        shutil.rmtree(self.hub.home_of("nats") / "nats" / "jetstream")
        server.kill()
        yield

    def _process(self, part):
        return psutil.Process(self.hub.processes[part if self.apart else "hub"].pid)

    def _child(self, part, name):
        def find():
            with suppress(psutil.NoSuchProcess):
                children = self._process(part).children()
                return [each for each in children if each.name() == name and each.status() != psutil.STATUS_ZOMBIE]

        return eventually(find)[-1]


@contextmanager
def _signalled(process, number):
    process.send_signal(number)
    yield


@contextmanager
def _paused(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


class OneProcess(Local):
    """`backline up`."""


class LinkedHub(HubOnDisk):
    """Each service reaches NATS over a link of its own."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.links = {}

    def nats_port(self, part):
        if part not in self.links:
            self.links[part] = Link(super().nats_port(part))
        return self.links[part].port

    def close(self):
        super().close()
        for link in self.links.values():
            link.close()


class Apart(Local):
    """`backline up --only PART` for each part, with a home each."""

    apart = True
    hub_class = LinkedHub

    @classmethod
    def kinds(cls):
        return [*super().kinds(), *(f"kill_{service}" for service in SERVICES), "cut_link", "delay_link"]

    @contextmanager
    def cut_link(self, choose):
        link = self.hub.links[choose.choice(SERVICES)]
        link.cut()
        try:
            yield
        finally:
            link.mend()

    @contextmanager
    def delay_link(self, choose):
        link = self.hub.links[choose.choice(SERVICES)]
        link.delay = choose.choice([0.05, 0.3, 1.5])
        try:
            yield
        finally:
            link.delay = 0


WAYS = {"one-process": OneProcess, "apart": Apart}
