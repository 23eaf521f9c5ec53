"""Sequential logistic models of an attempt's outcome, with open cases censored.

Earlier waves are fitted jointly with the current one, each with a random intercept, so they act as its prior.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from fieldcast.models.parallel import map_in_threads
from fieldcast.models.response import attempts as states
from fieldcast.models.response.attempts import (
    HISTORY_TERM_COUNT,
    SCREENED_OFFSET,
    STATE_COUNT,
    SUBSTATE_COUNT,
    build_history_terms,
    match_outcome_codes,
)
from fieldcast.models.response.history import TrainingHistory, WaveRecord
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.glm import Columns, GlmFit, Prior, fit_glm
from fieldcast.models.survey.case_status import CONTACT_OUTCOMES

DEFAULT_PHASE_TWO_ODDS_RATIO = 1.5
DEFAULT_EFFECT_SD = 0.35
MAIN_STEPS = ("contact", "screening", "eligibility", "interview")
FAILED_CONTACT_OUTCOMES = ("contact", "appointment", "concern", "ineligible")


@dataclass(frozen=True)
class StepPrior:
    """The prior for one step's logistic model. All values except `probability` are on the logit scale."""

    probability: float
    history_slopes: tuple[float, float, float, float] = (0, 0, 0, 0)
    appointment_effect: float = 0.0
    phase_two_effect: float = 0.0
    phase_two_sd: float = 0.15
    has_individual_effects: bool = True
    """Whether the model includes case covariates and interviewer effects."""


_DEFAULT_LOG_ODDS_RATIO = float(np.log(DEFAULT_PHASE_TWO_ODDS_RATIO))
STEP_PRIORS = {
    "contact": StepPrior(0.35, (0, -0.6, 0.2, 0.2), 0.8),
    # Conditional on noncontact:
    "vacancy": StepPrior(0.03),
    "giving_up": StepPrior(0.003, has_individual_effects=False),  # Closure as final noncontact; the key is stored.
    # Conditional on contact:
    "screening": StepPrior(0.5, (0, 0, -0.2, -0.3), 0.8, _DEFAULT_LOG_ODDS_RATIO, DEFAULT_EFFECT_SD),
    "eligibility": StepPrior(0.6, phase_two_sd=0.03),
    "interview": StepPrior(0.3, (0, 0, -0.2, -0.3), 0.8, _DEFAULT_LOG_ODDS_RATIO, DEFAULT_EFFECT_SD),
    "refusal": StepPrior(0.08, has_individual_effects=False),
}


