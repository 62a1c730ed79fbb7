"""A SKILL.md's front matter: reading it, and changing its tags and nothing else."""

import json
import re

import yaml

from shared.contracts.skills import spelled
from shared.errors import Invalid

_FRONT_MATTER = re.compile(r"\A\s*?^---[ \t]*\n(?P<yaml>.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


def _parse(text: str) -> tuple[re.Match[str], dict[str, tuple[yaml.Node, yaml.Node]]]:
    """Nodes, not values: they keep their places, and a tag such as `no` or `2024` stays text."""
    if not (found := _FRONT_MATTER.match(text)):
        raise Invalid("its SKILL.md does not open with front matter between two `---` lines")
    try:
        document = yaml.compose(found["yaml"], yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 2}" if mark else ""
        fix = "quote any value that holds `: `"
        if odd := next((char for char in found["yaml"] if not char.isprintable() and char != "\n"), None):
            fix = f"its front matter has a tab or an invisible character (U+{ord(odd):04X}): use a space"
        raise Invalid(f"its SKILL.md is not valid YAML{where}; {fix}") from None
    if not isinstance(document, yaml.MappingNode):
        raise Invalid("its SKILL.md's front matter has no `name:` or `description:`")
    return found, {str(key.value).lower(): (key, value) for key, value in document.value}


def read(text: str) -> tuple[str, list[str]]:
    """Its description and tags."""
    _, fields = _parse(text)
    description = fields["description"][1].value if "description" in fields else None
    if not (isinstance(description, str) and description.strip()):
        raise Invalid("its SKILL.md has no `description:`, by which an agent chooses a skill")
    tags = _tags(fields["tags"][1]) if "tags" in fields else []
    return " ".join(description.split()), list(dict.fromkeys(tags))


def _tags(node: yaml.Node, nested: bool = False) -> list[str]:
    if isinstance(node, yaml.ScalarNode):
        return re.findall(r"[^\s,]+", spelled(node.value))
    if isinstance(node, yaml.SequenceNode) and not nested:
        return [tag for item in node.value for tag in _tags(item, nested=True)]
    # YAML reads `agent: app`, with its space, as a mapping.
    if isinstance(node, yaml.MappingNode) and all(isinstance(each.value, str) for pair in node.value for each in pair):
        return [spelled(f"{key.value}:{value.value}") for key, value in node.value]
    raise Invalid("its SKILL.md's `tags:` is not a list of words")


def with_tags(text: str, tags: list[str]) -> str:
    found, fields = _parse(text)
    front, entry = found["yaml"], f"tags: {json.dumps(tags, ensure_ascii=False)}"
    if "tags" in fields:
        key, last = fields["tags"]
        # A block's own end is the start of the next key, past any comment.
        while isinstance(last, yaml.CollectionNode) and not last.flow_style:
            last = last.value[-1] if isinstance(last, yaml.SequenceNode) else last.value[-1][1]
        end = len(front[: last.end_mark.index].rstrip())
        front = front[: key.start_mark.index] + entry + front[end:]
    else:
        front += entry + "\n"
    changed = text[: found.start("yaml")] + front + text[found.end("yaml") :]
    if read(changed)[1] != tags:
        raise Invalid("its SKILL.md's tags could not be rewritten; edit them by hand")
    return changed
