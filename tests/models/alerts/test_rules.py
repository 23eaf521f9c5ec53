"""Thresholds of the alert rules, and the identity of alerts across runs."""

from dataclasses import fields, replace
from datetime import date

import pandas as pd
import pytest

from fieldcast.models.alerts.alert import Alert, carry_over_start_weeks
from fieldcast.models.alerts.rules import detect_alerts
from fieldcast.models.estimate import Estimate
from fieldcast.models.monitoring.staffing import StaffMember, StaffWeek
from fieldcast.models.monitoring.wave_progress import WaveProgress

EMPTY_PROGRESS = WaveProgress(**dict.fromkeys(field.name for field in fields(WaveProgress)))
FORECAST = Estimate(30, 10, 45)


def build_member(*hours, interviewer_id="a", **last_week_overrides):
    weeks = [
        StaffWeek(week, 30, False, FORECAST, week_hours, "recorded", week_hours, 50)
        for week, week_hours in enumerate(hours, 1)
    ]
    weeks[-1] = replace(weeks[-1], **last_week_overrides)
    return StaffMember(interviewer_id, None, None, 30, None, True, sum(hours), None, 0, 0, 0, weeks)


def run_rules(*staff, cases=(), **progress):
    cases = pd.DataFrame(list(cases), columns=["idle_days", "attempts"], dtype=float).assign(active=True, owner="a")
    return detect_alerts(replace(EMPTY_PROGRESS, as_of_week=2, interviews=1, **progress), staff, cases, None, 0.8)


@pytest.mark.parametrize(
    ("member", "expected_subjects"),
    [
        (build_member(30, 12), []),
        (build_member(30, 0), ["below:a"]),
        (build_member(12, 12), ["below:a"]),
        (build_member(30, 60), ["above:a"]),
        (build_member(80, 25), []),
        (build_member(30, 0, excused=True), []),
        (build_member(30, 0, forecast=Estimate(3, 2, 4)), []),
    ],
)
def test_hours_rule_flags_unexcused_one_and_two_week_deviations(member, expected_subjects):
    assert [alert.subject for alert in run_rules(member)] == expected_subjects


def test_common_hours_deviation_raises_one_alert():
    (alert,) = run_rules(*(build_member(30, 18, interviewer_id=str(number)) for number in range(30)))
    assert (alert.interviewer_id, alert.reason) == (None, "540 hours in week 2, against a forecast of 900.")


def test_hours_rule_ignores_imputed_hours():
    assert [alert.kind for alert in run_rules(build_member(30, 1, timesheet="missing"))] == ["missing_timesheet"]


def test_missing_calls_rule_counts_only_field_hours():
    assert [alert.items for alert in run_rules(build_member(30, 30, attempts=0))] == [("week 2",)]
    assert run_rules(build_member(30, 30, attempts=0, field_hours=0)) == []


@pytest.mark.parametrize(
    ("idle_count", "attempts", "recent_count", "expected_count"),
    [(5, 2, 10, 1), (5, 2, 11, 0), (5, 0, 90, 1), (4, 0, 0, 0)],
)
def test_idle_case_rule_flags_third_of_caseload_or_unattempted_cases(
    idle_count, attempts, recent_count, expected_count
):
    assert (
        len(run_rules(build_member(30, 30), cases=[(21, attempts)] * idle_count + [(20, 1)] * recent_count))
        == expected_count
    )


@pytest.mark.parametrize(
    ("spent", "probability", "expected_severities"),
    [(50, 0.8, []), (50, 0.7, ["medium"]), (50, 0.4, ["high"]), (101, None, ["high"])],
)
def test_budget_rule_severity_depends_on_probability(spent, probability, expected_severities):
    alerts = run_rules(budget=100, spent=spent, p_within_budget=probability, forecast_cost=Estimate(98, 90, 105))
    assert [alert.severity for alert in alerts] == expected_severities


def test_closed_wave_skips_hours_rules():
    assert [alert.kind for alert in run_rules(build_member(30, 90, attempts=0), closed=True)] == ["no_calls"]


def test_acknowledgement_keys_change_only_on_escalation_or_recurrence():
    def build_alert(severity, week):
        return Alert("budget", "100", severity, "", "", week)

    assert (
        carry_over_start_weeks([build_alert("medium", 6)], [build_alert("high", 5)])[0].acknowledgement_keys
        <= build_alert("high", 5).acknowledgement_keys
    )
    assert (
        not carry_over_start_weeks([build_alert("high", 6)], [build_alert("medium", 5)])[0].acknowledgement_keys
        <= build_alert("medium", 5).acknowledgement_keys
    )
    assert (
        not carry_over_start_weeks([build_alert("high", 7)], [])[0].acknowledgement_keys
        <= build_alert("high", 5).acknowledgement_keys
    )


def test_overspent_and_at_risk_budget_have_different_subjects():
    progress = {"budget": 100, "p_within_budget": 0, "forecast_cost": Estimate(120, 110, 130)}
    assert run_rules(spent=90, **progress)[0].subject != run_rules(spent=101, **progress)[0].subject


@pytest.mark.parametrize(
    ("last_day", "expected_titles"),
    [
        (14, ["Interviewer a has left and holds 6 active cases"]),
        (21, ["Interviewer a leaves within a week and holds 6 active cases"]),
        (22, ["Interviewer a: 6 active cases untouched for 21 days or more"]),
    ],
)
def test_leaver_alert_replaces_idle_case_alert_one_week_ahead(last_day, expected_titles):
    leaver = replace(build_member(30, 30), end_date=date(2024, 1, last_day), active_cases=6)
    assert [
        alert.title for alert in run_rules(leaver, cases=[(30, 0)] * 6, data_through=date(2024, 1, 14))
    ] == expected_titles
    assert run_rules(replace(leaver, active_cases=0), data_through=date(2024, 1, 14)) == []


@pytest.mark.parametrize(("probability", "expected_text"), [(0.337, "is 34%,"), (0.797, "is just under 80%,")])
def test_budget_alert_rounds_probability(probability, expected_text):
    (alert,) = run_rules(budget=100, spent=50, p_within_budget=probability, forecast_cost=Estimate(99, 90, 110))
    assert expected_text in alert.reason
