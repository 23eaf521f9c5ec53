"""Fits the planner's models to a snapshot and reduces them to the inputs of the plan simulator."""

import numpy as np
from scipy.special import expit

from fieldcast.models.cache import Cache
from fieldcast.models.completion.posterior import DEFAULT_PRIOR, CompletionPrior
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.hours.draws import HoursDraws
from fieldcast.models.plans.assumptions import list_assumptions
from fieldcast.models.plans.calibration import calibrate_model
from fieldcast.models.plans.case_limit import fit_case_limit
from fieldcast.models.plans.cohorts import CohortAssignment, assign_cohorts, build_cohorts
from fieldcast.models.plans.constraints import NEGLIGIBLE_UNRELEASED_FRACTION, PlanConstraints
from fieldcast.models.plans.effort_fit import fit_effort_to_hours
from fieldcast.models.plans.error_model import build_error_model
from fieldcast.models.plans.hires import estimate_hire_fraction
from fieldcast.models.plans.markov_chain import LogitModel, TransitionModel
from fieldcast.models.plans.planner_model import PlannerModel
from fieldcast.models.plans.results import PlanDesign
from fieldcast.models.plans.roster_hours import summarise_planned_hours
from fieldcast.models.plans.spending import compute_wave_spending
from fieldcast.models.plans.staffing import thin_draws
from fieldcast.models.progress import ProgressCallback, ignore_progress
from fieldcast.models.response.case_predictions import CasePredictions
from fieldcast.models.response.effort import EffortFunction, EffortModel
from fieldcast.models.response.fitting import fit_response_models
from fieldcast.models.response.history import TrainingHistory
from fieldcast.models.response.priority import fit_attempt_priority
from fieldcast.models.response.propensity import PropensityModels
from fieldcast.models.response.self_response import forecast_return_rates
from fieldcast.models.stats.convergence import append_convergence_notes
from fieldcast.models.stats.glm import GlmFit
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave

# Standard deviation of log interviews per hour from sources that no model covers.
UNMODELLED_SD = 0.03
UNMODELLED_SD_IN_FIRST_WAVE = 0.1


@append_convergence_notes
def fit_planner_model(
    snapshot: Snapshot,
    hours_draws: HoursDraws,
    *,
    seed: int = 0,
    prior: CompletionPrior = DEFAULT_PRIOR,
    cache: Cache | None = None,
    progress: ProgressCallback = ignore_progress,
) -> PlannerModel:
    """Fit the response, effort and error models. The wave must be open, with interviewers or self-completion."""
    if snapshot.wave.is_closed:
        raise InsufficientDataError(
            f"Wave {snapshot.wave.name} has ended, so there is nothing left to plan.", reason="wave-closed"
        )
    progress(0.0, "Learning the chances of contact and interview")
    cache = cache or Cache()
    history, _, propensity_models, case_predictions, key_variable_models = fit_response_models(snapshot, cache)
    return_rates = forecast_return_rates(history, hours_draws.weeks)
    if not hours_draws.interviewers and not return_rates.any():
        raise InsufficientDataError(
            f"No interviewer in wave {snapshot.wave.name} has recent hours or open cases, so no hours can be forecast. "
            "Fill in interviewer_id in the calls or the cases.",
            reason="no-active-interviewers",
        )
    progress(0.8, "Learning how much work the cases need")
    effort_model, work_by_wave = fit_effort_to_hours(snapshot, cache)
    case_limit = fit_case_limit(snapshot, hours_draws, seed, cache, prior)
    hours_draws = case_limit.hours_draws if case_limit else hours_draws

    expected_hours = hours_draws.phase_one.mean(axis=0).sum(axis=1)
    assignment = assign_cohorts(snapshot, history, case_predictions, hours_draws.interviewers, expected_hours)
    productivity_factor = np.exp(
        effort_model.interviewer_effects.reindex(hours_draws.interviewers, fill_value=0.0).to_numpy()
    )
    earlier_work = [(record.wave, work) for record, work in zip(history.records[:-1], work_by_wave, strict=False)]
    hire_fraction = estimate_hire_fraction(snapshot, earlier_work, len(hours_draws.weeks))
    staff = thin_draws(
        hours_draws,
        productivity_factor,
        assignment,
        np.maximum(hire_fraction, case_limit.shortfall_fraction) if case_limit else hire_fraction,
    )
    cost_to_date = compute_wave_spending(snapshot, cache=cache).total
    pay_draws = work_by_wave[-1].simulate_total_cost(np.random.default_rng([seed, 1]), staff.hours.shape[1])
    notes = list_assumptions(
        snapshot,
        history,
        case_predictions,
        key_variable_models,
        float(hire_fraction.mean()),
        bool(return_rates.any()),
        case_limit,
    )
    persistent_yield_sd, weekly_yield_sd = _estimate_yield_sds(history, propensity_models, effort_model)
    model = PlannerModel(
        constraints=_build_constraints(snapshot, history, case_predictions, staff.weeks[-1], notes),
        staff=staff,
        planned_hours=summarise_planned_hours(hours_draws, get_planned_design(snapshot.wave)),
        cohorts=build_cohorts(snapshot, history, case_predictions, assignment),
        transitions=build_transition_model(
            history, propensity_models, case_predictions, assignment, effort_model.function
        ),
        effort_function=effort_model.function,
        error_model=build_error_model(history, case_predictions, key_variable_models, assignment),
        return_rates=return_rates,
        persistent_yield_sd=persistent_yield_sd,
        weekly_yield_sd=weekly_yield_sd,
        cost_to_date=(np.nan if cost_to_date is None else cost_to_date) + pay_draws - pay_draws.mean(),
        hours_worked=float(work_by_wave[-1].total_hours),
        seed=seed,
        log_yield=0.0,
        draw_factors=np.ones(1),
    )
    model = calibrate_model(model, case_limit) if case_limit else model
    progress(1.0, "Ready to compare plans")
    return model


