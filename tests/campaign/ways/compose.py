"""deploy/docker-compose.yml, on whatever engine `docker compose` reaches, with the images that it has built."""

import json
import os
import shutil
import signal
import subprocess
import threading
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

from shared.config import SERVICES
from tests.campaign.ways.base import CLOCK_KINDS, DELAYS, KINDS_APART, START_SECONDS, Way, between, done
from tests.support import clock
from tests.support.hub import SUPPORT, Agent, Hub, free_port, write_script
from tests.support.person import attached
from tests.support.waiting import eventually

FILES = (SUPPORT.parents[1] / "deploy/docker-compose.yml", Path(__file__).with_suffix(".yml"))
PYTHON = "/opt/backline/bin/python"
INSIDE = ("-P", "-m", "tests.campaign.inside")
PARTS = ("nats", *SERVICES)
SITECUSTOMIZE = """\
import sys
if "up" in sys.orig_argv:
    from tests.support import faults
    faults.plant({planted!r})
"""


class Remote:
    """Calls `inside.py`."""

    def __init__(self, command, environment):
        self._process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        self._turn = threading.Lock()
        assert self._process.stdout.readline(), f"{command} failed"

    def tell(self, *words):
        """For what may end the container before it answers."""
        print(json.dumps(words), file=self._process.stdin, flush=True)

    def ask(self, *words):
        with self._turn:
            self.tell(*words)
            return json.loads(self._process.stdout.readline())

    def close(self):
        self._process.communicate(timeout=60)


class ContainedAgent(Agent):
    def __init__(self, hub, started):
        super().__init__(hub, started)
        self._remote = hub.cleanup.enter_context(closing(hub.remote("terminal")))

    def tmux(self, *words):
        return self._remote.ask("run", "tmux", "-u", "-S", self.socket, words[0], "-t", self.pane, *words[1:])

    def detach_everyone(self):
        self._remote.ask("run", "tmux", "-S", self.socket, "detach-client", "-s", self.pane)


