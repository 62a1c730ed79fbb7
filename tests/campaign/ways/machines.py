"""Several machines: a NATS cluster, PostgreSQL, two gateways, a router and its standby, and two joined hosts."""

import json
import random
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx

from shared.secrets import new_token
from tests.campaign import namespaces
from tests.campaign.disk import Disk
from tests.campaign.network import Bridged, Loopback
from tests.campaign.ways.base import DELAYS, KINDS_APART, START_SECONDS, STUCK_SECONDS, Stuck, between
from tests.campaign.ways.local import Processes
from tests.support.clock import Clock, ClockFile
from tests.support.hub import SUPPORT, Agent, Hub, free_port
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

# A machine each, by what it runs.
NODES, HOSTS = ("nats-1", "nats-2", "nats-3"), ("host-1", "host-2")
GATEWAYS, ROUTERS = ("gateway-1", "gateway-2"), ("router-1", "router-2")
SINGLE = ("notify", "sources", "ledger", "bots")
HUB = (*GATEWAYS, *ROUTERS, *SINGLE)
BY_ROLE = {"nats": NODES, "gateway": GATEWAYS, "terminal": HOSTS} | {each: (each,) for each in SINGLE}
MACHINES = (*NODES, *HUB, *HOSTS, "postgres")
NEED_THE_BRIDGE = ("cut_nats", "cut_postgres", "strand_router")


class EitherGateway(httpx.HTTPTransport):
    """A load balancer that knows nothing of their health."""

    def __init__(self, urls):
        super().__init__()
        self._urls = [httpx.URL(url) for url in urls]

    def handle_request(self, request):
        gateway = random.choice(self._urls)
        request.url = request.url.copy_with(host=gateway.host, port=gateway.port)
        return super().handle_request(request)


