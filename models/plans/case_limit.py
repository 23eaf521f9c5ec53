"""Limits forecast hours to the work that the cases need, where a survey's staff stop when their cases run out."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from fieldcast.models.cache import Cache
from fieldcast.models.completion.call_process import EARLIER_WAVE_WEIGHT
from fieldcast.models.completion.case_flow import PHASE_ONE_CALLS, PHASE_TWO_CALLS
from fieldcast.models.completion.evidence import CompletionEvidence, collect_evidence, records_attempts
from fieldcast.models.completion.posterior import DEFAULT_PRIOR, CompletionPosterior, CompletionPrior, compute_posterior
from fieldcast.models.hours.draws import HoursDraws
from fieldcast.models.hours.work_to_date import WorkToDate
from fieldcast.models.plans.effort_fit import fit_effort_to_hours
from fieldcast.models.response.fitting import fit_response_models
from fieldcast.models.response.priority import has_shared_queue
from fieldcast.models.survey.columns import is_outcome_in
from fieldcast.models.survey.snapshot import Snapshot

# The elasticities of hours to caseload between which work goes from limited by hours to limited by cases.
# Hours estimated from calls are no evidence of a limit on hours, so the lower range applies to them.
ELASTICITY_RANGE_WITH_TIMESHEETS = (0.5, 0.7)
ELASTICITY_RANGE_WITHOUT_TIMESHEETS = (0.1, 0.25)
# The case flow omits self-completion, so it is not used where that gives more than this fraction of the interviews.
MAX_SELF_RESPONSE_FRACTION = 0.1
# Standard deviations of the log of the hours that cases need: for the whole staff, and for one interviewer.
SHARED_DEMAND_SD, INTERVIEWER_DEMAND_SD = 0.3, 0.5
MAX_DEMAND_MULTIPLIER = 100.0


@dataclass(frozen=True)
class CaseLimit:
    """The forecast from the cases alone, and the hours draws that it limits."""

    weight: float
    """How far cases rather than hours determine the interviews, from 0 (excluded) to 1."""
    records_attempts: bool
    posterior: CompletionPosterior
    hours_draws: HoursDraws
    shortfall_fraction: np.ndarray
    """(week,): the work that the cases need beyond the roster's hours, as a fraction of those hours."""


def fit_case_limit(
    snapshot: Snapshot, hours_draws: HoursDraws, seed: int, cache: Cache, prior: CompletionPrior = DEFAULT_PRIOR
) -> CaseLimit | None:
    """Return None if the survey's work is limited by hours alone."""

    def fit_limit() -> CaseLimit | None:
        models = fit_response_models(snapshot, cache)
        effort_model, work_by_wave = fit_effort_to_hours(snapshot, cache)
        has_timesheets = work_by_wave[-1].source in ("timesheets", "interviewer_weeks")
        has_closed_wave = any(record.wave.is_closed for record in models.history.records)
        elasticity_range = ELASTICITY_RANGE_WITH_TIMESHEETS if has_timesheets else ELASTICITY_RANGE_WITHOUT_TIMESHEETS
        measured_weight = float(np.interp(effort_model.function.hours_elasticity, elasticity_range, (0, 1)))
        # Until a wave has ended, steady calls do not show that phase one goes on once the cases run low.
        weight = measured_weight if has_timesheets or has_closed_wave else 1.0
        hours_weights = weight, measured_weight
        if not records_attempts([record.wave for record in models.history.records]):
            weight, hours_weights = 1.0, hours_weights if has_timesheets else (1.0, 1.0)
        elif not weight or _compute_self_response_fraction(snapshot) > MAX_SELF_RESPONSE_FRACTION:
            return None

        evidence = collect_evidence(snapshot)
        posterior = compute_posterior(evidence, prior)
        owner = pd.Index(hours_draws.interviewers).get_indexer(models.case_predictions.status["owner"])
        if has_shared_queue(models.history.current):
            owner[:] = -1
        demand = _forecast_calls(snapshot, evidence, posterior) * _estimate_hours_per_call(work_by_wave)
        rng = np.random.default_rng([seed, 3])
        return CaseLimit(
            weight,
            evidence.case_flow is not None,
            posterior,
            *_limit_hours(snapshot, hours_draws, demand, owner, hours_weights, rng),
        )

    return cache.memoize_latest("case limit", (snapshot, id(hours_draws), seed, prior), fit_limit)


def _compute_self_response_fraction(snapshot: Snapshot) -> float:
    calls = pd.concat(wave.calls[["outcome", "interviewer_id"]] for wave in (*snapshot.other_waves[-1:], snapshot.wave))
    interviewer_ids = calls["interviewer_id"][is_outcome_in(calls["outcome"], "interview", "partial")]
    return interviewer_ids.isna().sum() / max(len(interviewer_ids), 1)


