"""The named results that a run stores."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import select

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.core.memory_cache import cache_in_memory
from fieldcast.app.core.serialization import (
    Codec,
    build_frame_codec,
    build_json_codec,
    deserialize_arrays,
    serialize_arrays,
)
from fieldcast.app.runs.staff_summary import WaveStaff
from fieldcast.app.runs.tables import Run, RunArtifact
from fieldcast.models.alerts.alert import Alert
from fieldcast.models.fieldwork.balance import Balance
from fieldcast.models.fieldwork.key_estimates import KeyEstimate
from fieldcast.models.fieldwork.phase_capacity import PhaseCapacity
from fieldcast.models.monitoring.wave_progress import WaveProgress
from fieldcast.models.plans.constraints import PlanConstraints
from fieldcast.models.plans.cost_forecast import Forecast
from fieldcast.models.plans.planner_model import PlannerModel
from fieldcast.models.plans.results import PlanForecast, Recommendation, Spending
from fieldcast.models.response.diagnostics import ResponseDiagnostics


@dataclass(frozen=True)
class Artifact[T]:
    """One named result of a run. Decoded values are shared between requests, so callers must not mutate them."""

    codec: Codec[T]

    def encode(self, value: T) -> dict[str, bytes]:
        """The entry for this artifact in the mapping that a refit stores."""
        return {self.codec.name: self.codec.encode(value)}

    def find(self, run: Run) -> T | None:
        return _load_artifact(self.codec, run)

    def get(self, run: Run) -> T:
        if (value := self.find(run)) is None:
            raise NotFoundError(f"Run {run.id} has no {self.codec.name}.", reason="artifact-missing")
        return value


@cache_in_memory(key=lambda codec, run: (codec.name, run.tag))
def _load_artifact(codec: Codec, run: Run) -> Any:
    with begin_transaction() as session:
        body = session.scalar(select(RunArtifact.body).filter_by(run_id=run.id, name=codec.name))
    return None if body is None else codec.decode(body, run.format_version)


FORECAST = Artifact(build_json_codec("forecast", Forecast))
REMAINING_FORECAST = Artifact(build_json_codec("forecast of all remaining weeks", Forecast))

ForecastSpan = Literal["phase-two", "remaining"]
FORECAST_BY_SPAN = {"phase-two": FORECAST, "remaining": REMAINING_FORECAST}

RECOMMENDATION = Artifact(build_json_codec("recommendation", Recommendation))
SPENDING = Artifact(build_json_codec("spending", Spending))
PHASE_CAPACITY = Artifact(build_json_codec("phase capacity", list[PhaseCapacity]))
# Stored only after a switch is adopted: the cases finalised before phase two.
PHASE_ONE_FINAL_CASE_IDS = Artifact(build_json_codec("cases finished in phase one", frozenset[str]))

# A run without calls has none of the following; a closed wave's run has only `RESPONSE_DIAGNOSTICS`.
RESPONSE_DIAGNOSTICS = Artifact(build_json_codec("propensity models", ResponseDiagnostics))
PLANNED_PROJECTION = Artifact(build_json_codec("projection", PlanForecast))
RECOMMENDED_PROJECTION = Artifact(build_json_codec("projection of the advised plan", PlanForecast))
PLAN_CONSTRAINTS = Artifact(build_json_codec("situation", PlanConstraints))
CASE_RANKING = Artifact(build_frame_codec("ranking of cases"))
PLANNER_MODEL = Artifact(
    Codec[PlannerModel](
        "outlook",
        lambda model: serialize_arrays(model.to_arrays()),
        lambda body: PlannerModel.from_arrays(deserialize_arrays(body)),
    )
)

# The frames of cases have the same rows in the same order.
CASES = Artifact(build_frame_codec("cases"))
CASE_SUBGROUPS = Artifact(build_frame_codec("case groups"))
CASE_DETAILS = Artifact(build_frame_codec("case details"))
CASE_STATES = Artifact(build_frame_codec("case states"))
CALLS = Artifact(build_frame_codec("calls"))
INTERVIEWER_WEEKS = Artifact(build_frame_codec("work"))
BALANCE = Artifact(build_json_codec("balance", Balance))
KEY_ESTIMATES = Artifact(build_json_codec("key estimates", list[KeyEstimate]))

STAFF = Artifact(build_json_codec("staff", WaveStaff))

WAVE_PROGRESS = Artifact(build_json_codec("progress", WaveProgress))

ALERTS = Artifact(build_json_codec("alerts", list[Alert]))
