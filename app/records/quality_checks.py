"""Cross-table data-quality checks. Flagged rows are reported to the manager, but not altered."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.survey.columns import EXTENSIBLE_TABLES, conform_to_schema, is_outcome_in, list_custom_columns
from fieldcast.models.survey.survey import DATE_COLUMN_BY_TABLE, infer_wave_names
from fieldcast.models.survey.wave import WEEK

Tables = Mapping[str, pd.DataFrame]
MIN_VALUES_PER_STRAY_WORD = 10
"""A column counts as numeric if it has at least this many distinct values per non-numeric one."""
CASE_KEY = ["wave", "case_id"]
CALL_COLUMNS = ["wave", "case_id", "interviewer_id", "called_at", "outcome"]
COLUMNS_BY_DATED_TABLE = {"calls": CALL_COLUMNS, "timesheets": ["wave", "interviewer_id", "date", "hours"]}


@dataclass(frozen=True)
class CheckResult:
    """The rows flagged by one quality check."""

    code: str
    title: str
    effect: str
    """How Fieldcast treats these rows, and how the manager can correct them."""
    rows: pd.DataFrame
    is_serious: bool = False
    """Whether the results are probably wrong until the rows are corrected."""


def run_quality_checks(raw_tables: Tables, quarantined_tables: Tables, has_default_rate: bool) -> list[CheckResult]:
    """Run every check and return the results that flag any rows, serious ones first."""
    tables = {name: conform_to_schema(name, frame) for name, frame in raw_tables.items()}
    waves = tables["waves"].sort_values(["start_date", "wave"])
    results = [
        *_check_quarantined_rows(quarantined_tables),
        *_check_wave_dates(tables, waves),
        _check_base_weights(raw_tables["cases"]),
    ]
    for name in COLUMNS_BY_DATED_TABLE:
        tables[name]["wave"] = infer_wave_names(tables[name], DATE_COLUMN_BY_TABLE[name], waves)
    results += [
        *_check_cases(tables),
        *_check_calls(tables),
        *_check_interviewers(tables, has_default_rate),
        *_check_hours(tables, waves),
        *_check_labels(tables),
    ]
    return sorted((result for result in results if len(result.rows)), key=lambda result: not result.is_serious)


def _anti_join(rows: pd.DataFrame, reference_rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return the rows that have no match in `reference_rows` on the columns `names`."""
    merged = rows.merge(reference_rows[names].drop_duplicates().assign(found=1), on=names, how="left")
    return rows[merged["found"].isna().to_numpy()]