def get_planned_design(wave: Wave) -> PlanDesign:
    if wave.phase2_week is None:
        return PlanDesign(None, wave.weeks, 1.0)
    return PlanDesign(wave.phase2_week, wave.weeks, float(wave.phase2_fraction))


def _build_constraints(
    snapshot: Snapshot, history: TrainingHistory, case_predictions: CasePredictions, last_week: int, notes: list[str]
) -> PlanConstraints:
    wave, settings = snapshot.wave, snapshot.settings
    release_weeks = case_predictions.release_week.clip(0, wave.weeks)
    return PlanConstraints(
        wave=wave.name,
        week=snapshot.week,
        start_date=wave.start_date.date(),
        last_week=last_week,
        planned_design=get_planned_design(wave),
        is_adopted=wave.adopted,
        budget=wave.budget,
        target_interviews=wave.target_interviews,
        target_response_rate=wave.target_response_rate,
        currency=settings.currency,
        prices=snapshot.prices,
        phase2=settings.phase2,
        planner=settings.planner,
        interview_count=int(wave.is_interviewed.sum()),
        open_case_count=int(case_predictions.status["active"].sum()),
        last_release_week=int(np.quantile(release_weeks, 1 - NEGLIGIBLE_UNRELEASED_FRACTION, method="lower")),
        earlier_designs=[get_planned_design(earlier_wave) for earlier_wave in history.earlier_two_phase_waves],
        notes=notes,
    )


def build_transition_model(
    history: TrainingHistory,
    propensity_models: PropensityModels,
    case_predictions: CasePredictions,
    assignment: CohortAssignment,
    effort_function: EffortFunction,
) -> TransitionModel:
    """Reduce the fitted propensity models to transition parameters for each cohort."""
    logit_models = {}
    for step, model in propensity_models.fits.items():
        novelty_slope = float(model["novelty"][0]) if "novelty" in model.term_slices else 0.0
        cohort_logit = _compute_cohort_logit(case_predictions.base_logits[step], assignment)
        logit_models[step] = LogitModel(
            cohort_logit, model["state"], model["history"], *_estimate_phase_two_effect(model), novelty_slope
        )
    return TransitionModel(
        logit_models=logit_models,
        failed_contact_probabilities=propensity_models.failed_contact_probabilities,
        immediate_interview_probability=propensity_models.immediate_interview_probability,
        attempt_priority=fit_attempt_priority(history),
        effort_per_interview=effort_function.effort_per_interview,
        has_screener=history.has_screener,
        caseload_group=assignment.group_by_cohort,
        novelty=assignment.average_by_cohort(history.current.attempts.current_novelty),
    )


def _compute_cohort_logit(logits: np.ndarray, assignment: CohortAssignment) -> np.ndarray:
    """Return the logit of each cohort's mean probability.

    The part of a logit beyond ±10 is averaged on the logit scale: a step that occurs only after many attempts has
    a baseline probability too small to average.
    """
    clipped_logits = logits.clip(-10, 10)
    probability = assignment.average_by_cohort(expit(clipped_logits)).clip(1e-9)
    return np.log(probability / (1 - probability)) + assignment.average_by_cohort(logits - clipped_logits)


def _estimate_phase_two_effect(model: GlmFit) -> tuple[float, float]:
    """Return the posterior mean and standard deviation of the current wave's phase-two log odds ratio."""
    columns = {"phase_two": np.ones((1, 1))}
    if "wave_phase_two" in model.term_slices:
        columns["wave_phase_two"] = np.eye(len(model["wave_phase_two"]))[-1:]
    return float(model.predict(columns)[0]), float(model.predict_sd(columns)[0])


def _estimate_yield_sds(
    history: TrainingHistory, propensity_models: PropensityModels, effort_model: EffortModel
) -> tuple[float, float]:
    """Return the persistent and the weekly standard deviation of log interviews per hour."""
    wave = history.current.wave
    # At a probability p near 0.4, d(log p) / d(logit p) = 1 - p = 0.6.
    random_effect_sds = [propensity_models.fits[step].random_effect_sd for step in ("contact", "interview")]
    wave_logit_variance = sum(sd_by_term["wave"] ** 2 for sd_by_term in random_effect_sds)
    week_logit_variance = sum(sd_by_term.get("week", 0.05) ** 2 for sd_by_term in random_effect_sds)
    between_wave_variance = effort_model.wave_sd**2 + 0.6**2 * wave_logit_variance
    weekly_variance = effort_model.week_sd**2 + 0.6**2 * week_logit_variance
    is_first_wave = len(history.records) == 1
    data_precision = 1 / (weekly_variance / (wave.completed_weeks + 1e-9) + 0.7 / (wave.is_interviewed.sum() + 1e-9))
    level_variance = 1 / (1 / (0.5 if is_first_wave else between_wave_variance) + data_precision)
    unmodelled_sd = UNMODELLED_SD_IN_FIRST_WAVE if is_first_wave else UNMODELLED_SD
    return float(np.sqrt(level_variance + unmodelled_sd**2)), float(np.sqrt(weekly_variance))
