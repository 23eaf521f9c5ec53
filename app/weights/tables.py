"""Database table of weightings."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.datasets.tables import AnalysisRequest


class WeightingRow(AnalysisRequest):
    """A request to weight a wave or an uploaded table, and its result."""

    __tablename__ = "weightings"
    job_kind = noun = "weights"

    margins_id: Mapped[int | None] = mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"), index=True)
    recommended: Mapped[str | None]
    """Name of the recommended scheme; NULL until the job has finished."""
    fingerprint: Mapped[str | None]
    """Hash of the wave data that was weighted; NULL for an uploaded table."""
    weights: Mapped[bytes | None] = mapped_column(deferred=True)
    """Case-level data, in Parquet: a wave's `case_id`, a column for each scheme, and the replicates."""

    @property
    def done(self) -> bool:
        return self.recommended is not None
