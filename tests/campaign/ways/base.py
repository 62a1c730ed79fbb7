"""A way to run a hub, with the faults that it can suffer.

A fault is a context manager: it strikes on entry, and is undone on exit. The method named after its kind does
whatever takes time, so that entering the result is instant.
"""

from contextlib import contextmanager

import httpx

from shared.config import SERVICES
from tests.support.person import attached

# Longer than an uncertain message takes to be noticed, and shorter than the safety sweep.
STUCK_SECONDS = 45
# For a dozen processes to start on a loaded machine.
START_SECONDS = 300
CLOCK_KINDS = ("clock_forwards", "clock_backwards")
CLOCK_STEPS = (5, 90, 3600, 86400)
DELAYS = (0.05, 0.3, 1.5)
COMMON_KINDS = (
    *("kill_hub", "kill_nats", "kill_tmux_client", "wipe_nats", "pause_service", "pause_nats", "pause_tmux"),
    *("fill_disk", *CLOCK_KINDS),
)
KINDS_APART = (*COMMON_KINDS, *(f"kill_{service}" for service in SERVICES), "cut_link", "delay_link")


class Stuck(Exception):
    pass


class Way:
    """Each also has `hub`, `start`, `kill_service`, `delivery_marks` and a method for each other kind.

    It is made from a scratch folder, a defect to plant, and an `ExitStack` that ends whatever it starts.
    """

    kinds = COMMON_KINDS
    namespaces = ()
    """The private ones that the campaign should run in, if it may."""
    runs_real_clis = False

    def cannot(self):
        """The kinds that this machine does not allow, and why."""
        return {}

    def strike(self, kind, choose):
        if (service := kind.removeprefix("kill_")) in SERVICES:
            return self.kill_service(service, choose)
        return getattr(self, kind)(choose)

    def restarted_at(self, fault_ended):
        """When the killed hub was started again."""
        return fault_ended

    def transport(self):
        """How a sender reaches the gateway."""
        return httpx.HTTPTransport()

    def attach(self, agent):
        return attached(agent, through_the_hub=False)

    def clock_forwards(self, choose):
        return done(self._clock(choose).step, choose.choice(CLOCK_STEPS))

    def clock_backwards(self, choose):
        return done(self._clock(choose).step, -choose.choice(CLOCK_STEPS))

    def _clock(self, choose):
        return self.clock


@contextmanager
def done(action, *arguments):
    """A fault that the campaign does not undo."""
    action(*arguments)
    yield


@contextmanager
def between(strike, undo):
    strike()
    try:
        yield
    finally:
        undo()
