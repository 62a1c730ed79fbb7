import subprocess
from pathlib import Path

from tests.support.waiting import eventually


def write_skill(folder, tags=""):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: About {folder.name}\n{tags}\n---\nBody\n")
    return folder


def git(hub, folder, *words):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", folder, *words]
    return subprocess.run(command, env=hub.environment, capture_output=True, text=True, check=True).stdout


def seen(folder):
    return sorted(path.parent.name for path in folder.glob("*/SKILL.md"))


def store(hub):
    return Path(hub.environment["HOME"], "skills")


def test_skills_follow_their_tags_and_leave_git_clean(any_hub):
    hub, project = any_hub, any_hub.folder("app")
    write_skill(project / ".agents" / "skills" / "deploy")
    git(hub, project, "init"), git(hub, project, "add", "."), git(hub, project, "commit", "-m", "Start")
    (exclude := project / ".git" / "info" / "exclude").write_text("standin.log\n")
    hub.run("skills", "add", write_skill(hub.root / "lint"), "--tag", "ALL")
    hub.run("skills", "add", write_skill(hub.root / "css [2]", "tags: [web]") / "SKILL.md")
    write_skill(store(hub) / "deploy", "tags: [all]")

    hub.agent()
    linked = project / ".claude" / "skills"
    assert seen(linked) == ["deploy", "lint"]
    assert (linked / "deploy").resolve() == project / ".agents" / "skills" / "deploy"
    hub.run("agent", "tag", "app", "web")
    assert seen(linked) == ["css [2]", "deploy", "lint"]
    assert git(hub, project, "status", "--porcelain") == ""

    assert hub.json("skills", "tag", "Lint", "all", "--remove")["agents"] == []
    assert hub.json("skills", "tag", "lint", "agent:App")["agents"] == ["app"]
    removed = hub.json("skills", "remove", "lint")
    assert seen(linked) == ["css [2]", "deploy"] and Path(removed["path"], "SKILL.md").exists()

    hub.run("agent", "stop", "app"), hub.run("agent", "forget", "app")
    assert not (project / ".claude").exists() and exclude.read_text() == "standin.log\n"
    assert git(hub, project, "status", "--porcelain") == ""


def test_a_change_by_hand_is_linked_and_a_broken_skill_is_named(hub):
    hub.set("timing.monitor_interval_seconds", 0.1)
    linked = hub.agent().folder / ".claude" / "skills"
    write_skill(store(hub) / "broken", "tags: [all")
    write_skill(store(hub) / "lint", "tags:\n  - all")
    eventually(lambda: seen(linked) == ["lint"])
    assert "Skipped broken: its SKILL.md is not valid YAML" in hub.run("skills", "list").stdout
    assert "skill broken" in hub.run("doctor", check=False).stdout


def test_what_the_project_puts_in_a_links_place_is_its_own(hub):
    project = hub.folder("app")
    git(hub, project, "init")
    hub.run("skills", "add", write_skill(hub.root / "lint"), "--tag", "all")
    hub.agent()
    (place := project / ".claude" / "skills" / "lint").unlink()
    write_skill(place)
    assert ".claude" in git(hub, project, "status", "--porcelain")
    hub.run("skills", "remove", "lint")
    assert (place / "SKILL.md").is_file()


def test_links_stay_out_of_a_repository_that_is_started_later(hub):
    hub.run("skills", "add", write_skill(hub.root / "lint"), "--tag", "Straße")
    project = hub.agent().folder
    hub.run("agent", "tag", "app", "Straße")
    git(hub, project, "init")
    assert seen(project / ".claude" / "skills") == ["lint"]
    assert ".claude" not in git(hub, project, "status", "--porcelain")
    hub.run("skills", "remove", "lint")
    assert not (project / ".claude").exists()


def test_nothing_is_linked_outside_the_project(hub):
    (own := Path(hub.environment["HOME"], ".claude")).mkdir()
    (hub.folder("app") / ".claude").symlink_to(own)
    hub.run("skills", "add", write_skill(hub.root / "lint"), "--tag", "all")
    hub.agent()
    assert not (own / "skills").exists()
    assert "not the project's own folder" in hub.run("skills", "list").stdout


def test_mistakes_change_nothing(hub):
    source = write_skill(hub.root / "lint")
    assert "no SKILL.md" in hub.refusal("skills", "add", hub.folder("empty"))
    assert "not a folder" in hub.refusal("skills", "add", hub.root / "missing")
    assert "nobody gets it" in hub.run("skills", "add", source).stdout
    assert "--replace" in hub.refusal("skills", "add", source)
    assert "The nearest: lint" in hub.refusal("skills", "tag", "lnit", "all")
    assert "tags" in hub.refusal("skills", "tag", "lint", "a b")
    hub.run("skills", "tag", "lint", "web,api")
    assert hub.json("skills", "add", source, "--replace")["tags"] == ["web", "api"]
    as_agent = {"BACKLINE_TOKEN": hub.agent(inbox_only=True).token()}
    assert "Only the owner" in hub.refusal("skills", "remove", "lint", environment=as_agent)
