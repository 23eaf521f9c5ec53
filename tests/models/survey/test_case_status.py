"""Case status: current outcome, owner, active flag and phase-two weight."""

import pytest

from fieldcast.models.survey.case_status import compute_case_status
from tests.support.survey_builders import WAVE_A, make_call, make_cases, make_survey


def compute_status_by_case_id(week=None, reissue=(), **tables):
    wave = make_survey(**tables).waves[0]
    return compute_case_status(wave, week, reissue).set_index(wave.cases["case_id"])


@pytest.mark.parametrize(
    ("outcomes", "expected_outcome", "is_active"),
    [
        (["noncontact", "appointment"], "appointment", True),
        (["refusal"], "refusal", False),
        (["refusal", "noncontact"], "noncontact", True),
        (["interview", "noncontact"], "interview", False),
        (["interview", "ineligible"], "interview", False),
        (["partial", "interview"], "interview", False),
    ],
)
def test_final_outcome_is_permanent_and_refusal_is_reopened_by_later_call(outcomes, expected_outcome, is_active):
    calls = [make_call("c", f"2024-01-0{day + 1}", outcome) for day, outcome in enumerate(outcomes)]
    row = compute_status_by_case_id(calls=calls).loc["c"]
    assert (row["outcome"], row["active"], row["attempts"]) == (expected_outcome, is_active, len(outcomes))


def test_web_interview_closes_case_without_counting_as_attempt():
    row = compute_status_by_case_id(calls=[make_call("c", "2024-01-02", "interview", None)]).loc["c"]
    assert (row["active"], row["attempts"]) == (False, 0)


def test_owner_is_interviewer_of_latest_assignment_or_attempt():
    tables = {
        "cases": make_cases("c", interviewer_id="first"),
        "calls": [
            make_call("c", "2024-01-09", "noncontact", "caller"),
            make_call("c", "2024-01-23", "contact", "caller"),
        ],
        "assignments": make_cases("c", interviewer_id="assigned", from_date="2024-01-16"),
    }
    owners = [compute_status_by_case_id(week, **tables).loc["c", "owner"] for week in (1, 2, 3, 4)]
    assert owners == ["first", "caller", "assigned", "caller"]


def test_unreleased_and_do_not_contact_cases_are_inactive():
    frame = make_cases("held", "barred", released_on=["2024-01-15", None], do_not_contact=[0, 1])
    assert compute_status_by_case_id(2, cases=frame)["active"].to_dict() == {"barred": False, "held": False}
    assert compute_status_by_case_id(3, cases=frame)["active"].to_dict() == {"barred": False, "held": True}


def test_phase_two_upweights_selected_cases_and_drops_unselected():
    frame = make_cases("a", "b", "c", "d", "e", base_weight=10, phase2_selected=[1, 0, 0, 0, None])
    tables = {
        "waves": [WAVE_A | {"phase2_week": 5}],
        "cases": frame,
        "calls": [make_call("e", "2024-01-02", "interview")],
    }
    assert compute_status_by_case_id(4, **tables)["weight"].tolist() == [10] * 5
    assert compute_status_by_case_id(5, **tables)["weight"].tolist() == [40, 0, 0, 0, 10]
    assert compute_status_by_case_id(5, **tables)["active"].tolist() == [True, False, False, False, False]


def test_missing_selection_keeps_open_and_reissued_cases_active():
    calls = [make_call("refused", "2024-01-02", "refusal"), make_call("unable", "2024-01-02", "noninterview")]
    status = compute_status_by_case_id(
        5, ("refusal",), waves=[WAVE_A | {"phase2_week": 5}], cases=make_cases("open"), calls=calls
    )
    assert status["active"].to_dict() == {"open": True, "refused": True, "unable": False}
    assert status["weight"].tolist() == [1, 1, 1]
