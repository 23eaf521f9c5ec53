"""The cohort Markov chain, compared with a microsimulation under the same transition probabilities."""

import numpy as np
import pytest
from scipy.special import expit

from fieldcast.models.plans.markov_chain import (
    INELIGIBLE,
    INTERVIEWED,
    IS_ACTIVE,
    ChainState,
    LogitModel,
    MarkovChain,
    TransitionModel,
)
from fieldcast.models.plans.trajectory import ChainTrajectory
from fieldcast.models.response.attempts import STATE_COUNT, SUBSTATE_COUNT, UNTRIED

CASE_COUNT = 1000.0
# Each step's intercept, and its slopes on log(1 + noncontacts/4) and log(1 + failed_contacts/4).
COEFFICIENTS_BY_STEP = {
    "contact": (-0.3, -1.0, 0.3),
    "vacancy": (-30, 0, 0),
    "giving_up": (-30, 0, 0),
    "screening": (0.4, 0, -0.8),
    "eligibility": (0.2, 0, 0),
    "interview": (-0.4, 0, -0.8),
    "refusal": (-2.5, 0, 0),
}


def build_chain():
    logit_models = {
        step: LogitModel(
            np.array([intercept]),
            np.zeros(STATE_COUNT),
            np.array([0, noncontact_slope, 0, failed_contact_slope]),
            0,
            0,
            0,
        )
        for step, (intercept, noncontact_slope, failed_contact_slope) in COEFFICIENTS_BY_STEP.items()
    }
    priority = np.ones((STATE_COUNT, 31)) * IS_ACTIVE[:STATE_COUNT, None]
    transitions = TransitionModel(
        logit_models, np.tile([1.0, 0, 0, 0], (STATE_COUNT, 1)), 0.0, priority, 0.0, True, np.zeros(1, int), np.ones(1)
    )
    case_counts = np.zeros((len(IS_ACTIVE), 1, 1))
    case_counts[UNTRIED] = CASE_COUNT
    return MarkovChain(
        transitions,
        ChainState(case_counts, np.zeros((2, 2 * SUBSTATE_COUNT, 1, 1))),
        dict.fromkeys(COEFFICIENTS_BY_STEP, np.zeros(1)),
        {},
        0.2,
    )


def simulate_cases(attempts_per_case, case_count=100_000):
    rng = np.random.default_rng(0)
    noncontacts, failed_contacts = np.zeros((2, case_count))
    is_screened, is_interviewed, is_ineligible, has_refused = np.zeros((4, case_count), bool)

    def draw_event(step):
        intercept, noncontact_slope, failed_contact_slope = COEFFICIENTS_BY_STEP[step]
        return rng.random(case_count) < expit(
            intercept
            + noncontact_slope * np.log1p(noncontacts / 4)
            + failed_contact_slope * np.log1p(failed_contacts / 4)
        )

    remaining_attempts = attempts_per_case * case_count
    while remaining_attempts > 0:
        is_open = ~(is_interviewed | is_ineligible | has_refused)
        is_attempted = is_open & (rng.random(case_count) < min(0.4, (remaining_attempts + 1) / is_open.sum()))
        is_contact = is_attempted & draw_event("contact")
        is_stage_complete = is_contact & np.where(is_screened, draw_event("interview"), draw_event("screening"))
        is_eligible = draw_event("eligibility")
        is_interviewed |= is_stage_complete & is_screened
        is_ineligible |= is_stage_complete & ~is_screened & ~is_eligible
        is_screened |= is_stage_complete & is_eligible
        has_refused |= is_contact & ~is_stage_complete & draw_event("refusal")
        noncontacts = noncontacts + (is_attempted & ~is_contact)
        failed_contacts = failed_contacts + (is_contact & ~is_stage_complete)
        remaining_attempts = remaining_attempts - is_attempted.sum()
    return is_interviewed.mean(), is_ineligible.mean()


@pytest.mark.parametrize("attempts_per_case", [2, 6])
def test_chain_matches_microsimulation(attempts_per_case):
    trajectory = ChainTrajectory(build_chain(), np.array([[[CASE_COUNT]], [[CASE_COUNT / 5]]]), np.zeros(1, int))
    new_interviews = trajectory.advance(attempts_per_case * trajectory.get_open_cases(), 0).ravel()
    interview_rate, ineligible_rate = simulate_cases(attempts_per_case)
    assert new_interviews == pytest.approx([CASE_COUNT * interview_rate, CASE_COUNT / 5 * interview_rate], rel=0.05)
    assert trajectory.compute_case_counts()[:, INELIGIBLE].ravel() == pytest.approx(
        CASE_COUNT * ineligible_rate, rel=0.03
    )


def test_chain_conserves_cases_under_self_response():
    trajectory = ChainTrajectory(build_chain(), np.array([[[CASE_COUNT]]]), np.zeros(1, int))
    new_interviews = sum(trajectory.advance(np.array([[[1500.0]]]), 0.1).sum() for _ in range(3))
    case_counts = trajectory.compute_case_counts().ravel()
    assert (case_counts.sum(), case_counts[INTERVIEWED], case_counts[IS_ACTIVE].sum()) == pytest.approx(
        (CASE_COUNT, new_interviews, trajectory.get_open_cases().sum()), rel=1e-4
    )
