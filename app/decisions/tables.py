"""SQL tables of the decision log."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.core.database import Base, utc_now


class Decision(Base):
    """An entry in the decision log. One that `commits` starts phase two, and a wave has at most one."""

    __tablename__ = "decisions"
    __table_args__ = (
        Index(None, "survey_id", "wave", unique=True, sqlite_where=text("commits"), postgresql_where=text("commits")),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), index=True)
    wave: Mapped[str]
    run_id: Mapped[int | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"))
    as_of_week: Mapped[int]
    switch_week: Mapped[int]
    end_week: Mapped[int]
    fraction: Mapped[float]
    advice: Mapped[str]
    """The recommendation's headline when the decision was made."""
    follows_advice: Mapped[bool]
    commits: Mapped[bool]
    sampling: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The subsample's design parameters and random seed."""
    note: Mapped[str]
    decided_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    @property
    def summary(self) -> str:
        return f"{self.wave}: weeks {self.switch_week} to {self.end_week}, on {self.fraction:.0%} of open cases"


class PoolCase(Base):
    """A case that was in the pool when a decision drew the phase-two subsample."""

    __tablename__ = "pool_cases"

    decision_id: Mapped[int] = mapped_column(ForeignKey("decisions.id", ondelete="CASCADE"), primary_key=True)
    case_id: Mapped[str] = mapped_column(primary_key=True)
    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), index=True)
    selected: Mapped[bool]
    probability: Mapped[float]
    weight: Mapped[float]
    interviewer_id: Mapped[str | None]
    team: Mapped[str | None]
    screened: Mapped[bool]
