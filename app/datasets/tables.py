"""ORM models for datasets and for the requests that analyse them."""

from datetime import datetime
from typing import Any, ClassVar

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.core.database import Base, utc_now
from fieldcast.app.core.stored_formats import FORMAT_VERSION


class Dataset(Base):
    """An uploaded table. It is immutable and counts as case-level data."""

    __tablename__ = "datasets"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), index=True)
    name: Mapped[str]
    rows: Mapped[int]
    columns: Mapped[list[Any]]
    """Per column: `name`, whether it is `numeric`, and the counts of `distinct` and `blank` values."""
    left_out: Mapped[list[Any]]
    """Headings of the columns that were omitted as personal data."""
    layout: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    body: Mapped[bytes] = mapped_column(deferred=True)
    """The cells as text, in an Arrow IPC stream."""
    uploaded_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    @property
    def headings(self) -> list[str]:
        return [column["name"] for column in self.columns]


class AnalysisRequest(Base):
    """Abstract base of weighting requests and area-estimation requests."""

    __abstract__ = True
    __table_args__ = ({"sqlite_autoincrement": True},)
    job_kind: ClassVar[str]
    noun: ClassVar[str]

    id: Mapped[int] = mapped_column(primary_key=True)
    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), index=True)
    wave: Mapped[str | None]
    dataset_id: Mapped[int | None] = mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"), index=True)
    source: Mapped[str]
    """The name of the wave or dataset."""
    options: Mapped[dict[str, Any]]
    data_version: Mapped[int | None]
    report: Mapped[bytes | None] = mapped_column(deferred=True)
    format_version: Mapped[int] = mapped_column(default=FORMAT_VERSION)
    requested_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    @property
    def done(self) -> bool:
        raise NotImplementedError
