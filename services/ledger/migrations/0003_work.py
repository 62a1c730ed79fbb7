from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ACTIVE = sa.text("status = 'active'")
UNRELEASED = sa.text("released_at IS NULL")


def _table(name: str, *parts: list[sa.schema.SchemaItem]) -> None:
    op.create_table(name, *(item for part in parts for item in part))


def _columns(kind: Any, names: str) -> list[sa.schema.SchemaItem]:
    """A name that ends in `?` may be null."""
    return [sa.Column(name.rstrip("?"), kind, nullable=name.endswith("?")) for name in names.split()]


def _key(name: str = "id") -> list[sa.schema.SchemaItem]:
    return [sa.Column(name, sa.String, primary_key=True)]


def _numbered() -> list[sa.schema.SchemaItem]:
    return [*_key(), sa.Column("seq", sa.Integer, nullable=False, unique=True)]


def upgrade() -> None:
    _table(
        "visitor",
        _key(),
        _columns(sa.String, "host_id name cwd"),
        _columns(sa.JSON, "process ids"),
        _columns(sa.Boolean, "watched"),
        _columns(sa.Float, "gone_at?"),
    )
    _table(
        "session",
        _numbered(),
        _columns(sa.String, "holder name status launch_id? host_id? cwd? worktree? receipt?"),
        _columns(sa.JSON, "ids"),
        _columns(sa.Integer, "tasks_created files_claimed"),
        _columns(sa.Float, "opened_at ended_at?"),
    )
    _table("overlook", _numbered(), _columns(sa.String, "session_id posture note by"), _columns(sa.Float, "at"))
    _table("notice", _key(), _columns(sa.String, "holder text"), _columns(sa.Float, "at"))
    _table(
        "plan",
        _numbered(),
        _columns(sa.String, "title status cwd? project? review?"),
        _columns(sa.Integer, "children"),
        _columns(sa.Float, "created_at touched_at"),
    )
    _table(
        "task",
        _numbered(),
        _columns(sa.String, "plan_id under address goal status created_by owner? session_id?"),
        _columns(sa.String, "result? abandon_reason? notes issue_url?"),
        _columns(sa.Integer, "children waiting"),
        _columns(sa.Float, "since"),
    )
    _table("dependency", _key("task_id"), _key("needs"))
    _table("gate", _key("key"), _columns(sa.String, "task_id notes"), _columns(sa.Integer, "failures"))
    _table(
        "claim",
        _numbered(),
        _columns(sa.String, "session_id task_id? host_id path worktree?"),
        _columns(sa.String().with_variant(sa.String(collation="C"), "postgresql"), "base"),
        _columns(sa.Boolean, "automatic"),
        _columns(sa.Float, "since lapses_at? released_at?"),
    )
    _table(
        "item",
        _numbered(),
        _columns(sa.String, "title status owner project due? group notes plan_id? origin? by"),
        _columns(sa.JSON, "links"),
        _columns(sa.Float, "at updated"),
    )
    op.create_index("session_active", "session", ["holder"], unique=True, sqlite_where=ACTIVE, postgresql_where=ACTIVE)
    op.create_index("overlook_session", "overlook", ["session_id", "seq"])
    op.create_index("task_address", "task", ["plan_id", "address"], unique=True)
    op.create_index("task_of_plan", "task", ["plan_id", "seq"])
    op.create_index("task_ready", "task", ["status", "waiting", "seq"])
    op.create_index("task_ready_in_plan", "task", ["plan_id", "status", "waiting", "seq"])
    op.create_index("task_siblings", "task", ["under", "status", "seq"])
    op.create_index("task_held", "task", ["session_id", "status"])
    op.create_index("claim_place", "claim", ["host_id", "base"], sqlite_where=UNRELEASED, postgresql_where=UNRELEASED)
    op.create_index("claim_session", "claim", ["session_id", "seq"])
    for name in ("session.holder", "notice.holder", "task.issue_url", "dependency.needs", "claim.task_id"):
        table, column = name.split(".")
        op.create_index(f"ix_{table}_{column}", table, [column])
