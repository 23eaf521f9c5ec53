"""Records decisions, and draws the subsample when a decision starts phase two."""

import secrets
from dataclasses import replace
from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from sqlalchemy import insert
from sqlalchemy.orm import Session

from fieldcast.app.core.errors import ConflictError, InvalidInputError
from fieldcast.app.decisions.log import find_committed_decision
from fieldcast.app.decisions.tables import Decision, PoolCase
from fieldcast.app.plans.what_if import forecast_design, load_plan_constraints
from fieldcast.app.runs.artifacts import CASE_RANKING, RECOMMENDATION
from fieldcast.app.runs.inputs import load_inputs
from fieldcast.app.runs.queries import find_latest_run, is_refit_current
from fieldcast.app.runs.tables import Run
from fieldcast.app.surveys.service import lock_survey, mark_survey_changed
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.plans.constraints import PlanConstraints
from fieldcast.models.plans.results import PlanDesign
from fieldcast.models.plans.scenario import DEFAULT_SCENARIO
from fieldcast.models.plans.subsample import SubsampleDesign, draw_subsample
from fieldcast.models.survey.snapshot import take_snapshot

WeekNumber = Annotated[int, Field(ge=1, le=520)]
SizeExponent = Annotated[float, Field(ge=0, le=1)]


class DecisionRequest(BaseModel):
    """A manager's decision on the switch. Omitted plan fields default to those of the recommended plan."""

    model_config = ConfigDict(extra="forbid")

    switch_week: WeekNumber | None = None
    end_week: WeekNumber | None = None
    fraction: Annotated[float, Field(ge=0.05, le=1)] | None = None
    note: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000, pattern=r"^[^\x00]*$")] = Field(
        "", description="Why; required when the plan is not the recommended one."
    )
    run_id: int | None = Field(None, description="The run that was read. If a newer one exists, nothing is decided.")
    strata: tuple[str, ...] = Field(("stratum", "screened"), max_length=5, description="These two, or covariates.")
    segments_first: bool = Field(False, description="Draw segments, then cases within them, to save travel.")
    favour_weight: SizeExponent = Field(0, description="At 1, probabilities are proportional to the base weight.")
    favour_propensity: SizeExponent = Field(0, description="At 1, probabilities are proportional to the propensity.")
    seed: int | None = Field(None, ge=0, le=2**31 - 1, description="By default a random one, which is recorded.")


def requires_commit(run: Run, design: PlanDesign) -> bool:
    """Whether `design` switches by the earliest possible week. A decision for a later switch is only logged."""
    return design.switch_week is not None and design.switch_week <= load_plan_constraints(run).earliest_switch_week


def record_decision(
    session: Session, survey: SurveyRow, run: Run, decision_request: DecisionRequest, actor_name: str
) -> Decision:
    """Log a decision on `run`'s recommendation. If it commits, also draw the subsample and enqueue a refit."""
    _validate_decision_is_current(session, survey, run, decision_request)
    recommendation = RECOMMENDATION.get(run)
    if recommendation.best is None or recommendation.action == "in_phase_two":
        raise ConflictError(
            f"Wave {run.wave} has no switch to decide. {recommendation.headline}.", reason="no-switch-to-decide"
        )
    design = _resolve_design(load_plan_constraints(run), decision_request, recommendation.best.design)
    forecast_design(run, design, DEFAULT_SCENARIO)  # Raises if the design does not fit in the wave.
    if design != recommendation.best.design and not decision_request.note:
        raise InvalidInputError(
            f"Phase two in weeks {design.switch_week} to {design.end_week} on {design.fraction:.0%} of open cases "
            "is not the recommended plan, so say why in the note.",
            reason="note-required",
        )
    decision = Decision(
        survey_id=survey.id,
        wave=run.wave,
        run_id=run.id,
        as_of_week=run.as_of_week,
        **vars(design),
        advice=recommendation.headline,
        follows_advice=design == recommendation.best.design,
        commits=requires_commit(run, design),
        note=decision_request.note,
        decided_by=actor_name,
    )
    pool_rows = _draw_pool_rows(run, decision, decision_request) if decision.commits else []
    # The draw takes seconds, so lock only afterwards and revalidate against concurrent writes.
    lock_survey(session, survey)
    _validate_decision_is_current(session, survey, run, decision_request)
    session.add(decision)
    session.flush()
    if decision.commits:
        session.execute(
            insert(PoolCase), [case | {"decision_id": decision.id, "survey_id": survey.id} for case in pool_rows]
        )
        mark_survey_changed(session, survey)
    return decision


