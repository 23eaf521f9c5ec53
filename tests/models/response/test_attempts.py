"""Case states and history counts derived from call records."""

import numpy as np
import pandas as pd
import pytest

from fieldcast.models import simulation
from fieldcast.models.response import attempts as states
from fieldcast.models.response.attempts import RESOLVED, SCREENED_OFFSET, build_attempts
from fieldcast.models.survey.case_status import compute_case_status
from fieldcast.models.survey.snapshot import truncate_survey
from tests.support.survey_builders import WAVE_A, make_call, make_survey


def build_daily_calls(case_id, *outcomes, start_date="2024-01-01"):
    return [
        make_call(case_id, day, outcome)
        for day, outcome in zip(pd.date_range(start_date, periods=30), outcomes, strict=False)
    ]


@pytest.fixture(scope="module")
def survey():
    design = simulation.Design(waves=1, interviewers=6, cases=700, reissue=("refusal",), late_share=0.2)
    return simulation.simulate(design, 3).survey


def test_attempt_has_preceding_state_and_counts():
    outcomes = ("noncontact", "concern", "noncontact", "screened", "contact", "appointment", "interview", "contact")
    attempts = build_attempts(make_survey(calls=build_daily_calls("a", *outcomes)).waves[0], has_screener=True)
    assert attempts.preceding.state.tolist() == [
        *(states.UNTRIED, states.NOT_REACHED, states.CONCERN, states.CONCERN),
        *(
            SCREENED_OFFSET + states.NOT_REACHED,
            SCREENED_OFFSET + states.CONTACTED,
            SCREENED_OFFSET + states.APPOINTMENT,
        ),
    ]
    assert attempts.preceding.noncontacts.tolist() == [0, 1, 1, 2, 2, 2, 2]
    assert attempts.preceding.failed_contacts.tolist() == [0, 0, 1, 1, 1, 2, 3]
    assert attempts.recent_attempts.tolist() == [0, 1, 2, 3, 4, 4, 4]
    assert attempts.current.state.tolist() == [RESOLVED]


def test_self_response_resolves_case_without_attempt():
    calls = [*build_daily_calls("a", "noncontact"), make_call("a", "2024-01-09", "interview", None)]
    attempts = build_attempts(make_survey(calls=calls).waves[0], has_screener=False)
    assert (len(attempts.case), attempts.current.state[0]) == (1, RESOLVED)
    assert attempts.is_active[:, 0].tolist() == [True, True, False, False, False, False]


def test_reissued_refusal_has_concern_state():
    calls = build_daily_calls("a", "refusal") + build_daily_calls("a", "refusal", "interview", start_date="2024-01-29")
    attempts = build_attempts(make_survey([WAVE_A | {"phase2_week": 5}], calls=calls).waves[0], has_screener=False)
    assert (attempts.preceding.state - SCREENED_OFFSET).tolist() == [states.UNTRIED, states.CONCERN, states.CLOSED]


def test_attempt_predictors_ignore_later_calls(survey):
    all_attempts = build_attempts(survey.waves[0], True)
    early_attempts = build_attempts(truncate_survey(survey, "Q1", 4).wave, True)
    for name in ("state", "noncontacts", "failed_contacts"):
        np.testing.assert_array_equal(
            getattr(all_attempts.preceding, name)[all_attempts.week <= 4], getattr(early_attempts.preceding, name)
        )
    np.testing.assert_array_equal(all_attempts.recent_attempts[all_attempts.week <= 4], early_attempts.recent_attempts)


def test_weekly_active_mask_matches_case_status(survey):
    wave = survey.waves[0]
    is_active = build_attempts(wave, True, ("refusal",)).is_active
    for week in (3, 9, 11):
        status = compute_case_status(wave, week, ("refusal",))
        np.testing.assert_array_equal(is_active[week] & status["released"], status["active"])
