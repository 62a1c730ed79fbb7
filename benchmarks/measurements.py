"""Each function takes a new, unstarted hub, checks that the work was done, and returns its figures by name."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

from tests.support.waiting import eventually

SWEEP_SECONDS = 60  # Both hubs' default period for their background check.


def post(hub):
    """The agents take turns, because by default the peer leaves an agent alone for 5 s after each of its turns."""
    agents, samples = hub.standins(20), []
    for number, agent in zip(range(101), itertools.cycle(agents)):
        hub.until_ready(agent.name)
        began = hub.send(agent.name, text := f"message {number}")
        samples.append(agent.until_submitted(text) - began)
        agent.until_turns_end()
    warm = samples[1:]
    return {"post_median": median(warm), "post_p99": quantiles(warm, n=100, method="inclusive")[-1]}


def turn(hub, within=30):
    (agent,), samples = hub.standins(1), []
    hub.hold(agent)
    for number in range(count := 10):
        hub.send(agent.name, text := f"%%hold {number}")
        # Turns of different lengths end at every phase of a hub's once-a-second check.
        time.sleep(0.1 + number / count)
        ended = agent.release()
        samples.append(agent.until_submitted(text, within) - ended)
        eventually(lambda: hub.inspect(agent.name)["state"] == "busy")
    assert min(samples) > 0, "a message was submitted during a turn"
    return {"turn": median(samples)}


def drain(hub, within=180):
    (agent,) = hub.standins(1)
    hub.hold(agent)
    texts = [f"message {number}" for number in range(50)]
    for text in texts:
        hub.send(agent.name, text)
    assert hub.count_waiting() == len(texts)
    ended = agent.release()
    agent.until_submitted(texts[-1], within)
    times = [agent.submitted_at(text) for text in texts]
    assert all(times) and times == sorted(times), "a message was lost or out of order"
    return {"drain": times[-1] - ended}


def accepts(hub):
    """Each client writes to a busy agent of its own, as the peer takes one message at a time for an agent."""
    agents, numbers = hub.standins(16), itertools.count()

    def client(agent, deadline):
        accepted = 0
        with hub.connect() as connection:
            while time.perf_counter() < deadline:
                hub.post(connection, agent.name, f"message {next(numbers)}")
                accepted += 1
        return accepted

    def rate(clients, seconds):
        began = time.perf_counter()
        accepted = sum(pool.map(client, agents[:clients], itertools.repeat(began + seconds)))
        return accepted / (time.perf_counter() - began)

    with ThreadPoolExecutor(len(agents)) as pool:
        list(pool.map(hub.hold, agents))
        rate(16, 0.3)
        figures = {"accepts_1": rate(1, 2), "accepts_16": rate(16, 3)}
    hub.crash()
    hub.start()
    sent, stored = next(numbers), hub.count_waiting()
    assert stored == sent, f"{sent} were accepted, and {stored} outlived a crash"
    return figures


def fanout(hub):
    agents, samples = hub.standins(20), []
    names = [agent.name for agent in agents]
    with ThreadPoolExecutor(len(agents)) as pool:
        for number in range(3):
            hub.until_ready(*names)
            began = min(pool.map(hub.send, names, itertools.repeat(text := f"message {number}")))
            samples.append(max(agent.until_submitted(text) for agent in agents) - began)
            for agent in agents:
                agent.until_turns_end()
    return {"fanout": median(samples)}


def commands(hub):
    """Each round has an agent of its own. The first is not counted, as it fills the bytecode and file caches."""
    agents, samples = hub.standins(4), {"tell": [], "status": [], "help": []}
    for agent in agents:
        hub.until_ready(agent.name)
        samples["tell"].append(hub.run("tell", agent.name, "hello")[0])
        agent.until_submitted("hello")
        agent.until_turns_end()
        for figure, word, expected in (("status", "status", agent.name), ("help", "--help", "tell")):
            seconds, output = hub.run(word)
            assert expected in output, output
            samples[figure].append(seconds)
    return {figure: median(seconds[1:]) for figure, seconds in samples.items()}


def hook(hub):
    agents = hub.standins(5)

    def until_told_by_hook(agent, state):
        seen = eventually(lambda: (now := hub.inspect(agent.name))["state"] == state and now)
        assert "hook" in str(seen["evidence"]).lower(), seen

    for agent in agents:
        hub.send(agent.name, "%%hold")
        eventually(lambda agent=agent: agent.hook_seconds("UserPromptSubmit"))
        until_told_by_hook(agent, "busy")
        agent.release()
        agent.until_turns_end()
        until_told_by_hook(agent, "idle")
    calls = [agent.hook_seconds(name) for agent in agents for name in ("UserPromptSubmit", "Stop")]
    return {"hook": median(itertools.chain(*calls))}


def dead(hub):
    """The next agent is killed once the last is reported, or 5 s on, which spreads the deaths over one sweep."""
    agents, killed, delays = hub.standins(11), {}, {}
    hub.watch_for_deaths([agent.name for agent in agents])
    # The peer reports only agents that a sweep has seen alive, and it sweeps as it starts.
    hub.stop()
    hub.start()
    time.sleep(3)

    def wait_for_alerts(seconds):
        deadline = time.perf_counter() + seconds
        while len(delays) < len(killed) and time.perf_counter() < deadline:
            text, now = " ".join(hub.alerts()), time.perf_counter()
            delays.update({name: now - at for name, at in killed.items() if name in text and name not in delays})
            time.sleep(0.005 + (now - max(killed.values())) / 50)  # Fine enough for the delay, and a light load.

    assert not hub.alerts()
    for agent in agents:
        killed[agent.name] = time.perf_counter()
        agent.kill()
        wait_for_alerts(5)
    wait_for_alerts(SWEEP_SECONDS + 10)
    assert len(delays) == len(agents), f"only {sorted(delays)} were reported"
    return {"dead": median(delays.values())}


def idle(hub):
    """The window holds exactly one sweep. CPU time includes that of helpers which have already exited."""
    agents = hub.standins(50)

    def cpu_seconds():
        times = [process.cpu_times() for process in hub.processes()]
        return sum(used.user + used.system + used.children_user + used.children_system for used in times)

    time.sleep(1)
    before = cpu_seconds()
    time.sleep(SWEEP_SECONDS)
    used = cpu_seconds() - before
    memory = sum(process.memory_full_info().pss for process in hub.processes())
    assert all(hub.inspect(agent.name)["state"] == "idle" for agent in agents)
    return {"idle_cpu": used / SWEEP_SECONDS, "memory": memory}


def start(hub):
    """The very first start, which creates the home and its databases, is not counted."""
    hub.start()
    samples = []
    for _ in range(3):
        hub.stop()
        samples.append(hub.start())
        assert hub.call("GET", "/api/agents")["items"] == []
    return {"start": median(samples)}
