"""ORM tables for decisions, their subsampling pools and saved scenarios."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.core.database import Base, utc_now


class SavedScenario(Base):
    """A named what-if scenario. Only its inputs are stored, so it is always evaluated on the latest run."""

    __tablename__ = "scenarios"
    __table_args__ = (UniqueConstraint("survey_id", "wave", "name"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"))
    wave: Mapped[str]
    name: Mapped[str]
    controls: Mapped[dict[str, Any]]
    saved_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
