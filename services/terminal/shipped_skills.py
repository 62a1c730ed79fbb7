"""Backline's own skills. Each launch is pointed at them, since a link would change every project by default."""

from pathlib import Path

from services.terminal import skill_files

PLUGIN = Path(__file__).with_name("plugin")
"""Laid out as a plugin of Claude Code."""
FOLDER = PLUGIN / "skills"


def files() -> dict[str, str]:
    """Each one's text, by its path in the plugin."""
    return {str(file.relative_to(PLUGIN)): file.read_text("utf-8") for file in sorted(FOLDER.glob("*/SKILL.md"))}


def listing() -> str:
    """For a CLI that reads skills only from the project and the user's home."""
    lines = (f"- {skill_files.read(text)[0]} (file: {PLUGIN / path})" for path, text in files().items())
    return "\n".join(["\n\nFurther skills. Read one's file when it applies:", *lines])
