"""Database table of small-area estimates."""

from typing import Any

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.areas.options import AreaOptions
from fieldcast.app.datasets.tables import AnalysisRequest


class AreaEstimateRow(AnalysisRequest):
    """A request for area estimates, and its result."""

    __tablename__ = "area_estimates"
    job_kind, noun = "areas", "area estimates"

    population_id: Mapped[int | None] = mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"), index=True)
    method: Mapped[str | None]
    """Name of the reported method; NULL until the job has finished."""
    outlines: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True), deferred=True)
    """The fields of a `MapGeometry`, if boundaries were uploaded."""

    @property
    def done(self) -> bool:
        return self.method is not None

    @property
    def title(self) -> str:
        options = AreaOptions.model_construct(**self.options)
        return f"{options.outcome_label} by {options.area}"