class ComposedHub(Hub):
    """A Compose project of its own, on free ports."""

    def __init__(self, root, cleanup):
        super().__init__(root)
        cleanup.callback(self.api.close)
        self.shared, self.containers, self.cleanup = root / "campaign", {}, cleanup
        self._project = root.name.replace("_", "0")
        for_docker = ("PATH", "HOME", "DOCKER_", "XDG_")
        self.environment = {name: value for name, value in os.environ.items() if name.startswith(for_docker)} | {
            "BACKLINE_PORT": str(self.port),
            "BACKLINE_NATS_PORT": str(free_port()),
            "BACKLINE_PROJECTS": str(self.folder("")),
            "CAMPAIGN_FOLDER": str(self.shared),
        }

    def folder(self, name):
        path = super().folder(name)
        path.chmod(0o777)  # The containers' user may not be ours.
        return path

    def docker(self, *words):
        done = subprocess.run(["docker", *words], env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def compose(self, *words):
        files = [f"--file={file}" for file in FILES]
        return self.docker("compose", f"--project-name={self._project}", f"--env-file={os.devnull}", *files, *words)

    def remote(self, service):
        return Remote(["docker", "exec", "-i", self.containers[service], PYTHON, *INSIDE], self.environment)

    def remote_at_network_of(self, service):
        options = [f"--network=container:{self.containers[service]}", "--cap-add=NET_ADMIN", "--user=0"]
        options += [f"--volume={self.shared}:/campaign:ro", "--env=PYTHONPATH=/campaign", f"--entrypoint={PYTHON}"]
        return Remote(["docker", "run", "--rm", "-i", "--pull=never", *options, "backline", *INSIDE], self.environment)

    def up(self):
        self.cleanup.callback(self.compose, "down", "--volumes", "--timeout=2")
        self.cleanup.callback(lambda: (self.root / "compose.log").write_text(self.logs()))
        self.compose("up", "--detach", "--no-build")
        self.containers = {part: self.compose("ps", "--all", "--quiet", part) for part in (*PARTS, "campaign")}

    def secret(self, part, name):
        return self.docker("exec", self.containers[part], "cat", f"/var/lib/backline/secrets/{name}")

    def logs(self):
        return self.compose("logs", "--no-color", "--timestamps")

    def agent(self, name, inbox_only=None, **script):
        started = super().agent(name, inbox_only=inbox_only, **script)
        return started if inbox_only else ContainedAgent(self, started.started)


class Compose(Way):
    """Only the restart policies, and the terminal container's own loop, start what has been killed."""

    kinds = KINDS_APART

    def __init__(self, root, plant, cleanup):
        self.hub = ComposedHub(root, cleanup)
        self._share(self.hub.shared, ",".join(filter(None, [clock.Clock.PLANT, plant])))
        self.clock = clock.ClockFile(self.hub.shared / "clock")

    @staticmethod
    def _share(folder, planted):
        for package in ("campaign", "support"):
            shutil.copytree(SUPPORT.with_name(package), folder / "tests" / package)
        (folder / "bin").mkdir()
        write_script(folder / "bin/claude", [PYTHON, "-IS", "/campaign/tests/support/standin_agent.py"])
        (folder / "sitecustomize.py").write_text(SITECUSTOMIZE.format(planted=planted))
        if clock.LIBRARY:
            shutil.copy(clock.LIBRARY, folder)

    def cannot(self):
        return dict.fromkeys(() if clock.LIBRARY else CLOCK_KINDS, "faketime is not installed")

    def start(self):
        hub = self.hub
        hub.up()
        self._disks, self._terminal, self._link = (
            hub.cleanup.enter_context(closing(hub.remote(service))) for service in ("campaign", "terminal", "terminal")
        )
        self._link.ask("link_to_nats")
        eventually(hub.is_healthy, START_SECONDS, 0.2)
        hub.api.headers["Authorization"] = f"Bearer {hub.secret('gateway', 'BACKLINE_TOKEN')}"
        if clock.LIBRARY:
            variables = clock.faketime_variables(f"/campaign/{clock.LIBRARY.name}", "/campaign/clock")
            self._terminal.ask("start_tmux", variables)
            eventually(lambda: self._terminal.ask("tmux_listens"))

    @contextmanager
    def attach(self, agent):
        prefix = ["docker", "exec", "-it", "--env=TERM=xterm", self.hub.containers["terminal"]]
        with attached(agent, through_the_hub=False, prefix=prefix) as press:
            yield press
            agent.detach_everyone()  # The end of `docker exec` does not end what it runs.

    def delivery_marks(self):
        return self._terminal.ask("delivery_marks")

    def restarted_at(self, fault_ended):
        containers = [self.hub.containers[part] for part in PARTS if part != "terminal"]
        details = json.loads(self.hub.docker("container", "inspect", *containers))
        return min(datetime.fromisoformat(each["State"]["StartedAt"]).timestamp() for each in details)

    def kill_hub(self, choose):
        return self._killed(*map(self._main_process, PARTS))

    def kill_service(self, service, choose):
        return self._killed(self._main_process(service))

    def kill_nats(self, choose):
        return self._killed(self._process("nats", "nats-server"))

    def kill_tmux_client(self, choose):
        return self._killed(self._process("terminal", "tmux: client", "-C"))

    def wipe_nats(self, choose):
        remote, pid = self._process("nats", "nats-server")
        return _by(remote, done(remote.tell, "wipe", pid))

    def pause_service(self, choose):
        return _paused(*self._main_process(choose.choice(SERVICES)))

    def pause_nats(self, choose):
        return _paused(*self._process("nats", "nats-server"))

    def pause_tmux(self, choose):
        pid = self._terminal.ask("run", "tmux", "-S", *self.hub.sockets, "display-message", "-p", "#{pid}")
        return _paused(self.hub.remote("terminal"), int(pid))

    def fill_disk(self, choose):
        self._disks.ask("prepare_to_fill")
        return between(partial(self._disks.ask, "fill"), partial(self._disks.ask, "empty"))

    def cut_link(self, choose):
        remote = self.hub.remote_at_network_of(choose.choice(PARTS))
        switch = partial(remote.ask, "set_interface")
        return _by(remote, between(partial(switch, False), partial(switch, True)))

    def delay_link(self, choose):
        slow = partial(self._link.ask, "slow")
        return between(partial(slow, choose.choice(DELAYS)), partial(slow, 0))

    def _main_process(self, part):
        return self._process(part, "python", "up")

    def _process(self, part, *words):
        remote = self.hub.remote(part)
        return remote, eventually(lambda: remote.ask("find", *words))

    @staticmethod
    @contextmanager
    def _killed(*processes):
        for remote, pid in processes:
            remote.tell("signal", pid, signal.SIGKILL)
        yield
        for remote, _ in processes:
            remote.close()


def _paused(remote, pid):
    send = partial(remote.ask, "signal", pid)
    return _by(remote, between(partial(send, signal.SIGSTOP), partial(send, signal.SIGCONT)))


@contextmanager
def _by(remote, fault):
    with closing(remote), fault:
        yield