def _forecast_calls(snapshot: Snapshot, evidence: CompletionEvidence, posterior: CompletionPosterior) -> np.ndarray:
    """Return (case, phase): the expected remaining calls."""
    if evidence.case_flow is not None:
        return evidence.case_flow[:, [PHASE_ONE_CALLS, PHASE_TWO_CALLS]]
    # Each recorded call is an interview.
    wave, is_open = snapshot.wave, ~snapshot.wave.is_interviewed
    phase_two_fraction = wave.is_phase_two(np.arange(snapshot.week, wave.weeks) + 1).mean()
    return np.outer(is_open * posterior.mean / max(is_open.sum(), 1), [1 - phase_two_fraction, phase_two_fraction])


def _estimate_hours_per_call(work_by_wave: list[WorkToDate]) -> float:
    wave_weights = [EARLIER_WAVE_WEIGHT] * (len(work_by_wave) - 1) + [1.0]
    hours, attempts = np.dot(wave_weights, [(work.hours.sum(), work.attempts.sum()) for work in work_by_wave])
    return (hours + 1) / (attempts + 1)


def _limit_hours(
    snapshot: Snapshot,
    draws: HoursDraws,
    demand: np.ndarray,
    owner: np.ndarray,
    weights: tuple[float, float],
    rng: np.random.Generator,
) -> tuple[HoursDraws, np.ndarray]:
    """Apply the (case, phase) `demand` for hours in a fraction `weights[phase]` of the draws; add the shortfall.

    `owner` is each case's index in the roster, or -1 if the whole roster shares it.
    """
    wave, weeks = snapshot.wave, np.array(draws.weeks)
    draw_count, interviewer_count, _ = draws.phase_one.shape
    log_noise = rng.normal(0, SHARED_DEMAND_SD, (draw_count, 1)) + rng.normal(
        0, INTERVIEWER_DEMAND_SD, (draw_count, interviewer_count)
    )
    noise = np.exp(log_noise - (SHARED_DEMAND_SD**2 + INTERVIEWER_DEMAND_SD**2) / 2)
    is_phase_two, shortfall_fraction = wave.is_phase_two(weeks), np.zeros(len(weeks))

    def compute_limits(hours: np.ndarray, phase_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (draw, interviewer) hours available in the phase's weeks, and the limits on them."""
        is_in_phase, weight = is_phase_two == bool(phase_index), weights[phase_index]
        is_limited_draw = np.arange(draw_count)[:, None] < weight * draw_count
        is_planned_week = is_in_phase & (weeks <= wave.weeks)
        available = hours[:, :, is_planned_week].sum(axis=2)
        limits, shortfall = _allocate_demand(available, demand[:, phase_index], owner, noise)
        shortfall_fraction[is_in_phase] = weight * shortfall
        return available, np.where(is_limited_draw, limits, np.inf)

    _, limits = compute_limits(draws.phase_one, 0)
    phase_one, phase_two = (
        np.diff(np.minimum(hours.cumsum(axis=2), limits[:, :, None]), prepend=0)
        for hours in (draws.phase_one, draws.phase_two)
    )
    if wave.phase2_week is not None:
        # Scaled rather than cut off, because other plans run phase two in other weeks.
        available, limits = compute_limits(draws.phase_two, 1)
        phase_two = draws.phase_two * np.minimum(limits / np.maximum(available, 1e-9), 1)[:, :, None]
    return replace(draws, phase_one=phase_one, phase_two=phase_two), shortfall_fraction


def _allocate_demand(
    available: np.ndarray, case_demand: np.ndarray, owner: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return (draw, interviewer) limits under which expected hours equal the demand, and the relative shortfall.

    Interviewers with spare hours take over from those without, so one multiplier raises every limit.
    """
    total_demand, expected_hours = case_demand.sum(), available.mean(axis=0)
    if not expected_hours.any():
        return np.full(available.shape, np.inf), 0.0
    shared_demand, *own_demand = np.bincount(owner + 1, case_demand, available.shape[1] + 1)
    limits = (own_demand + shared_demand * expected_hours / expected_hours.sum()) * noise

    def compute_surplus(log_multiplier: float) -> float:
        return np.minimum(available, limits * np.exp(log_multiplier)).sum(axis=1).mean() - total_demand

    bound = np.log(MAX_DEMAND_MULTIPLIER)
    if compute_surplus(bound) <= 0 < total_demand:
        return np.full(available.shape, np.inf), max(total_demand / expected_hours.sum() - 1, 0.0)
    return limits * np.exp(brentq(compute_surplus, -bound, bound, xtol=0.01)), 0.0
