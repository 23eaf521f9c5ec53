"""The ORM table of alert acknowledgements."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.core.database import Base, utc_now


class AcknowledgedFact(Base):
    """One of an alert's `facts` that a manager acknowledged. It references no run, so it persists across refits."""

    __tablename__ = "acknowledged_facts"

    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), primary_key=True)
    wave: Mapped[str] = mapped_column(primary_key=True)
    alert_id: Mapped[str] = mapped_column(primary_key=True)
    fact: Mapped[str] = mapped_column(primary_key=True)
    acknowledged_by: Mapped[str]
    acknowledged_at: Mapped[datetime] = mapped_column(default=utc_now)
    note: Mapped[str]
