import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.terminal import skill_files
from services.terminal.skill_store import examine

SPELLINGS = [
    "tags: [web, agent:app]",
    'tags: ["Web", "Agent:App"]',
    "tags: [web,\n  agent: app]",
    "tags:\n  - web\n  - agent:app",
    "tags:\n- web  # front end\n- agent: app",
    "tags: web, agent:app",
    "Tags: web agent:app web",
    "tags: >\n  web\n  agent:app",
]


def skill(tags):
    return f"---\nname: lint\n{tags}\n# Why it exists\ndescription: Run the linter\n---\nBody\n\n---\ntags: [no]\n"


@pytest.mark.parametrize("tags", SPELLINGS)
@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("\n", " \n")])
def test_tags_are_read_however_they_were_saved(tmp_path, tags, start, line_end):
    (tmp_path / "SKILL.md").write_bytes((start + skill(tags).replace("\n", line_end)).encode())
    found = examine(tmp_path)
    assert (found.problem, found.description, found.tags) == (None, "Run the linter", ["web", "agent:app"])


@given(
    st.sampled_from([*SPELLINGS, "tags:", "tags: []", ""]),
    st.lists(st.sampled_from(["no", "1", "é", "agent:a"]), unique=True),
)
def test_changing_tags_changes_nothing_else(spelling, tags):
    changed = skill_files.with_tags(skill(spelling), tags)
    assert skill_files.read(changed) == ("Run the linter", tags)
    assert changed.startswith("---\nname: lint\n") and "\n# Why it exists\ndescription: Run the linter\n" in changed
    assert changed.endswith("---\nBody\n\n---\ntags: [no]\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# No front matter", "front matter"),
        (b"---\ndescription: Use when: linting\n---\n", "line 2"),
        (b"---\nname: lint\n---\n", "description"),
        (skill("tags:\u00a0[web]").encode(), "U+00A0"),
        (skill("tags:\n\t- web").encode(), "a tab"),
        (b"---\n- a list\n---\n", "description"),
        (b"---\ndescription: x\ntags: &loop [*loop]\n---\n", "list of words"),
        (b"---\ndescription: " + b"[" * 5000 + b"\n---\n", "YAML"),
        (skill("").encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_skill_says_why(tmp_path, content, cause):
    (tmp_path / "SKILL.md").write_bytes(content)
    assert cause in examine(tmp_path).problem
