"""Who hears of what: owner, `for:`, `from:` and watch, as one pure function."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from services.router.naming import name_key

Kind = Literal[
    "opened", "labeled", "unlabeled", "closed", "reopened", "ready_for_review", "comment", "review", "inline_comment",
    "dependencies_resolved",
]  # fmt: skip
Relation = Literal["owner", "watcher", "member", "none"]


@dataclass(frozen=True)
class Teammate:
    id: str
    names: frozenset[str]
    """Those that mean this agent in a label, as `name_key` spells them."""
    relation: Relation = "none"
    """To the repository. A swarm's member works in it, and does not own it."""
    coordinates: bool = False


@dataclass(frozen=True)
class Occasion:
    kind: Kind
    labels: Sequence[str] = ()
    label: str = ""
    """The one that was added or removed."""
    author: str | None = None
    """The id of the agent that did it."""


@dataclass(frozen=True)
class Target:
    agent_id: str
    why: Literal["for", "from", "owner", "one of the owners", "watch", "coordinator"]
    assigns: bool = False
    """It is this agent's to work on, and not only news."""


@dataclass(frozen=True)
class Route:
    targets: Sequence[Target] = ()
    reason: str | None = None
    """Why there are none."""


def named_in(labels: Iterable[str], *prefixes: str) -> list[str]:
    parts = (name_key(label).partition(":") for label in labels)
    return [name for prefix, _, rest in parts if prefix.strip() in prefixes and (name := rest.strip())]


def route(occasion: Occasion, team: Sequence[Teammate]) -> Route:
    if all(mate.relation == "none" for mate in team):
        return Route(reason="No agent owns or watches this repository.")
    kind, wanted = occasion.kind, named_in(occasion.labels, "for")
    if kind == "unlabeled":
        return Route(reason="Removing a label gives nobody work.")
    if kind == "labeled":
        if not (added := named_in([occasion.label], "for")):
            return Route(reason="Only a `for:` label gives an agent work.")
        if not (wanted := [name for name in added if name in wanted]):
            return Route(reason="The label has been removed since.")

    assigns = kind in ("opened", "labeled", "reopened")
    swarmed = any(mate.coordinates for mate in team)
    owners = [mate for mate in team if mate.relation == "owner" and not swarmed]
    if wanted:
        targets = [Target(mate.id, "for", assigns) for mate in team if mate.names.intersection(wanted)]
    elif len(owners) == 1:
        targets = [Target(owners[0].id, "owner", assigns)]
    else:
        targets = [Target(mate.id, "one of the owners") for mate in owners]

    if kind == "opened":
        targets += [Target(mate.id, "watch") for mate in team if mate.relation == "watcher"]
    elif kind != "labeled":
        if kind not in ("ready_for_review", "dependencies_resolved"):
            openers = named_in(occasion.labels, "from")
            told = [Target(mate.id, "from") for mate in team if mate.names.intersection(openers)]
            targets = targets + told if assigns else told + targets
        targets += [Target(mate.id, "coordinator") for mate in team if mate.coordinates and kind != "closed"]

    chosen: dict[str, Target] = {}
    for target in targets:
        # An agent may queue work for itself, but needs no news of what it has just done.
        if target.agent_id != occasion.author or (target.assigns and target.why == "for"):
            chosen.setdefault(target.agent_id, target)
    if chosen:
        return Route([*chosen.values()])
    if wanted and not any(target.why == "for" for target in targets):
        return Route(reason=f"No agent is named {' or '.join(wanted)}.")
    if targets:
        return Route(reason="It concerns only the agent that did it.")
    return Route(reason="It has no `for:` label, and no agent owns this repository.")
