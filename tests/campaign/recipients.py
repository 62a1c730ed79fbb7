"""The receiving agents, and their own account of what reached them."""

import json
import re
import time

from tests.campaign.checker import Prompt
from tests.support import real_clis
from tests.support.standin_model import Handler, StandinModel


class Standins:
    """What a stand-in logs as submitted is the truth."""

    names = ("attended-1", "attended-2", "alone-1", "alone-2")

    def __init__(self, hub):
        self._hub, self._logs, self._prompts = hub, {}, []

    def start(self):
        agents = [
            self._hub.agent(name, transcript=True, log_input=False, turn_seconds=0.02 * (number % 2))
            for number, name in enumerate(self.names)
        ]
        self._logs = {agent.name: (agent.folder / "standin.log").open("rb") for agent in agents}
        return agents

    def prompts(self):
        for name, log in self._logs.items():
            while (line := log.readline()).endswith(b"\n"):
                if (event := json.loads(line))["event"] == "submit":
                    self._prompts.append(Prompt(name, event["text"], event["at"]))
            log.seek(-len(line), 1)
        return self._prompts

    def close(self):
        for log in self._logs.values():
            log.close()


class RealClis:
    """What the model is asked is the truth."""

    names = ("attended-1", "alone-1")

    def __init__(self, hub, runtime):
        self._hub, self._runtime, self._model = hub, runtime, StandinModel()
        prompts = self._prompts = []

        class Recording(Handler):
            def directive(self, runtime, request, prompt):
                agent = re.search(r"You are the agent `([\w-]+)`", json.dumps(request))[1]
                prompts.append(Prompt(agent, prompt, time.time()))
                return None, ""

        self._model.RequestHandlerClass = Recording
        trusted = [hub.folder(name) for name in self.names]
        hub.environment |= real_clis.install(hub.root / "bin", hub.root / "user", self._model.url, trusted)

    def start(self):
        return [self._hub.agent(name, runtime=self._runtime) for name in self.names]

    def prompts(self):
        return self._prompts

    def close(self):
        self._model.shutdown()
        self._model.server_close()