class Cluster(Hub):
    """Set up as docs/machines.md says. It also does what a service manager would for PostgreSQL and the routers."""

    def __init__(self, root, network, postgres):
        super().__init__(root, apart=True)
        self.clocks = {}
        self._network, self._postgres = network, postgres
        self._ports = {machine: free_port() for machine in (*NODES, *GATEWAYS)}
        self._cluster_ports = {node: free_port() for node in NODES}
        self._database = postgres.new_database()
        self._secrets = {"BACKLINE_NATS_TOKEN": new_token(), "BACKLINE_TOKEN": new_token()}
        self._joined, self._log_starts, self._fault = [], {}, None
        self.gateways = [f"http://{network.address(gateway)}:{self._ports[gateway]}" for gateway in GATEWAYS]
        self.api.close()
        self.api = httpx.Client(
            base_url=self.url,
            transport=EitherGateway(self.gateways),
            headers={"Authorization": f"Bearer {self._secrets['BACKLINE_TOKEN']}"},
            timeout=100,
            trust_env=False,
        )

    def home_of(self, part):
        return self.root / f"disk-{part}" / ("home/joined" if part in HOSTS else "home")

    def secret(self, part, name):
        return self._secrets[name]

    def start(self, fault=None):
        for node in NODES:  # So that nats-server's own log outlasts its disk.
            (self.home_of(node) / "nats").mkdir(parents=True)
            (self.home_of(node) / "nats/nats.log").symlink_to(self.root / f"{node}-server.log")
        self.launch(fault)
        eventually(lambda: self._is_served() and self._answers(self.gateways[0], "/api/hosts"), START_SECONDS, 0.2)
        for host in HOSTS:
            self._join(host)
        self.launch(fault)
        eventually(self.is_healthy, START_SECONDS, 0.2)

    def _join(self, host):
        addresses = [f"--address={address}" for address in self._nodes_from(host)]
        as_owner = {"BACKLINE_URL": self.gateways[0], "BACKLINE_HOME": str(self.root / "owner"), **self._secrets}
        invite = self.json("host", "add", host, *addresses, environment=as_owner)["invite"]
        subprocess.run(
            [*self._network.prefix(host), sys.executable, "-Pm", "backline", "host", "join"],
            env=self.environment | self._variables(host), input=invite, text=True, stdout=subprocess.DEVNULL,
            check=True,
        )  # fmt: skip
        self._joined.append(host)

    def launch(self, fault=None):
        self._fault = fault
        for machine in (*NODES, *HUB, *self._joined):
            if machine not in self.processes:
                self._start_machine(machine)

    def _start_machine(self, machine):
        only = [] if machine in HOSTS else ["--only", machine.partition("-")[0]]
        with (self.root / f"{machine}.log").open("a") as log:
            self._log_starts[machine] = log.tell()
            self.processes[machine] = subprocess.Popen(
                [*self._network.prefix(machine), sys.executable, "-P", SUPPORT / "faults.py", self._fault, "up", *only],
                env=self.environment | self._variables(machine), cwd=self.root,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip

    def _variables(self, machine):
        network = self._network
        variables = {
            "BACKLINE_HOME": str(self.root / f"disk-{machine}/home"),
            "BACKLINE_NAME": machine,
            "BACKLINE_PORT": str(self._ports.setdefault(machine, free_port())),
            "CLOCK_FILE": str(self.clocks[machine if machine in HOSTS else "hub"].file),
        }
        if machine in NODES:
            peers = [f"{network.address(node)}:{port}" for node, port in self._cluster_ports.items()]
            variables |= {
                "BACKLINE_NATS_TOKEN": self._secrets["BACKLINE_NATS_TOKEN"],
                "BACKLINE_NATS_BIND": network.address(machine),
                "BACKLINE_NATS_PORT": variables.pop("BACKLINE_PORT"),
                "BACKLINE_NATS_CLUSTER": ",".join(peers),
                "BACKLINE_NATS_CLUSTER_PORT": str(self._cluster_ports[machine]),
            }
        elif machine in HUB:
            database = httpx.URL(self._database)
            variables |= self._secrets | {
                "BACKLINE_NATS_URL": ",".join(f"tls://{address}" for address in self._nodes_from(machine)),
                "BACKLINE_NATS_REPLICAS": "3",
                "BACKLINE_DATABASE_URL": self._database.replace(
                    database.netloc.decode(), network.route(machine, "postgres", database.port)
                ),
            }
        if machine in GATEWAYS:
            url = self.gateways[GATEWAYS.index(machine)]
            variables |= {"BACKLINE_BIND": network.address(machine), "BACKLINE_URL": url}
        return variables

    def _nodes_from(self, machine):
        return [self._network.route(machine, node, self._ports[node]) for node in NODES]

    def _has_logged(self, machine, text):
        """Since it last started."""
        with (self.root / f"{machine}.log").open("rb") as log:
            log.seek(self._log_starts[machine])
            return text.encode() in log.read()

    def leading_router(self):
        """None while a router that has been replaced is yet to find that out."""
        leaders = self.leaders()
        return leaders[0] if len(leaders) == 1 else None

    def leaders(self):
        return [router for router in ROUTERS if self._has_logged(router, json.dumps("ready"))]

    def _is_served(self):
        if self._postgres.process.poll() is not None:  # It gives up if it cannot recover, as on a full disk.
            self._postgres.launch()
        for machine, process in list(self.processes.items()):
            if process.poll() is not None:
                assert machine in ROUTERS and self._has_logged(machine, "took over"), f"{machine} has ended"
                self._start_machine(machine)
        leader = self.leading_router()
        return leader and all(self._has_logged(router, "Standing by") for router in ROUTERS if router != leader)

    def _answers(self, gateway, path):
        with suppress(httpx.TransportError):
            response = httpx.get(gateway + path, headers=self.api.headers, timeout=10, trust_env=False, verify=False)
            return response.status_code == 200 and response.json()
        return None

    def is_healthy(self):
        """Every machine has its part again, the spare ones too."""
        return (
            self._is_served()
            and all(self._answers(gateway, "/health") for gateway in self.gateways)
            and (hosts := self._answers(self.gateways[0], "/api/hosts"))
            and [host["state"] for host in hosts["items"]] == ["answering"] * len(HOSTS)
        )

    def close(self):
        # On a starved machine, a clean stop can outlast any patience.
        if services := [machine for machine in self.processes if machine not in NODES]:
            self.kill(*services)
        super().close()

    def agent(self, name, inbox_only=None, **script):
        """Its host has the number that ends its name, or is the first."""
        folder, host = self.folder(name), HOSTS[name.endswith("2")]
        (folder / "standin.json").write_text(json.dumps(script))
        return Agent(self, self.call("POST", "/api/agents", dir=str(folder), host=host, inbox_only=inbox_only))


class Machines(Processes):
    kinds = (
        *KINDS_APART,
        *("kill_postgres", "kill_everything", "fill_nats_disk", "fill_postgres_disk", *NEED_THE_BRIDGE),
    )
    namespaces = ("mount", "net")

    def __init__(self, root, plant, cleanup):
        super().__init__(plant, cleanup)
        root.chmod(0o711)  # PostgreSQL may run as another user.
        self._watched = HOSTS
        self._bridged = "net" in namespaces.entered()
        self._network = network = self._own((Bridged if self._bridged else Loopback)(MACHINES))
        self._disks = {machine: self._own(Disk(root / f"disk-{machine}")) for machine in MACHINES}
        self._postgres = self._own(
            Postgres(self._disks["postgres"].folder, network.address("postgres"), network.prefix("postgres"))
        )
        self.hub = Cluster(root, network, self._postgres)
        self.hub.clocks = {
            "hub": ClockFile(root / "clock"),
            **{host: self._own(Clock(self.hub, host)) for host in HOSTS},
        }
        self._own(self.hub)

    def cannot(self):
        reason = "network namespaces are not allowed, or iproute2 is missing, so the other links were on loopback"
        return super().cannot() | dict.fromkeys(() if self._bridged else NEED_THE_BRIDGE, reason)

    def transport(self):
        return EitherGateway(self.hub.gateways)

    def strike(self, kind, choose):
        self._watched = HOSTS
        return super().strike(kind, choose)

    def _part(self, role, choose):
        """A fault on a host is aimed at a delivery on that host."""
        machine = choose.choice(self.hub.leaders() if role == "router" else BY_ROLE[role])
        if machine in HOSTS:
            self._watched = (machine,)
        return machine

    def _linked(self, choose):
        return self._part(choose.choice(["gateway", "router", *SINGLE, "terminal", "terminal"]), choose)

    def _one_node_or_all(self, choose):
        return choose.choice([NODES, [choose.choice(NODES)]])

    def _clock(self, choose):
        return self.hub.clocks[choose.choice(["hub", *HOSTS])]

    def kill_hub(self, choose):
        return self._killed(*HUB)

    def kill_postgres(self, choose):
        return between(self._postgres.kill, self._postgres.launch)

    def kill_everything(self, choose):
        return _together(self.kill_postgres(choose), self._killed())

    def wipe_nats(self, choose):
        return self._wiped(*self._one_node_or_all(choose))

    def fill_disk(self, choose):
        return self._disks[self._part("terminal", choose)].about_to_fill()

    def fill_nats_disk(self, choose):
        return _together(*(self._disks[node].about_to_fill() for node in self._one_node_or_all(choose)))

    def fill_postgres_disk(self, choose):
        return self._disks["postgres"].about_to_fill()

    def cut_link(self, choose):
        return self._network.cut(self._linked(choose))

    def cut_nats(self, choose):
        return self._network.cut(self._part("nats", choose))

    def cut_postgres(self, choose):
        return self._network.cut("postgres")

    @contextmanager
    def strand_router(self, choose):
        """It is cut off until the standby has taken over, and comes back believing that it leads."""
        with self._network.cut(self._part("router", choose)):
            yield
            deadline = time.monotonic() + STUCK_SECONDS
            while self.hub.leading_router():
                if time.monotonic() > deadline:
                    raise Stuck("the standby did not take over")
                time.sleep(0.1)

    def delay_link(self, choose):
        return self._network.delayed(self._linked(choose), choose.choice(DELAYS))


@contextmanager
def _together(*faults):
    with ExitStack() as struck:
        for fault in faults:
            struck.enter_context(fault)
        yield