@dataclass(frozen=True)
class AttemptTable:
    """Predictors and outcomes of the attempts in all training waves."""

    columns: dict[str, np.ndarray]
    outcome: np.ndarray
    is_last_week: np.ndarray
    week: np.ndarray

    def select_rows(self, mask: np.ndarray, terms: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        selector = slice(None) if mask.all() else mask
        return {term: self.columns[term][selector] for term in terms or self.columns}


@dataclass(frozen=True)
class PropensityModels:
    """The fitted model of each step, and the outcome proportions that are not modelled by regression."""

    fits: dict[str, GlmFit]
    failed_contact_probabilities: np.ndarray
    """(state, outcome): the outcome of a contact that neither completes the stage nor closes the case."""
    immediate_interview_probability: float
    """The proportion of eligible screenings that are recorded only as an interview."""

    def predict_interview_probability(self, columns: Columns) -> np.ndarray:
        """Return the probability that each attempt ends in an interview."""
        probability = {step: expit(self.fits[step].predict(columns)) for step in MAIN_STEPS}
        p_immediate_interview = (
            probability["screening"] * probability["eligibility"] * self.immediate_interview_probability
        )
        return probability["contact"] * np.where(
            columns["state"] >= SCREENED_OFFSET, probability["interview"], p_immediate_interview
        )


def build_attempt_table(history: TrainingHistory) -> AttemptTable:
    columns_by_wave = [
        _build_predictors(record, wave_index, history) for wave_index, record in enumerate(history.records)
    ]
    columns = {
        term: np.concatenate([wave_columns[term] for wave_columns in columns_by_wave]) for term in columns_by_wave[0]
    }
    columns["week"] = np.unique(columns["week"], return_inverse=True)[1]
    return AttemptTable(
        columns,
        np.concatenate([record.attempts.outcome for record in history.records]),
        np.concatenate([record.attempts.week == record.wave.weeks for record in history.records]),
        np.concatenate([record.attempts.week for record in history.records]),
    )


def _build_predictors(record: WaveRecord, wave_index: int, history: TrainingHistory) -> Columns:
    attempts, preceding = record.attempts, record.attempts.preceding
    covariates = record.covariates[attempts.case]
    covariates[np.ix_(np.diff(attempts.case, prepend=-1) != 0, history.encoder.is_observation)] = 0
    return {
        "intercept": np.ones((len(attempts.case), 1)),
        "covariates": covariates,
        "history": build_history_terms(preceding.noncontacts, preceding.failed_contacts).T,
        "phase_two": attempts.in_phase_two[:, None] * 1.0,
        "novelty": (attempts.in_phase_two * (attempts.novelty - states.MEAN_NOVELTY))[:, None],
        "recent_attempts": attempts.recent_attempts[:, None] * 1.0,
        "state": preceding.state,
        "interviewer": pd.Index(history.interviewers).get_indexer(attempts.interviewers)[attempts.interviewer],
        "wave": np.full(len(attempts.case), wave_index),
        "wave_phase_two": np.where(attempts.in_phase_two, wave_index, -1),
        "week": wave_index * 1000 + attempts.week,
    }


def build_risk_sets(table: AttemptTable, has_screener: bool) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return two masks for each step: the attempts at risk of it, and those in which it occurred."""

    def has_outcome(*outcomes: str) -> np.ndarray:
        return match_outcome_codes(table.outcome, *outcomes)

    state = table.columns["state"]
    is_unscreened = state < SCREENED_OFFSET
    is_unreached = (state % SUBSTATE_COUNT <= states.NOT_REACHED) & (is_unscreened | (not has_screener))
    is_vacant = has_outcome("nonsample") & is_unreached
    is_contact = has_outcome(*CONTACT_OUTCOMES, "nonsample") & ~is_vacant
    is_interview, is_ineligible = has_outcome("interview", "partial"), has_outcome("ineligible", "nonsample")
    is_screening = is_unscreened & is_contact & (is_interview | is_ineligible | has_outcome("screened"))
    is_failed_contact = is_contact & ~is_screening & ~is_interview
    # The last week is excluded from the closure models, because cases are often closed in bulk then.
    return {
        "contact": (np.ones(len(state), bool), is_contact),
        "vacancy": (~is_contact & is_unreached, is_vacant),
        "giving_up": (
            ~is_contact & ~is_vacant & ~table.is_last_week,
            has_outcome("final_noncontact", "unknown_eligibility"),
        ),
        "screening": (is_contact & is_unscreened, is_screening),
        "eligibility": (is_screening, ~is_ineligible),
        "interview": (is_contact & ~is_unscreened, is_interview),
        "refusal": (is_failed_contact & ~table.is_last_week, has_outcome("refusal", "noninterview")),
        "failed_contact": (is_failed_contact & ~has_outcome("refusal", "noninterview"), is_failed_contact),
        "immediate_interview": (is_screening & ~is_ineligible, is_interview),
    }


def fit_propensity_models(history: TrainingHistory, table: AttemptTable) -> PropensityModels:
    risk_sets = build_risk_sets(table, history.has_screener)
    is_eligible, is_interview = risk_sets["immediate_interview"]
    fits = map_in_threads(lambda step: fit_step_model(step, history, table, *risk_sets[step]), STEP_PRIORS)
    return PropensityModels(
        fits=dict(zip(STEP_PRIORS, fits, strict=True)),
        failed_contact_probabilities=_estimate_failed_contact_probabilities(table, risk_sets["failed_contact"][0]),
        immediate_interview_probability=float(is_interview[is_eligible].sum() / (is_eligible.sum() + 1)),
    )


@label_model("The model of the chances of contact and interview")
def fit_step_model(
    step: str, history: TrainingHistory, table: AttemptTable, at_risk: np.ndarray, has_event: np.ndarray
) -> GlmFit:
    """Fit the logistic model of `step` to `has_event` among the attempts that are `at_risk`."""
    step_prior, wave_count = STEP_PRIORS[step], len(history.records)
    base_rate = (has_event[at_risk].sum() + 20 * step_prior.probability) / (at_risk.sum() + 20)
    is_appointment = np.arange(STATE_COUNT) % SUBSTATE_COUNT == states.APPOINTMENT
    priors = {
        "intercept": Prior(1, 0.8, np.log(base_rate / (1 - base_rate))),
        "history": Prior(
            HISTORY_TERM_COUNT,
            [0.3, 0.5, 0.4, 0.6] if step_prior.has_individual_effects else 1.5,
            step_prior.history_slopes,
        ),
        "phase_two": Prior(1, step_prior.phase_two_sd, step_prior.phase_two_effect),
        "state": Prior(STATE_COUNT, 0.8, step_prior.appointment_effect * is_appointment),
        "wave": Prior(wave_count, 0.1, is_random=True),
    }
    if step_prior.has_individual_effects:
        priors["covariates"] = Prior(len(history.encoder.columns), 0.1, is_random=True)
        priors["interviewer"] = Prior(len(history.interviewers), 0.2, is_random=True)
    if step == "contact":
        priors["recent_attempts"] = Prior(1, 0.1)
    if step in ("contact", "screening", "interview"):
        priors["novelty"] = Prior(1, 0.3)
        priors["week"] = Prior(table.columns["week"].max(initial=-1) + 1, 0.05, is_random=True)
        priors["wave_phase_two"] = Prior(wave_count, step_prior.phase_two_sd / 3, is_random=True)
    return fit_glm(table.select_rows(at_risk, priors), has_event[at_risk] * 1.0, priors, "binomial", tol=0.15)


def _estimate_failed_contact_probabilities(table: AttemptTable, at_risk: np.ndarray) -> np.ndarray:
    """Return (state, outcome) proportions, shrunk towards those of all states."""
    outcome = table.outcome[at_risk]
    outcome_groups = [["appointment"], ["concern"], ["ineligible", "nonsample"]]
    outcome_index = np.select(
        [match_outcome_codes(outcome, *outcome_names) for outcome_names in outcome_groups], [1, 2, 3], 0
    )
    counts = np.zeros((STATE_COUNT, len(FAILED_CONTACT_OUTCOMES)))
    np.add.at(counts, (table.columns["state"][at_risk], outcome_index), 1)
    pooled_counts = counts.sum(axis=0) + np.array([2, 1, 0, 0])
    counts += 5 * pooled_counts / pooled_counts.sum()
    counts[:SCREENED_OFFSET, FAILED_CONTACT_OUTCOMES.index("ineligible")] = 0
    return counts / counts.sum(axis=1, keepdims=True)
