"""The case and call tables, and the effort summaries computed from them."""

import pandas as pd
import pytest

from fieldcast.models.fieldwork.case_table import STATES, build_call_table, build_case_table, build_weekly_states
from fieldcast.models.fieldwork.effort import (
    apportion_work,
    summarise_calling_times,
    summarise_weekly_effort,
    summarise_yield_by_attempt,
)
from tests.support.call_histories import build_snapshot_from_histories


@pytest.mark.parametrize(
    ("history", "state"),
    [
        ([], "Not yet tried"),
        (["noncontact"], "Tried, no contact"),
        (["contact", "noncontact"], "Contacted"),
        (["screened", "noncontact"], "Screened, eligible"),
        (["concern", "appointment"], "Appointment"),
        (["screened", "concern", "noncontact"], "Reluctant or reissued"),
        (["refusal", "noncontact"], "Reluctant or reissued"),
        (["refusal"], "Refused"),
        (["interview", "noncontact"], "Interviewed"),
    ],
)
def test_case_state_follows_call_history(history, state):
    assert build_case_table(build_snapshot_from_histories([history, ["noncontact"]]))["state"][0] == state


def test_weekly_states_ignore_later_calls():
    snapshot = build_snapshot_from_histories([[(2, "noncontact"), (3, "appointment"), (4, "interview")]])
    states = [STATES[code] for code in build_weekly_states(snapshot.wave, ()).iloc[0]]
    assert states == ["Not yet tried", "Not yet tried", "Tried, no contact", "Appointment", "Interviewed"]


def test_idle_days_count_from_last_attempt_or_release_for_active_cases():
    release_dates = pd.to_datetime([None, None, "2025-01-27", None])
    snapshot = build_snapshot_from_histories(
        [[], [(2, "noncontact")], [], ["interview"]], cases={"released_on": release_dates}
    )
    assert build_case_table(snapshot)["idle_days"].fillna(-1).tolist() == [28, 21, 7, -1]


def test_idle_days_reset_at_phase_two():
    assert build_case_table(build_snapshot_from_histories([["noncontact"]], phase2_week=4))["idle_days"][0] == 7


def test_effort_counts_all_attempts_and_first_interview_only():
    calls = build_call_table(
        build_snapshot_from_histories([["noncontact", "partial", (2, "interview")], ["contact"]]).wave
    )
    work = pd.DataFrame({"week": [0, 1, 2], "hours": [1.0, 6.0, 3.0], "cost": [10.0, 60.0, 30.0]})
    weeks, total = summarise_weekly_effort(calls, work, 4)
    assert [(week.attempts, week.contacts, week.interviews) for week in weeks[:2]] == [(3, 2, 1), (1, 1, 0)]
    assert [week.hours_per_interview for week in weeks[:2]] == [6, None]
    assert (total.hours, total.cost_per_interview) == (10, 100)
    assert [(row.attempt, row.attempts, row.interviews) for row in summarise_yield_by_attempt(calls)] == [
        (1, 2, 0),
        (2, 1, 1),
        (3, 1, 0),
    ]


def test_calling_times_group_by_weekday_and_hour_and_skip_untimed_calls():
    calls = build_call_table(
        build_snapshot_from_histories([["contact", "noncontact"], ["noncontact"], ["contact"]]).wave
    )
    calls.loc[calls["case"] == 2, "has_time"] = False
    actual = [(slot.weekday, slot.hour, slot.attempts, slot.contact_rate) for slot in summarise_calling_times(calls)]
    assert actual == [("Monday", 9, 2, 0.5), ("Monday", 10, 1, 0)]


def test_hours_are_apportioned_by_attempts():
    calls = build_call_table(build_snapshot_from_histories([["noncontact"] * 3, ["contact"]]).wave)
    work = pd.DataFrame({"interviewer_id": "01", "week": [1, 2], "hours": 8.0, "cost": 80.0, "attempts": [4, 0]})
    assert apportion_work(work, calls[calls["case"] == 0])["hours"].tolist() == [6, 0]