def _validate_decision_is_current(
    session: Session, survey: SurveyRow, run: Run, decision_request: DecisionRequest
) -> None:
    """Raise `ConflictError` if the wave's switch is already committed, or if `run` is out of date."""
    if find_committed_decision(session, survey.id, run.wave):
        raise ConflictError(
            f"The switch of wave {run.wave} has been adopted, and its subsample is drawn only once.",
            reason="switch-already-adopted",
        )
    newest_run = find_latest_run(session, survey.id, run.wave)
    if newest_run is None or newest_run.id != run.id or decision_request.run_id not in (None, run.id):
        raise ConflictError(
            f"Run {decision_request.run_id or run.id} is not the latest of wave {run.wave}. "
            "Read the newer advice, then decide.",
            reason="run-superseded",
        )
    if not is_refit_current(session, survey):
        raise ConflictError(
            f"The data have changed since run {run.id} gave this advice. Wait for the refit, then decide.",
            reason="refit-pending",
        )


def _resolve_design(
    constraints: PlanConstraints, decision_request: DecisionRequest, recommended: PlanDesign
) -> PlanDesign:
    switch_week = decision_request.switch_week or recommended.switch_week
    # The planned week is allowed within the lead time, because the field office has already prepared for it.
    if switch_week is None or (
        switch_week < constraints.earliest_switch_week and switch_week != constraints.planned_design.switch_week
    ):
        raise InvalidInputError(
            f"switch_week is {switch_week or 'missing'}, but phase two can start in week "
            f"{constraints.earliest_switch_week} at the earliest.",
            reason="switch-week-too-early",
        )
    default_design = constraints.build_design(
        switch_week, decision_request.fraction or recommended.fraction, DEFAULT_SCENARIO
    )
    return replace(default_design, end_week=decision_request.end_week or default_design.end_week)


def _draw_pool_rows(run: Run, decision: Decision, decision_request: DecisionRequest) -> list[dict[str, Any]]:
    """Draw the subsample, record its design and seed in `decision.sampling`, and return the `PoolCase` rows."""
    survey = load_inputs(run.survey_id).survey
    # Include the incomplete week's calls, so that cases closed in that week are excluded from the pool.
    untruncated_wave = replace(survey.get_wave(run.wave), completed_weeks=run.as_of_week)
    snapshot = replace(take_snapshot(survey, run.wave, run.as_of_week), wave=untruncated_wave)
    design = SubsampleDesign(
        decision.fraction,
        decision_request.strata,
        decision_request.segments_first,
        decision_request.favour_weight,
        decision_request.favour_propensity,
    )
    seed = secrets.randbelow(2**31) if decision_request.seed is None else decision_request.seed
    decision.sampling = vars(design) | {"by": list(design.by), "seed": seed}
    propensity = CASE_RANKING.get(run).set_index("case_id")["propensity"].reindex(snapshot.wave.cases["case_id"])
    pool = draw_subsample(snapshot, design, seed, propensity.fillna(propensity.median()).to_numpy())
    pool = pool.rename(columns={"owner": "interviewer_id"})
    pool["team"] = pool["interviewer_id"].map(snapshot.interviewers["team"])
    return pool.astype(object).where(pd.notna(pool), None).to_dict("records")
