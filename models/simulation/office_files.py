"""Simulated tables in a field office's own format: custom headers, codes and dates, with data entry errors."""

from collections.abc import Iterator

import pandas as pd

from fieldcast.models.simulation.survey import Simulation
from fieldcast.models.simulation.tables import SimulatedWave, build_wave_tables

FILE_NAMES = {
    "waves": "rounds.csv",
    "interviewers": "staff.csv",
    "cases": "sample.csv",
    "calls": "visits.csv",
    "timesheets": "payroll.csv",
    "responses": "answers.csv",
}
COLUMN_HEADERS = {
    "waves": {
        "wave": "Round",
        "start_date": "Opens",
        "weeks": "Length",
        "phase2_week": "Follow-up from",
        "phase2_fraction": "Follow-up share",
        "budget": "Budget",
        "other_costs": "Fixed costs",
        "target_interviews": "Goal",
    },
    "interviewers": {"interviewer_id": "Staff ID", "team": "Team", "hourly_rate": "Wage", "weekly_hours": "Contract"},
    "cases": {
        "wave": "Round",
        "case_id": "Serial",
        "interviewer_id": "Staff ID",
        "stratum": "Stratum",
        "psu": "PSU",
        "county": "County",
        "base_weight": "Design weight",
        "urbanicity": "Urbanicity",
        "dwelling_type": "Dwelling",
        "area_under_50_share": "Area under 50",
        "area_median_income": "Area income",
        "vendor_age": "Listed age",
        "vendor_income": "Listed income",
    },
    "calls": {"case_id": "Serial", "interviewer_id": "Staff ID", "called_at": "When", "outcome": "Result"},
    "timesheets": {
        "interviewer_id": "Employee ID",
        "date": "Work date",
        "hours": "Hrs",
        "activity": "Pay type",
        "expenses": "Mileage paid",
    },
    "responses": {
        "wave": "Round",
        "case_id": "Serial",
        "years_of_education": "Years of education",
        "wellbeing_score": "Wellbeing",
        "ever_married": "Ever married",
    },
}
VALUE_CODES = {
    "outcome": {
        "noncontact": "10 No reply",
        "contact": "20 Spoke to someone",
        "appointment": "21 Booked",
        "concern": "22 Reluctant",
        "screened": "30 Person selected",
        "interview": "50 Done",
        "partial": "51 Part done",
        "refusal": "60 Will not",
        "noninterview": "61 Cannot",
        "final_noncontact": "62 Never reached",
        "unknown_eligibility": "63 Never screened",
        "ineligible": "70 Nobody eligible",
        "nonsample": "71 Empty",
    },
    "activity": {"field": "REG", "other": "ADMIN"},
}
LATE_INTERVIEWER_ID, LATE_TIMESHEET_WEEK = "0002", 3
TYPO_INTERVIEWER_ID, TYPO_WEEK, TYPO_EXCESS_HOURS = "0003", 4, 10
WRONG_FILE_WEEK = 8


def generate_office_files(simulation: Simulation, actual_wave: SimulatedWave) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield (path, rows) for the files available before the last wave, then for each week's files."""
    initial_tables = simulation.tables(0)
    # The frame includes the dwelling type, so that the weekly files need not resend the sample.
    frames = pd.concat([wave.setup.sample.frame for wave in simulation.waves], ignore_index=True)
    initial_tables["cases"]["dwelling_type"] = frames["dwelling_type"]
    initial_tables["cases"]["county"] = _derive_county_names(frames)
    yield "population.csv", _build_population_table(actual_wave)
    yield from ((f"start/{FILE_NAMES[table]}", _to_office_format(table, initial_tables[table])) for table in FILE_NAMES)

    tables = build_wave_tables(actual_wave, 7 * actual_wave.plan.end_week)
    calls, timesheets, responses = tables["calls"], tables["timesheets"], tables["responses"]
    call_week, timesheet_week = (
        (dates - pd.Timestamp(actual_wave.setup.start_date)).dt.days // 7 + 1
        for dates in (calls["called_at"], timesheets["date"])
    )
    response_week = responses["case_id"].map(call_week.groupby(calls["case_id"]).max())
    is_late = (timesheets["interviewer_id"] == LATE_INTERVIEWER_ID) & (timesheet_week == LATE_TIMESHEET_WEEK)
    submission_week = timesheet_week + is_late
    is_typo_week = (timesheets["interviewer_id"] == TYPO_INTERVIEWER_ID) & (timesheet_week == TYPO_WEEK)
    correct_row = timesheets[is_typo_week].nsmallest(1, "hours")
    timesheets_with_typo = timesheets.assign(
        hours=timesheets["hours"] + TYPO_EXCESS_HOURS * timesheets.index.isin(correct_row.index)
    )
    for week in range(1, actual_wave.plan.end_week + 1):
        directory = f"week-{week:02d}"
        week_tables = {
            "calls": calls[call_week == week],
            "timesheets": timesheets_with_typo[submission_week == week],
            "responses": responses[response_week == week],
        }
        yield from (
            (f"{directory}/{FILE_NAMES[table]}", _to_office_format(table, week_tables[table])) for table in week_tables
        )
        if week == TYPO_WEEK + 1:
            yield f"{directory}/payroll-correction.csv", _to_office_format("timesheets", correct_row)
        if week == WRONG_FILE_WEEK:
            unrelated_timesheets = timesheets[timesheet_week == week].assign(hours=1.5, expenses=0.0)
            yield f"{directory}/payroll-other-project.csv", _to_office_format("timesheets", unrelated_timesheets)


def _derive_county_names(frame: pd.DataFrame) -> pd.Series:
    return "County " + frame["psu"].str[1:]


def _build_population_table(wave: SimulatedWave) -> pd.DataFrame:
    """Return weighted counts of the eligible population by county and dwelling type."""
    sample = wave.setup.sample
    eligible_cases = sample.frame.assign(county=_derive_county_names)[sample.traits["eligible"]]
    population = eligible_cases.groupby(["county", "dwelling_type"], as_index=False)["base_weight"].sum().round()
    population["Median income"] = population["county"].map(
        eligible_cases.groupby("county")["area_median_income"].median()
    )
    return population.rename(columns=COLUMN_HEADERS["cases"] | {"base_weight": "People"})


def _to_office_format(table: str, rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[list(COLUMN_HEADERS[table])].copy()
    for name in rows.select_dtypes("datetime"):
        rows[name] = rows[name].dt.strftime("%m/%d/%Y %I:%M %p" if table == "calls" else "%m/%d/%Y")
    for name in set(VALUE_CODES) & set(rows):
        rows[name] = rows[name].map(VALUE_CODES[name])
    return rows.rename(columns=COLUMN_HEADERS[table])
