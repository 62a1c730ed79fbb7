"""The links by which a project's CLIs see skills. Only links that this hub made are ever changed."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from services.terminal.host import output_of
from services.terminal.runtimes import runtimes
from services.terminal.skill_store import FILE
from shared.contracts.skills import Learner, LinkSkills, SkillView, spelled
from shared.secrets import write_private

Links = dict[str, str]
"""Each link's full path, and its target."""


def receives(agent: Learner, skill: SkillView) -> bool:
    names = set(map(spelled, ("all", f"agent:{agent.name}", *agent.tags)))
    return bool(_folders(agent.runtime)) and not skill.problem and not names.isdisjoint(skill.tags)


def _folders(runtime: str) -> tuple[str, ...]:
    return runtimes()[runtime].skill_folders if runtime in runtimes() else ()


class Linker:
    def __init__(self, record: Path) -> None:
        self._record = record

    def update(self, request: LinkSkills, skills: list[SkillView]) -> list[str]:
        """Returns what could not be done."""
        made: dict[str, Links] = json.loads(self._record.read_text()) if self._record.exists() else {}
        projects: defaultdict[str, list[Learner]] = defaultdict(list)
        for agent in request.agents:
            projects[agent.dir].append(agent)
        problems: list[str] = []
        for folder in [request.dir] if request.dir else sorted({*made, *projects}):
            project, recorded = Path(folder), made.get(folder, {})
            try:
                ours = {link: target for link, target in recorded.items() if _target(link) == target}
                wanted = _plan(project, projects[folder], skills, ours, problems) if project.is_dir() else {}
                if not wanted == ours == recorded:
                    # Noted before they exist, so that a crash leaves no link that looks like the project's own.
                    self._save(made, folder, ours | wanted)
                    self._change(project, ours, wanted)
                    self._save(made, folder, wanted)
            except (OSError, RuntimeError) as error:
                problems.append(f"{project}: {getattr(error, 'strerror', error)}")
        return problems

    def _save(self, made: dict[str, Links], folder: str, links: Links) -> None:
        made[folder] = links
        write_private(self._record, json.dumps({folder: links for folder, links in made.items() if links}))

    def _change(self, project: Path, ours: Links, wanted: Links) -> None:
        for link, _ in ours.items() - wanted.items():
            Path(link).unlink()
        self._hide_from_git(project, ours, wanted)
        for link in ours.keys() - wanted.keys():
            with suppress(OSError):
                for emptied in Path(link).relative_to(project).parents[:-1]:
                    (project / emptied).rmdir()
        for link, target in wanted.items() - ours.items():
            Path(link).parent.mkdir(parents=True, exist_ok=True)
            Path(link).symlink_to(target)

    def _hide_from_git(self, project: Path, before: Links, links: Links) -> None:
        """With no repository yet, a .gitignore beside the links hides them from the one that an agent may start."""
        # Worktrees share an exclude file, and so may two hubs.
        mark = f"# Backline's skill links {sha256(os.fsencode(f'{self._record} {project}')).hexdigest()[:8]}"
        said = output_of("git", "-C", str(project), "rev-parse", "--show-toplevel", "--git-path", "info/exclude")
        top, in_a_repository, exclude = said.partition("\n")
        if in_a_repository:
            _list_in((project / exclude).resolve(), mark, [os.path.relpath(link, top) for link in links])
        for folder in {Path(link).parent for link in (*before, *links)}:
            file = folder / ".gitignore"
            if not os.path.lexists(file) or (file.is_file() and mark.encode() in file.read_bytes()):
                names = [Path(link).name for link in links if Path(link).parent == folder and not in_a_repository]
                if not _list_in(file, mark, names and [file.name, *names]):
                    file.unlink(missing_ok=True)


def _list_in(file: Path, mark: str, paths: Iterable[str]) -> str:
    """Replaces the marked block of one of git's ignore files, and returns all of its text."""
    patterns = [re.sub(r"([*?\[\\ ])", r"\\\1", path) for path in sorted(paths)]
    # The second line shows the path again, should the project put a real folder there.
    block = "".join(f"/{pattern}\n!/{pattern}/\n" for pattern in patterns)
    old = os.fsdecode(file.read_bytes()) if file.exists() else ""
    others = re.sub(rf"{mark}\n.*?{mark} end\n", "", old, flags=re.DOTALL)
    if block and others and not others.endswith("\n"):
        others += "\n"
    if (new := others + (block and f"{mark}\n{block}{mark} end\n")) != old:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_private(file, new, 0o644)
    return new


def _target(link: str) -> str | None:
    with suppress(OSError):
        return str(Path(link).readlink())
    return None


def _plan(project: Path, agents: list[Learner], skills: list[SkillView], ours: Links, problems: list[str]) -> Links:
    """A project's own skill wins over the store's of the same name."""
    known = dict.fromkeys(folder for runtime in runtimes().values() for folder in runtime.skill_folders)
    places = {folder: (project / folder).resolve() for folder in known}
    present = {
        place: {entry.name for entry in place.iterdir() if str(entry) not in ours} if place.is_dir() else set()
        for place in places.values()
    }
    own = {name: place / name for place, names in present.items() for name in names if (place / name / FILE).is_file()}
    links: Links = {}
    # One that reads many folders may find what it needs among the others' links.
    for agent in sorted(agents, key=lambda agent: len(_folders(agent.runtime))):
        if not (read := [places[folder] for folder in _folders(agent.runtime)]):
            continue
        targets = {skill.name: skill.path for skill in skills if receives(agent, skill)}
        targets |= {name: os.path.relpath(path, read[0]) for name, path in own.items()}
        missing = {name: target for name, target in targets.items() if not any(name in present[each] for each in read)}
        # There, a link would change what the person's CLI does everywhere.
        if project == Path.home().resolve() or not read[0].is_relative_to(project):
            if missing.keys() - own.keys():
                problems.append(f"{agent.name}: {read[0]} is not the project's own folder, so nothing is linked there")
            continue
        links |= {str(read[0] / name): target for name, target in missing.items()}
        present[read[0]] |= missing.keys()
    return links
