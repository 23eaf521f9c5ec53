"""ORM tables for runs, their artifacts, refit state and studies."""

from datetime import datetime
from typing import Any
from uuid import uuid4

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.core.database import Base, utc_now
from fieldcast.app.core.stored_formats import FORMAT_VERSION


class Run(Base):
    """One wave's results as of one week. Written with all its artifacts in one transaction and never updated."""

    __tablename__ = "runs"
    __table_args__ = (Index(None, "survey_id", "wave", "as_of_week"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"))
    wave: Mapped[str]
    as_of_week: Mapped[int]
    data_version: Mapped[int]
    settings: Mapped[dict[str, Any]]
    seed: Mapped[int]
    format_version: Mapped[int] = mapped_column(default=FORMAT_VERSION)
    wave_fingerprint: Mapped[str] = mapped_column(default="")
    """Digest of the wave's rows, used to detect corrections to a closed wave."""
    tag: Mapped[str] = mapped_column(default=lambda: uuid4().hex)
    """Unique across installations and restores, so it is safe as a cache key."""
    created_at: Mapped[datetime] = mapped_column(default=utc_now)


class RunArtifact(Base):
    """One serialised artifact of a run."""

    __tablename__ = "run_parts"

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    body: Mapped[bytes]


class RefitState(Base):
    """The `data_version` that a survey's latest refit processed, and the run shown by default."""

    __tablename__ = "fits"

    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), primary_key=True)
    data_version: Mapped[int]
    run_id: Mapped[int | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"))
    code_version: Mapped[str | None]
    """Hash of the source that made the latest refit."""
    obstacle: Mapped[str | None]
    """The reason why these data yield no forecast, if any."""


class Study(Base):
    """A survey's latest result of one `kind`: `backtest` or `tuning`."""

    __tablename__ = "studies"

    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    data_version: Mapped[int]
    format_version: Mapped[int] = mapped_column(default=FORMAT_VERSION)
    body: Mapped[bytes]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
