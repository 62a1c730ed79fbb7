from pathlib import Path
from typing import get_args

from shared.contracts import OPERATIONS
from shared.contracts.agents import Condition, State
from shared.contracts.messages import Outcome
from shared.contracts.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"


def missing_from(page, names):
    text = "".join(file.read_text() for file in DOCS.glob(page))
    return [name for name in names if f"`{name}`" not in text]


def test_the_references_are_complete():
    assert missing_from("*.md", [operation.route for operation in OPERATIONS if operation.route]) == []
    assert missing_from("*.md", Settings.model_validate({}).model_dump(by_alias=True)) == []
    assert missing_from("agents.md", get_args(State)) == []
    assert missing_from("messages.md", [*get_args(Outcome), *get_args(Condition)]) == []
