"""A post to 20 running members: `python -m benchmarks.rooms`. docs/rooms.md has the method."""

import time
from contextlib import redirect_stdout
from statistics import median

from benchmarks.standin import Standin
from tests.conftest import scratch_hub

MEMBERS, ROUNDS, WARM_UP = 20, 15, 2


def one_post(hub, agents, text):
    """Seconds until it is answered, until half of the members have submitted it, and until all have."""
    for agent in agents:
        agent.until(state="idle", condition="ready")
    time.sleep(0.5)  # The last round's replies are still being recorded.
    began = time.time()
    hub.call("POST", "/api/rooms/staff/posts", text=text)
    answered = time.time()
    time.sleep(0.5)  # Reading the logs meanwhile would take a core from the hub.
    members = [Standin(agent.folder) for agent in agents]
    submitted = [member.until_submitted(text) for member in members]
    for member in members:
        member.until_turns_end()
    return answered - began, median(submitted) - began, max(submitted) - began


def main():
    with redirect_stdout(None), scratch_hub() as hub:  # The hub's log.
        agents = [hub.start().agent(f"member-{number}") for number in range(MEMBERS)]
        hub.call("POST", "/api/rooms", name="staff", members=[agent.name for agent in agents])
        rounds = [one_post(hub, agents, f"post {number}") for number in range(WARM_UP + ROUNDS)][WARM_UP:]
    print("| Until | Median | Slowest |\n|---|---|---|")
    names = "The post is answered, and in every queue", "Half of the members have submitted it", "All have"
    for name, *seconds in zip(names, *rounds, strict=True):
        print(f"| {name} | {median(seconds) * 1000:.0f} ms | {max(seconds) * 1000:.0f} ms |")


if __name__ == "__main__":
    main()
