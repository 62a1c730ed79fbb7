"""Every scenario on every real CLI, in one launch each, against the table in docs/runtimes.md."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from backline.hub import programs
from backline.trial import homes, proof
from backline.trial.model import StandinModel
from services.terminal.runtimes import runtimes
from tests.real.scenarios import LONG, SCENARIOS, Trial, asks, body
from tests.support import real_clis
from tests.support.hub import BACKLINE, write_script
from tests.support.waiting import eventually

pytestmark = [pytest.mark.real, pytest.mark.timeout(1500)]
CLIS = list(real_clis.PROGRAMS)
DOCS = (Path(__file__).parents[2] / "docs" / "runtimes.md").read_text()


def documented(heading):
    """The table under this heading, by column and then by row."""
    table = re.search(rf"(?m)^## {heading}\n(?:.*\n)*?((?:\|.*\n)+)", DOCS)[1]
    (_, *names), _, *rows = [[cell.strip() for cell in row.strip("|").split("|")] for row in table.splitlines()]
    return {name.strip("`"): {row[0]: row[at] for row in rows} for at, name in enumerate(names, 1)}


def start(hub, model, names):
    trusted = [hub.folder(name) for name in names]
    hub.environment |= real_clis.install(hub.root / "bin", hub.root / "user", model.url, trusted, names)
    hub.start()
    hub.set("timing.confirm_timeout_seconds", LONG)
    hub.sockets.add(str(hub.home / "terminal" / "tmux.sock"))  # So that a start that fails leaves nothing running.
    return hub


@pytest.mark.parametrize("runtime", CLIS)
def test_it_does_what_the_docs_say(new_hub, model, runtime):
    trial = Trial(start(new_hub, model, [runtime]), model, runtime)
    # Claude Code keeps its own counters in the one file that is left out.
    files = [path for path in (new_hub.root / "user").rglob("*") if path.is_file() and path.name != ".claude.json"]
    settings = {path: path.read_text() for path in files}
    try:
        observed = {row: scenario(trial) for row, scenario in SCENARIOS.items()}
    finally:
        print(new_hub.run("agent", "peek", trial.agent.name if trial.agent else runtime, check=False).stdout)
    assert observed == documented("What each can do")[runtime]
    for path, before in settings.items():
        assert path.read_text().startswith(before) and "backline" not in path.read_text().removeprefix(before)


def test_the_options_in_the_docs():
    def cells(runtime):
        return {
            "Tested version": runtime.tested_version or "none",
            **{f"`--{option}`": "yes" if option in runtime.takes else "no" for option in ("model", "effort")},
            "A profile's config folder": "yes" if "config" in runtime.takes else "no",
            "A profile's endpoint": "yes" if "endpoint" in runtime.takes else "no",
            "`--permission-mode`, besides `ask`": ", ".join(f"`{mode}`" for mode in list(runtime.permission_modes)[1:]),
        }

    assert documented("Options") == {name: cells(runtime) for name, runtime in runtimes().items() if runtime.pasted}
    pinned = "".join(path.read_text() for path in (Path(__file__).parents[1] / "clis").glob("*.*"))
    assert all(runtimes()[name].tested_version in pinned for name in CLIS)


# Each one's config folder in a home, the path of its API, and a model that is not its default.
PROFILES = {
    "claude": (".", "", "claude-sonnet-4-6"),
    "codex": (".codex", "/v1", None),
    "gemini": (".", "", "gemini-2.5-pro"),
    "opencode": (".config/opencode", "/v1", "standin/other"),
    "aider": (None, "/v1", "openai/other"),
}


def test_a_message_passes_round_a_ring_of_all_five(new_hub, model):
    """Each runs on a profile, so all that the hub's own environment points to must stay unused."""
    with StandinModel() as unused:
        hub, second_home = start(new_hub, unused, CLIS), new_hub.root / "second"
        variables = homes.prepare(CLIS, second_home, unused.url, [hub.folder(name) for name in CLIS])
        keys = {name: value for name, value in variables.items() if name.endswith("_KEY")}
        for name, (config, api, chosen) in PROFILES.items():
            config_dir = str(second_home / config) if config else ""
            hub.call("PUT", f"/api/profiles/{name}", config_dir=config_dir, endpoint=model.url + api, env=keys)
            options = [*(["--model", chosen] if chosen else []), *(["--effort", "low"] if name != "gemini" else [])]
            agent = hub.agent_by_command(name, "--runtime", name, "--profile", name, *options)
            agent.until(condition="ready", within=LONG)

        onward = [*CLIS[1:], CLIS[0]]
        hub.run("tell", CLIS[0], "".join(f"%%tell {name} " for name in onward) + "round")
        (offer,) = eventually(lambda: asks(hub), 3 * LONG, every=0.2)
        assert offer["agent"] == "aider" and "backline tell claude round" in offer["text"]
        hub.run("agent", "approve", "aider")
        eventually(lambda: len(model.turns) == 6, LONG)

    hops = [(re.search(r"from:(\w+)", turn.prompt)[1], turn.runtime) for turn in model.turns]
    assert hops == [("owner", "claude"), *zip(CLIS, onward, strict=True)]
    assert body(model.turns[-1].prompt) == "round" and unused.turns == []
    for name, (_, _, chosen) in PROFILES.items():
        assert not chosen or model.last_request[name]["model"] == chosen.rpartition("/")[2]
    assert [name for name in CLIS if re.search(r"effort': 'low'", str(model.last_request[name]))] == [
        name for name in CLIS if name != "gemini"
    ]
    assert list(second_home.glob("projects/*/*.jsonl")) and list(second_home.glob(".codex/sessions/*"))


@pytest.fixture
def bin_folder(tmp_path, monkeypatch):
    """The only CLIs that a trial can find are those put here."""
    for name in ("tmux", "perl", "nats-server", "sh", "bash", "env", "touch", "rm"):
        (tmp_path / name).symlink_to(programs.find(name))
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def doctor(bin_folder, *options):
    home = bin_folder / "user"
    environment = {"PATH": str(bin_folder), "HOME": str(home), "LANG": "C.UTF-8"}
    done = subprocess.run([BACKLINE, "doctor", *options], env=environment, capture_output=True, text=True)
    assert not list(home.glob("*"))
    return done


def test_doctor_proves_delivery(bin_folder):
    write_script(bin_folder / "claude", [real_clis.program("claude")])
    done = doctor(bin_folder, "--runtime", "Claude", "--json")
    assert done.returncode == 0, done
    checks = json.loads(done.stdout)["items"]
    assert [check for check in checks if not check["ok"]] == []
    assert checks[0]["detail"].startswith(f"version {runtimes()['claude'].tested_version};")
    assert [check["name"].split()[-1] for check in checks[1:]] == ["start", "deliver", "busy", "draft", "dialog"]


def test_doctor_names_what_stops_a_proof(bin_folder):
    missing, unverified = (doctor(bin_folder, "--runtime", name) for name in ("codex", "deepcode"))
    assert missing.returncode == 1 and "npm install" in missing.stdout
    assert unverified.returncode and "unverified" in unverified.stderr
    write_script(bin_folder / "codex", ["/bin/sh", "-c", "echo 9.9.9; exit 3"])
    version, started = proof.prove("codex")
    assert "9.9.9" in version["detail"] and not started["ok"] and "status 3" in started["detail"]
