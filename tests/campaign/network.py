"""The network between machines: namespaces on a bridge or, where those are not allowed, links on loopback."""

import fcntl
import select
import socket
import struct
import subprocess
import threading
import time
from collections import deque
from contextlib import ExitStack, contextmanager

from tests.campaign.links import Link

BRIDGE = "campaign"
_SIOCBRADDIF, _SIOCBRDELIF = 0x89A2, 0x89A3
_SOL_PACKET, _PACKET_VNET_HDR, _EVERY_PROTOCOL = 263, 15, 3


class Bridged:
    """Only for a process in a private network namespace, which gets the bridge."""

    def __init__(self, machines):
        self._addresses = {machine: f"10.71.30.{number}" for number, machine in enumerate(machines, 10)}
        _ip(
            "link set lo up",
            f"link add name {BRIDGE} type bridge",
            f"address add 10.71.30.1/24 dev {BRIDGE}",
            f"link set dev {BRIDGE} address 02:00:00:00:00:01 up",  # Or it would change with its ports.
            "link add name detour-in up type veth peer name detour-out",
            "link set dev detour-out up",
        )
        self._holders = {}
        for machine in machines:
            self._add(machine)

    def _add(self, machine):
        # The namespace lasts while a process is in it, and this one ends with our pipe.
        holder = self._holders[machine] = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        holder.stdout.readline()
        _ip(f"link add name {machine} up master {BRIDGE} type veth peer name eth0 netns {holder.pid}")
        address = f"address add {self.address(machine)}/24 dev eth0"
        _ip("link set lo up", address, "link set eth0 up", prefix=self.prefix(machine))

    def address(self, machine):
        return self._addresses[machine]

    def prefix(self, machine):
        """Runs a command there."""
        return ["nsenter", "--net", "--target", str(self._holders[machine].pid)]

    def route(self, source, target, port):
        """What `source` connects to, for this port of `target`."""
        return f"{self.address(target)}:{port}"

    @contextmanager
    def cut(self, machine):
        """Its packets vanish, and nobody is told."""
        _plug(machine, _SIOCBRDELIF)
        try:
            yield
        finally:
            _plug(machine, _SIOCBRADDIF)

    @contextmanager
    def delayed(self, machine, seconds):
        """Its frames take a detour through this process, since not every kernel has netem."""
        with self.cut(machine), _frames(machine) as near, _frames("detour-in") as far:
            over = threading.Event()
            carrier = threading.Thread(target=_carry, args=({near: far, far: near}, seconds, over))
            carrier.start()
            _plug("detour-out", _SIOCBRADDIF)
            try:
                yield
            finally:
                over.set()
                carrier.join()
                _plug("detour-out", _SIOCBRDELIF)

    def close(self):
        for holder in self._holders.values():
            holder.communicate()


def _ip(*commands, prefix=()):
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _plug(interface, request):
    """Not by `ip`, which takes longer to start than a delivery lasts."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, request, struct.pack("16si20x", BRIDGE.encode(), socket.if_nametoindex(interface)))


def _frames(interface):
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    # A veth leaves checksums and segmenting undone, and this header says so to the other side.
    end.setsockopt(_SOL_PACKET, _PACKET_VNET_HDR, 1)
    end.bind((interface, _EVERY_PROTOCOL))
    return end


def _carry(opposite, seconds, over):
    on_the_way = deque()
    while not over.is_set():
        for end in select.select(opposite, [], [], 0.005)[0]:
            frame, (_, _, direction, *_) = end.recvfrom(1 << 17)
            if direction != socket.PACKET_OUTGOING:
                on_the_way.append((time.monotonic() + seconds, opposite[end], frame))
        while on_the_way and on_the_way[0][0] <= time.monotonic():
            _, end, frame = on_the_way.popleft()
            end.send(frame)
    for _, end, frame in on_the_way:
        end.send(frame)


class Loopback:
    """Only the connections that were given a `route` can be cut or delayed."""

    def __init__(self, machines):
        self._links = {machine: {} for machine in machines}

    def address(self, machine):
        return "127.0.0.1"

    def prefix(self, machine):
        return []

    def route(self, source, target, port):
        if port not in self._links[source]:
            self._links[source][port] = Link(port)
        return f"127.0.0.1:{self._links[source][port].port}"

    @contextmanager
    def cut(self, machine):
        with ExitStack() as undo:
            for link in self._links[machine].values():
                link.cut()
                undo.callback(link.mend)
            yield

    @contextmanager
    def delayed(self, machine, seconds):
        with ExitStack() as undo:
            for link in self._links[machine].values():
                link.slow(seconds)
                undo.callback(link.slow, 0)
            yield

    def close(self):
        for links in self._links.values():
            for link in links.values():
                link.close()