def _filter_to_covered_waves(rows: pd.DataFrame, reference_rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows whose wave occurs in `reference_rows`. A table absent for a wave is not a row error."""
    return rows[rows["wave"].isin(reference_rows["wave"].dropna().unique())]


def _count_by(rows: pd.DataFrame, names: list[str], count_column: str) -> pd.DataFrame:
    return rows.groupby(names, dropna=False, observed=True).size().reset_index(name=count_column)


def _check_quarantined_rows(quarantined_tables: Tables) -> Iterator[CheckResult]:
    effect = "They count in no result. A reset clock is the usual cause; if the dates are right, add their wave."
    for name, columns in COLUMNS_BY_DATED_TABLE.items():
        yield CheckResult(
            f"held-{name}", f"{name.title()} dated far from the waves", effect, quarantined_tables[name][columns], True
        )


def _check_wave_dates(tables: Tables, waves: pd.DataFrame) -> Iterator[CheckResult]:
    starts, ends = waves["start_date"].to_numpy(), (waves["start_date"] + waves["weeks"] * WEEK).to_numpy()
    for name, columns in COLUMNS_BY_DATED_TABLE.items():
        rows = tables[name]
        dates, has_no_wave = rows[DATE_COLUMN_BY_TABLE[name]].to_numpy(), rows["wave"].isna().to_numpy()
        open_wave_counts = np.searchsorted(np.sort(starts), dates, "right") - np.searchsorted(
            np.sort(ends), dates, "right"
        )
        effect = "They belong to no wave, so they count in no result. Add or lengthen a wave if they should."
        yield CheckResult(
            f"{name}-in-no-wave",
            f"{name.title()} in no wave",
            effect,
            rows[has_no_wave & (open_wave_counts == 0)][columns],
        )
        effect = "They are counted in the later wave. Import them again with a wave column, replacing the period."
        title = f"{name.title()} that name no wave, dated where waves overlap"
        yield CheckResult(
            f"{name}-in-two-waves", title, effect, rows[has_no_wave & (open_wave_counts > 1)][columns], True
        )
        if len(waves):
            wave_indices = pd.Index(waves["wave"]).get_indexer(rows["wave"])
            is_outside_wave = (wave_indices >= 0) & ((dates < starts[wave_indices]) | (dates >= ends[wave_indices]))
            title, effect = f"{name.title()} dated outside the wave they name", "They count towards that wave."
            yield CheckResult(f"{name}-outside-wave", title, effect, rows[is_outside_wave][columns])
    wave_row_counts = pd.concat(
        _count_by(rows.dropna(subset="wave"), ["wave"], "rows").assign(table=name)
        for name, rows in tables.items()
        if "wave" in rows
    )
    effect = "Their rows count in no result until a wave of exactly this name is added."
    yield CheckResult(
        "unknown-waves",
        "Waves that are not in the waves table",
        effect,
        wave_row_counts[~wave_row_counts["wave"].isin(waves["wave"])],
        True,
    )


def _check_base_weights(cases: pd.DataFrame) -> CheckResult:
    has_weight = cases["base_weight"].notna()
    effect = "They count with their wave's average weight. Import them again with their own."
    unweighted_cases = _filter_to_covered_waves(cases[~has_weight], cases[has_weight])[CASE_KEY]
    return CheckResult("no-base-weight", "Cases with no base weight, where others have one", effect, unweighted_cases)


def _check_cases(tables: Tables) -> Iterator[CheckResult]:
    cases, calls, responses = tables["cases"][CASE_KEY], tables["calls"], tables["responses"][CASE_KEY]
    called_cases = _count_by(calls.dropna(subset="wave"), CASE_KEY, "calls")
    effect = "They count as cases with no covariates and an average weight. Import them with the other cases."
    unlisted_cases = _anti_join(_filter_to_covered_waves(called_cases, cases), cases, CASE_KEY)
    yield CheckResult("unknown-cases", "Called cases that are not in the cases table", effect, unlisted_cases)
    known_cases = pd.concat([cases, called_cases[CASE_KEY]])
    for name in ("responses", "assignments"):
        orphan_rows = _anti_join(_filter_to_covered_waves(tables[name][CASE_KEY], known_cases), known_cases, CASE_KEY)
        effect = "They are not used. Check the ids, or import these cases."
        yield CheckResult(f"{name}-of-unknown-cases", f"{name.title()} of unknown cases", effect, orphan_rows)
    effect = "They count as active cases. In a wave still in the field, that may be just as planned."
    yield CheckResult(
        "never-called",
        "Cases never called",
        effect,
        _anti_join(_filter_to_covered_waves(cases, called_cases), called_cases, CASE_KEY),
    )

    interviews = calls[is_outcome_in(calls["outcome"], "interview", "partial")]
    effect = "They are not counted as interviews, and their answers date from the wave's end. Import the missing calls."
    orphan_responses = _anti_join(_filter_to_covered_waves(responses, called_cases), interviews, CASE_KEY)
    yield CheckResult("response-without-interview", "Responses with no interview", effect, orphan_responses)
    complete_interviews = interviews[is_outcome_in(interviews["outcome"], "interview")]
    orphan_interviews = _anti_join(_filter_to_covered_waves(complete_interviews, responses), responses, CASE_KEY)[
        CALL_COLUMNS
    ]
    effect = "They count as interviews, but add nothing to the key variables until their responses are imported."
    yield CheckResult("interview-without-response", "Interviews with no response", effect, orphan_interviews)
    repeat_interviews = _count_by(complete_interviews, CASE_KEY, "interviews").query("interviews > 1")
    effect = "Each counts as one interview, and everyone's effort is kept."
    yield CheckResult("interviewed-twice", "Cases interviewed more than once", effect, repeat_interviews)


def _check_calls(tables: Tables) -> Iterator[CheckResult]:
    calls = tables["calls"]
    has_time = calls["has_time"].to_numpy() > 0
    effect = "They count on their day, but say nothing about hours or the best time to call."
    yield CheckResult("calls-without-time", "Calls with no time of day", effect, calls[~has_time][CALL_COLUMNS])
    effect = "They change their case's status but are no attempt, which is right for web returns and office closures."
    yield CheckResult(
        "calls-without-interviewer",
        "Calls with no interviewer",
        effect,
        calls[calls["interviewer_id"].isna()][CALL_COLUMNS],
    )
    is_duplicate = has_time & calls.duplicated(["case_id", "called_at", "outcome"], keep=False).to_numpy()
    effect = "Each is counted. If one corrects the other, import the period again and replace it."
    title = "Calls on the same case at the same moment, with the same outcome"
    yield CheckResult(
        "calls-alike", title, effect, calls[is_duplicate][[*CALL_COLUMNS, "mode"]].sort_values(["case_id", "called_at"])
    )


def _check_interviewers(tables: Tables, has_default_rate: bool) -> Iterator[CheckResult]:
    roster = tables["interviewers"]
    id_counts = pd.concat(
        _count_by(rows.dropna(subset="interviewer_id"), ["interviewer_id"], "rows").assign(table=name)
        for name, rows in tables.items()
        if "interviewer_id" in rows and name != "interviewers"
    )
    if len(roster):
        effect = "They are forecast, but have no team. If these are payroll ids, map them when you import."
        unlisted_interviewers = id_counts[~id_counts["interviewer_id"].isin(roster["interviewer_id"])]
        yield CheckResult(
            "unknown-staff", "People who are not in the interviewers table", effect, unlisted_interviewers
        )
    working_interviewers = id_counts[id_counts["table"].isin(["calls", "timesheets", "interviewer_weeks"])][
        ["interviewer_id"]
    ].drop_duplicates()
    ids_with_rate = {*roster.dropna(subset="hourly_rate")["interviewer_id"], *tables["pay_rates"]["interviewer_id"]}
    if ids_with_rate and not has_default_rate:
        effect = "Give each a rate, or set a rate for everyone else in the settings."
        yield CheckResult(
            "no-pay-rate",
            "Interviewers with no pay rate",
            effect,
            working_interviewers[~working_interviewers["interviewer_id"].isin(ids_with_rate)],
        )
    all_ids = pd.concat([id_counts, roster])[["interviewer_id"]].drop_duplicates()
    similar_ids = all_ids[all_ids["interviewer_id"].str.lstrip("0").str.lower().duplicated(keep=False)]
    effect = "They count as different people. If they are not, undo the import that changed the id."
    yield CheckResult("ids-alike", "Ids that differ only in capitals or leading zeros", effect, similar_ids, True)


def _check_hours(tables: Tables, waves: pd.DataFrame) -> Iterator[CheckResult]:
    timesheets, calls = tables["timesheets"], tables["calls"]
    daily_hours = timesheets.groupby(["interviewer_id", "date"], as_index=False)["hours"].sum()
    effect = "The hours are used as given. Correct the day, or map the date as a week's if the timesheet is weekly."
    yield CheckResult("over-24-hours", "Days of over 24 hours", effect, daily_hours[daily_hours["hours"] > 24], True)
    daily_hours = daily_hours.merge(tables["interviewers"][["interviewer_id", "start_date", "end_date"]])
    is_outside_employment = (daily_hours["hours"] > 0) & (
        (daily_hours["date"] < daily_hours["start_date"]) | (daily_hours["date"] > daily_hours["end_date"])
    )
    effect = "The hours are used, but nobody is forecast past their end date. Correct the dates of employment."
    yield CheckResult(
        "hours-outside-employment",
        "Hours outside a person's dates of employment",
        effect,
        daily_hours[is_outside_employment],
    )

    def assign_weeks(name: str) -> pd.DataFrame:
        rows = tables[name]
        start = waves["start_date"].array.take(pd.Index(waves["wave"]).get_indexer(rows["wave"]), allow_fill=True)
        return (
            rows[["wave", "interviewer_id"]]
            .assign(week=(rows[DATE_COLUMN_BY_TABLE[name]] - start) // WEEK + 1.0)
            .dropna()
        )

    week_key = ["wave", "week", "interviewer_id"]
    recorded_weeks = pd.concat([assign_weeks("timesheets"), tables["interviewer_weeks"][week_key]])
    if len(recorded_weeks) and len(calls):
        missing_weeks = _anti_join(_count_by(assign_weeks("calls"), week_key, "calls"), recorded_weeks, week_key)
        effect = "Their hours are treated as missing, not as zero, and are estimated in the cost to date."
        yield CheckResult("calls-without-hours", "Weeks with calls but no timesheet", effect, missing_weeks)


def _check_labels(tables: Tables) -> Iterator[CheckResult]:
    similar_labels, stray_words = [], []
    for table, name in [
        ("interviewers", "team"),
        *(
            (table_name, column)
            for table_name in EXTENSIBLE_TABLES
            for column in list_custom_columns(table_name, tables[table_name])
        ),
    ]:
        values = tables[table][name].value_counts().rename_axis("value").reset_index(name="rows")
        values = values.assign(table=table, column=name)[["table", "column", "value", "rows"]]
        is_word = pd.to_numeric(values["value"], errors="coerce").isna()
        labels = values[is_word]
        similar_labels.append(labels[labels["value"].str.lower().str.rstrip(".").duplicated(keep=False)])
        if is_word.sum() * MIN_VALUES_PER_STRAY_WORD <= len(values):
            stray_words.append(labels)
    effect = "Each spelling counts as a team or category of its own. Import the rows again with one spelling."
    yield CheckResult(
        "labels-alike", "Labels that differ only in capitals or a full stop", effect, pd.concat(similar_labels)
    )
    effect = "They make the models read the wave's whole column as labels. Correct them, or leave the cells blank."
    yield CheckResult(
        "words-among-numbers",
        "Words in a column of numbers",
        effect,
        pd.concat([similar_labels[0][:0], *stray_words]),
        True,
    )
