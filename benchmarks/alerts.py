"""Measures false alarms on simulated waves without faults, and the detection rate of injected faults.

    python -m benchmarks.alerts [--surveys 6] [--first-seed 100]

The thresholds were tuned on seeds 0 to 5, so those are not scored by default.
"""

import argparse
from collections import Counter, defaultdict
from typing import get_args

import numpy as np
import pandas as pd

from fieldcast.app.pipeline.artifact_builders import build_alert_artifacts
from fieldcast.app.pipeline.monitoring import MonitoringAnalysis
from fieldcast.app.runs.artifacts import ALERTS
from fieldcast.models.alerts.alert import Alert, AlertKind
from fieldcast.models.cache import Cache
from fieldcast.models.simulation import simulate, varied_design
from fieldcast.models.simulation.survey import Simulation
from fieldcast.models.survey.case_status import compute_case_status
from fieldcast.models.survey.snapshot import Snapshot, truncate_survey
from fieldcast.models.survey.survey import build_survey

FAULT_FREE_WEEKS = (2, 5, 8, 11)
FAULTY_WEEK = 8


def compute_alerts(snapshot: Snapshot, cache: Cache) -> list[Alert]:
    return ALERTS.codec.decode_current(
        build_alert_artifacts(MonitoringAnalysis(snapshot, cache=cache))[ALERTS.codec.name]
    )


def inject_faults(
    simulation: Simulation, rng: np.random.Generator
) -> tuple[Snapshot, dict[str, tuple[AlertKind, str]]]:
    """Return a snapshot with each fault injected once, and each fault's expected alert kind and subject suffix."""
    tables, wave = simulation.tables(FAULTY_WEEK), simulation.snapshot(FAULTY_WEEK).wave
    timesheets, calls, cases = tables["timesheets"], tables["calls"], tables["cases"]
    recent_timesheets = wave.timesheets[
        (wave.timesheets["week"] > FAULTY_WEEK - 3) & (wave.timesheets["activity"] == "field")
    ]
    weekly_hours = recent_timesheets.pivot_table("hours", "interviewer_id", "week", "sum", fill_value=0)
    stopped_id, reduced_hours_id, mistyped_id, no_timesheet_id, no_calls_id, idle_id = rng.choice(
        weekly_hours.index[weekly_hours.min(axis=1) >= 8], 6, False
    )

    def select_recent_rows(week_count: int, rows: pd.DataFrame, *interviewer_ids: str) -> pd.Series:
        dates = rows["date" if rows is timesheets else "called_at"]
        return (dates >= wave.get_week_start(FAULTY_WEEK - week_count + 1)) & rows["interviewer_id"].isin(
            interviewer_ids
        )

    timesheets.loc[select_recent_rows(2, timesheets, reduced_hours_id), "hours"] /= 4
    timesheets.loc[timesheets.index[select_recent_rows(1, timesheets, mistyped_id)][0], "hours"] += 50
    earlier_status = compute_case_status(wave, FAULTY_WEEK - 4)
    assigned_case_ids = wave.cases["case_id"][earlier_status["active"] & (earlier_status["owner"] == idle_id)]
    is_idle_case_call = calls["case_id"].isin(assigned_case_ids[::3]) & select_recent_rows(4, calls, idle_id)

    cases["injected"] = np.where(rng.random(len(cases)) < 0.2, "low_response", "other")
    subgroup_case_ids = cases["case_id"][cases["injected"] == "low_response"]
    is_affected_call = calls["case_id"].isin(subgroup_case_ids[::2]) & (calls["wave"] == wave.name)
    calls.loc[is_affected_call & calls["outcome"].isin(["interview", "partial"]), "outcome"] = "noncontact"

    tables["timesheets"] = timesheets[
        ~(select_recent_rows(2, timesheets, stopped_id) | select_recent_rows(1, timesheets, no_timesheet_id))
    ]
    tables["calls"] = calls[
        ~(select_recent_rows(2, calls, stopped_id) | select_recent_rows(1, calls, no_calls_id) | is_idle_case_call)
    ]
    tables["waves"].loc[tables["waves"]["wave"] == wave.name, "budget"] = 0.95 * simulation.actual().cost[0]
    expected: dict[str, tuple[AlertKind, str]] = {
        "Someone stops work for two weeks": ("hours", f"below:{stopped_id}"),
        "Someone works a quarter of their hours for two weeks": ("hours", f"below:{reduced_hours_id}"),
        "A timesheet has 50 hours too many": ("hours", f"above:{mistyped_id}"),
        "A week's timesheet is missing": ("missing_timesheet", f":{no_timesheet_id}"),
        "A week's calls are missing": ("no_calls", f":{no_calls_id}"),
        "A third of someone's cases are left for four weeks": ("untouched", f":{idle_id}"),
        "A fifth of the sample loses half its interviews": ("subgroup", "injected = low_response"),
        "The budget is 5% below what the wave will cost": ("budget", ""),
    }
    return truncate_survey(build_survey(tables, simulation.settings), wave.name, FAULTY_WEEK), expected


def matches_subject(alert: Alert, subject: str) -> bool:
    return subject in alert.reason if alert.kind == "subgroup" else alert.subject.endswith(subject)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()

    fault_free_counts, detection_counts, staff_sizes = [], defaultdict(int), []
    for seed in range(options.first_seed, options.first_seed + options.surveys):
        simulation, cache = simulate(varied_design(seed, waves=2, budget_ratio=1.15), seed), Cache()
        staff_sizes.append(simulation.design.interviewers)
        for week in FAULT_FREE_WEEKS:
            fault_free_counts.append(Counter(alert.kind for alert in compute_alerts(simulation.snapshot(week), cache)))
        faulty_snapshot, expected = inject_faults(simulation, np.random.default_rng(seed))
        alerts = compute_alerts(faulty_snapshot, cache)
        for fault, (kind, subject) in expected.items():
            detection_counts[fault] += any(alert.kind == kind and matches_subject(alert, subject) for alert in alerts)

    print(
        f"{len(fault_free_counts)} healthy weeks of {len(staff_sizes)} simulated surveys, "
        f"with {np.mean(staff_sizes):.0f} interviewers\n"
    )
    print("| Alert | Open in a week, mean | Most |\n|---|---|---|")
    counts_by_kind = {
        kind: [week[kind] for week in fault_free_counts]
        for kind in get_args(AlertKind)
        if kind not in ("stale", "target")
    }
    for kind, counts in (counts_by_kind | {"all": [week.total() for week in fault_free_counts]}).items():
        print(f"| {kind} | {np.mean(counts):.2f} | {max(counts)} |")
    print("\n| Planted fault | Caught |\n|---|---|")
    for fault, detection_count in detection_counts.items():
        print(f"| {fault} | {detection_count} of {options.surveys} |")


if __name__ == "__main__":
    main()
