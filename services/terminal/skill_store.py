"""The folder that holds this host's one shared copy of each skill."""

import os
import shutil
import tempfile
import time
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from services.terminal import skill_files
from shared.contracts.skills import SkillView
from shared.errors import Conflict, Invalid, NotFound, TooLarge, nearest
from shared.secrets import write_private

FILE = "SKILL.md"
MAX_FILE_BYTES = 1_000_000
MAX_FILES, MAX_FOLDER_BYTES = 5000, 100_000_000


def _text(folder: Path) -> str:
    file = folder / FILE
    if not file.is_file():
        raise Invalid(f"it has no {FILE}")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise Invalid(f"its {FILE} is over 1 MB")
    try:
        return file.read_text("utf-8-sig")
    except UnicodeError:
        raise Invalid(f"its {FILE} is not UTF-8") from None


def examine(folder: Path) -> SkillView:
    skill = SkillView(name=folder.name, path=str(folder))
    try:
        skill.description, skill.tags = skill_files.read(_text(folder))
    except Invalid as problem:
        skill.problem = str(problem)
    except OSError as error:
        skill.problem = f"it cannot be read ({error.strerror})"
    return skill


def _usable(folder: Path) -> SkillView:
    if (skill := examine(folder)).problem:
        raise Invalid(f"{folder} is not a usable skill: {skill.problem}.")
    return skill


def _set_tags(folder: Path, tags: list[str]) -> None:
    """It also leaves the file without a BOM or CRLF, which not every CLI reads."""
    file = (folder / FILE).resolve()
    try:
        text = skill_files.with_tags(_text(folder), list(dict.fromkeys(tags)))
    except Invalid as problem:
        raise Invalid(f"{folder.name} is unchanged: {problem}.") from None
    write_private(file, os.fsdecode(text.encode()), file.stat().st_mode & 0o777)  # UTF-8 in any locale.


class Store:
    def __init__(self, setting: str) -> None:
        self.folder = Path(setting).expanduser()

    def _folders(self) -> list[Path]:
        entries = self.folder.iterdir() if self.folder.is_dir() else ()
        return sorted(each for each in entries if each.name[0] != "." and each.name.isprintable() and each.is_dir())

    def skills(self) -> list[SkillView]:
        return list(map(examine, self._folders()))

    def drop_byte_order_marks(self) -> None:
        """Codex skips a SKILL.md that has one. A file that is linked in from elsewhere is not ours to change."""
        for file in (self.folder.resolve() / folder.name / FILE for folder in self._folders()):
            with suppress(OSError):
                plain = file.resolve() == file and file.is_file() and file.stat().st_size <= MAX_FILE_BYTES
                if plain and (content := file.read_bytes()).startswith(BOM_UTF8):
                    write_private(file, os.fsdecode(content.removeprefix(BOM_UTF8)), file.stat().st_mode & 0o777)

    def _find(self, name: str) -> Path | None:
        alike = [each for each in self._folders() if each.name.casefold() == name.casefold()]
        return max(alike, key=lambda each: each.name == name, default=None)

    def _named(self, name: str) -> Path:
        if folder := self._find(name):
            return folder
        names = nearest(name, [each.name for each in self._folders()])
        hint = f"The nearest: {', '.join(names)}." if names else "Add one with `backline skills add FOLDER`."
        raise NotFound(f"There is no skill named {name!r} in {self.folder}. {hint}")

    def add(self, path: str, tags: list[str], replace: bool) -> SkillView:
        source = Path(path).expanduser()
        source = source.parent if source.name == FILE else source
        if not (source.is_absolute() and source.is_dir()):
            raise Invalid(f"{path} is not a folder on this host; give the full path of one with a {FILE}.")
        skill = _usable(source := source.resolve())
        if self.folder.resolve().is_relative_to(source) or skill.name[0] == "." or not skill.name.isprintable():
            raise Invalid(f"{source} cannot be copied into the store; give a visible folder that does not hold it.")
        if (old := self._find(skill.name)) and not replace:
            raise Conflict(f"The store has a skill named {old.name}; give --replace, or change its tags instead.")
        _check_size(source)
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".adding-", dir=self.folder) as scratch:
            draft = Path(scratch, skill.name)
            shutil.copytree(source, draft, symlinks=True, ignore=shutil.ignore_patterns(".git"))
            (draft / FILE).unlink()  # It may be a link, to a file that must not change.
            shutil.copy(source / FILE, draft / FILE)
            _set_tags(draft, [*(examine(old).tags if old else ()), *skill.tags, *tags])
            if old:
                self.remove(old.name)
            return examine(draft.rename(self.folder / skill.name))

    def tag(self, name: str, tags: list[str], remove: bool) -> SkillView:
        had = _usable(folder := self._named(name)).tags
        _set_tags(folder, [tag for tag in had if tag not in tags] if remove else [*had, *tags])
        return examine(folder)

    def remove(self, name: str) -> SkillView:
        """It may be the only copy, so it is moved, not deleted."""
        folder, removed = self._named(name), self.folder / ".removed"
        removed.mkdir(exist_ok=True)
        return examine(folder.rename(Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-"), dir=removed), folder.name)))


def _check_size(folder: Path) -> None:
    files = size = 0
    for path in folder.rglob("*"):
        if ".git" not in path.relative_to(folder).parts:
            files, size = files + 1, size + path.lstat().st_size
        if files > MAX_FILES or size > MAX_FOLDER_BYTES:
            raise TooLarge(f"{folder} has over {MAX_FILES:,} files or 100 MB; give the skill a folder of its own.")
