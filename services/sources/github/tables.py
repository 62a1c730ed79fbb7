import sqlalchemy as sa
from sqlmodel import Field

from services.sources.tables import SourcesTable


class GitHubCursor(SourcesTable, table=True):
    """How far a repository has been read. It moves in the transaction that passes its events on."""

    __tablename__ = "github_cursor"

    repo: str = Field(primary_key=True)  # In lower case.
    started_at: float  # Nothing older is an event. By our clock until `read_to` is set, and then by GitHub's.
    read_to: float | None
    etag: str | None
    etag_url: str | None
    seen: dict[str, float] = Field(sa_type=sa.JSON)  # What the next poll's overlap will show again, with its time.
