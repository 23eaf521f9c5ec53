"""ORM tables for surveys and their cached model results."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.core.database import Base, utc_now
from fieldcast.models.survey.settings import SurveySettings


class SurveyRow(Base):
    """A survey. Every table that belongs to one has a `survey_id` that cascades on delete."""

    __tablename__ = "surveys"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    stored_settings: Mapped[dict[str, Any]] = mapped_column(default=dict)
    data_version: Mapped[int] = mapped_column(default=0)
    """Incremented by every change that can affect a result."""
    simulated: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    @property
    def settings(self) -> SurveySettings:
        return SurveySettings(**self.stored_settings)

    @property
    def cache_key(self) -> tuple[int, datetime, int]:
        """Identifies this version of the data; `created_at` distinguishes surveys across restores."""
        return self.id, self.created_at, self.data_version


class CacheEntry(Base):
    """A cached model result for closed waves, so that a weekly refit computes only the new week."""

    __tablename__ = "kept_results"

    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    body: Mapped[bytes]
    used_at: Mapped[datetime] = mapped_column(default=utc_now)
