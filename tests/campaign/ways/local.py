"""Hubs whose parts are processes on this machine."""

import shutil
import subprocess
from contextlib import contextmanager, suppress

import psutil

from shared.config import SERVICES
from tests.campaign import namespaces
from tests.campaign.disk import Disk
from tests.campaign.links import Link
from tests.campaign.ways.base import CLOCK_KINDS, DELAYS, KINDS_APART, Way, between, done
from tests.support import clock
from tests.support.clock import Clock
from tests.support.hub import Hub
from tests.support.waiting import eventually


class Processes(Way):
    """`_part(role, choose)` names the one of the hub's processes that a fault strikes."""

    def __init__(self, plant, cleanup):
        self._planted = ",".join(filter(None, [Clock.PLANT, plant]))
        self._cleanup = cleanup

    def _own(self, thing):
        self._cleanup.callback(thing.close)
        return thing

    def cannot(self):
        reasons = {}
        if "mount" not in namespaces.entered():
            filling = [kind for kind in self.kinds if kind.startswith("fill_")]
            reasons |= dict.fromkeys(filling, "no tmpfs could be mounted in a private mount namespace")
        if not clock.LIBRARY:
            reasons |= dict.fromkeys(CLOCK_KINDS, "faketime is not installed")
        return reasons

    def start(self):
        self.hub.start(self._planted)

    def delivery_marks(self):
        """A value that changes as a delivery begins: its text passes through the launch's folder."""
        folders = [self.hub.home_of(part) / "terminal/launches" for part in self._watched]
        return [launch.stat().st_mtime_ns for folder in folders for launch in folder.iterdir()]

    def kill_service(self, service, choose):
        return self._killed(self._part(service, choose))

    def kill_nats(self, choose):
        return done(self._child(self._part("nats", choose), "nats-server").kill)

    def kill_tmux_client(self, choose):
        return done(self._child(self._part("terminal", choose), "tmux: client").kill)

    def wipe_nats(self, choose):
        return self._wiped(self._part("nats", choose))

    def pause_service(self, choose):
        return _paused(psutil.Process(self.hub.processes[self._part(choose.choice(SERVICES), choose)].pid))

    def pause_nats(self, choose):
        return _paused(self._child(self._part("nats", choose), "nats-server"))

    def pause_tmux(self, choose):
        socket = self.hub.home_of(self._part("terminal", choose)) / "terminal/tmux.sock"
        return _paused(psutil.Process(int(subprocess.check_output(["tmux", "-S", socket, "display", "-p", "#{pid}"]))))

    @contextmanager
    def _killed(self, *parts):
        self.hub.kill(*parts)
        yield
        self.hub.launch(self._planted)

    def _wiped(self, *parts):
        servers = [self._child(part, "nats-server") for part in parts]

        def wipe():
            for server in servers:
                server.suspend()
            for part, server in zip(parts, servers, strict=True):
                shutil.rmtree(self.hub.home_of(part) / "nats/jetstream")
                server.kill()

        return done(wipe)

    def _child(self, part, name):
        def find():
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process(self.hub.processes[part].pid).children()
                return [each for each in children if each.name() == name and each.status() != psutil.STATUS_ZOMBIE]

        return eventually(find)[-1]


def _paused(process):
    return between(process.suspend, process.resume)


class HubOnDisk(Hub):
    """Its homes are on the small disk. Its logs, and the agents' own files, are not."""

    def home_of(self, part):
        return self.root / "disk" / super().home_of(part).name


class OneProcess(Processes):
    """`backline up`."""

    namespaces = ("mount",)
    runs_real_clis = True
    _watched = ("terminal",)

    def __init__(self, root, plant, cleanup):
        super().__init__(plant, cleanup)
        self.disk = self._own(Disk(root / "disk"))
        self.hub = self._new_hub(root)
        self.clock = self._own(Clock(self.hub))
        self._own(self.hub)

    def _new_hub(self, root):
        return HubOnDisk(root)

    def _part(self, role, choose):
        return "hub"

    def kill_hub(self, choose):
        return self._killed()

    def fill_disk(self, choose):
        return self.disk.about_to_fill()


class LinkedHub(HubOnDisk):
    """Each service reaches NATS over a link of its own."""

    def __init__(self, root):
        super().__init__(root, apart=True)
        self.links = {}

    def nats_port(self, part):
        if part not in self.links:
            self.links[part] = Link(super().nats_port(part))
        return self.links[part].port

    def close(self):
        super().close()
        for link in self.links.values():
            link.close()


class Apart(OneProcess):
    """`backline up --only PART` for each part, with a home each."""

    kinds = KINDS_APART

    def _new_hub(self, root):
        return LinkedHub(root)

    def _part(self, role, choose):
        return role

    def cut_link(self, choose):
        link = self.hub.links[choose.choice(SERVICES)]
        return between(link.cut, link.mend)

    def delay_link(self, choose):
        link, seconds = self.hub.links[choose.choice(SERVICES)], choose.choice(DELAYS)
        return between(lambda: link.slow(seconds), lambda: link.slow(0))
