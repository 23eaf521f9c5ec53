"""The design parameters and records of one wave."""

import hashlib
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fieldcast.models.survey.columns import conform_to_schema, is_outcome_in, list_custom_columns

WEEK = pd.Timedelta(days=7)
WAVE_TABLES = ("cases", "calls", "timesheets", "responses", "assignments", "interviewer_weeks", "awaited_weeks")


@dataclass(frozen=True, eq=False)
class Wave:
    """One data collection period. Its frames follow `columns.TABLE_DTYPES`; row order is independent of the input's.

    `cases` includes cases that appear only in calls. `calls` is sorted by case and time; `called_at` is local time.
    `calls`, `responses` and `assignments` add `case`, the row index into `cases` (in `responses`, as the index).
    `calls`, `timesheets` and `assignments` add `week`, which is outside 1..`weeks` for a row that names the wave
    but is dated outside it. Custom columns are float if all their values are numeric, else text.
    """

    name: str
    start_date: pd.Timestamp
    weeks: int
    phase2_week: int | None
    phase2_fraction: float
    budget: float | None
    other_costs: float
    target_interviews: float | None
    target_response_rate: float | None
    adopted: bool
    """Whether the phase switch was committed in Fieldcast, as opposed to only planned."""
    completed_weeks: int
    """The number of complete weeks that the records cover."""
    cases: pd.DataFrame
    is_unlisted: np.ndarray
    """Mask of the cases that appear only in `calls`."""
    calls: pd.DataFrame
    timesheets: pd.DataFrame
    responses: pd.DataFrame
    assignments: pd.DataFrame
    interviewer_weeks: pd.DataFrame
    awaited_weeks: pd.DataFrame

    @property
    def is_closed(self) -> bool:
        return self.completed_weeks >= self.weeks

    @property
    def has_phase_two_started(self) -> bool:
        return self.phase2_week is not None and self.phase2_week <= self.completed_weeks

    @property
    def has_activity(self) -> bool:
        return any(self.row_counts[table] for table in ("calls", "timesheets", "interviewer_weeks"))

    @property
    def covariates(self) -> list[str]:
        """All covariate names. Models use `Snapshot.covariates`, which excludes those that leak the outcome."""
        return list_custom_columns("cases", self.cases)

    @property
    def key_variables(self) -> list[str]:
        return list_custom_columns("responses", self.responses)

    def is_phase_two(self, weeks: ArrayLike) -> np.ndarray:
        return np.asarray(weeks) >= (self.phase2_week or np.inf)

    def get_week_start(self, week: int) -> pd.Timestamp:
        return self.start_date + (week - 1) * WEEK

    def to_week_numbers(self, dates: pd.Series) -> np.ndarray:
        return compute_week_numbers(dates, self.start_date)

    @cached_property
    def row_counts(self) -> dict[str, int]:
        """The row count per table. Use it when iterating over all waves: it loads no table of a serialised wave."""
        return {table: len(getattr(self, table)) for table in WAVE_TABLES}

    @cached_property
    def has_screening(self) -> bool:
        return bool(self.has_outcome("screened").any())

    @cached_property
    def last_event_at(self) -> pd.Timestamp:
        dates = (self.calls["called_at"], self.timesheets["date"], self.assignments["from_date"])
        return max((column.max() for column in dates if len(column)), default=self.start_date)

    @cached_property
    def daily_record_counts(self) -> np.ndarray:
        """Shape (2, day): the days since 1970-01-01 with recorded work, and their record counts.

        Leave is excluded, because it is often booked in advance.
        """
        is_attempt, timesheets = self.calls["interviewer_id"].notna(), self.timesheets
        call_dates = self.calls["called_at"][is_attempt] if is_attempt.any() else self.calls["called_at"]
        fieldwork_dates = timesheets["date"][(timesheets["activity"] == "field") & (timesheets["hours"] > 0)]
        days = (
            np.concatenate([call_dates.to_numpy(), fieldwork_dates.to_numpy()]).astype("datetime64[D]").astype(np.int64)
        )
        return np.stack(np.unique_counts(days))

    @cached_property
    def interviewer_ids(self) -> frozenset[str]:
        """The interviewers who have worked in this wave or been assigned a case."""
        tables = (self.calls, self.timesheets, self.interviewer_weeks, self.assignments, self.cases)
        return frozenset(
            interviewer_id for table in tables for interviewer_id in table["interviewer_id"].dropna().unique()
        )

    @cached_property
    def is_interviewed(self) -> np.ndarray:
        """Mask of the cases with a complete or partial interview."""
        return self.has_outcome("interview", "partial")

    @property
    def first_interview_calls(self) -> pd.DataFrame:
        """The earliest complete or partial interview of each case that has one."""
        return self.calls[is_outcome_in(self.calls["outcome"], "interview", "partial")].drop_duplicates("case")

    def has_outcome(self, *outcomes: str) -> np.ndarray:
        """Return a mask of the cases for which any call had one of `outcomes`."""
        case_indices = self.calls["case"].to_numpy()[is_outcome_in(self.calls["outcome"], *outcomes)]
        return np.bincount(case_indices, minlength=len(self.cases)) > 0

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the design parameters and all rows, used in cache keys and stored with each run."""
        hasher = hashlib.sha256()
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "calls":
                # Strings are slow to hash, and these columns are redundant with `name` and `case`.
                value = value.drop(columns=["wave", "case_id"])
            if isinstance(value, np.ndarray):
                hasher.update(value.tobytes())
            else:
                hasher.update(hash_frame(value) if isinstance(value, pd.DataFrame) else repr(value).encode())
        return hasher.hexdigest()

    def with_tables(self, *, cases: pd.DataFrame, **tables: pd.DataFrame) -> Wave:
        """Return a copy with these tables, linking `calls`, `responses` and `assignments` to `cases`."""
        calls, responses, assignments = tables.pop("calls"), tables.pop("responses"), tables.pop("assignments")
        cases = cases.sort_values("case_id", ignore_index=True)
        listed_count = len(cases)
        call_codes, called_ids = pd.factorize(calls["case_id"], sort=True)
        unlisted_ids = called_ids[pd.Index(cases["case_id"]).get_indexer(called_ids) < 0]
        if len(unlisted_ids):
            cases = pd.concat([cases, build_unlisted_cases(self.name, unlisted_ids, cases)], ignore_index=True)
        get_case_indices = pd.Index(cases["case_id"]).get_indexer

        def link_to_cases(frame: pd.DataFrame) -> pd.DataFrame:
            frame = frame.assign(case=get_case_indices(frame["case_id"]))
            return frame[frame["case"] >= 0]

        calls = calls.assign(case=get_case_indices(called_ids)[call_codes])
        # Calls with equal timestamps (or equal dates and no time) sort from the least to the most final outcome.
        order = np.lexsort(
            (
                calls["mode"].cat.codes,
                pd.factorize(calls["interviewer_id"], sort=True)[0],
                calls["outcome"].cat.codes,
                calls["called_at"].to_numpy(),
                calls["case"],
            )
        )
        return replace(
            self,
            cases=cases,
            is_unlisted=np.arange(len(cases)) >= listed_count,
            calls=calls.take(order).reset_index(drop=True),
            responses=link_to_cases(responses).set_index("case").sort_index(),
            assignments=link_to_cases(assignments).sort_values(["case", "from_date"], ignore_index=True),
            **{name: frame.reset_index(drop=True) for name, frame in tables.items()},
        )


def build_unlisted_cases(wave: str, case_ids: pd.Index, listed_cases: pd.DataFrame) -> pd.DataFrame:
    """Return rows for cases that appear only in calls, with the mean base weight of `listed_cases`."""
    columns = {"wave": wave, "case_id": case_ids, "base_weight": listed_cases["base_weight"].mean()}
    return conform_to_schema("cases", pd.DataFrame(columns))


def compute_week_numbers(dates: pd.Series, start_date: pd.Timestamp) -> np.ndarray:
    """Return the 1-based week number of each date, counted from `start_date`."""
    return ((dates - start_date) // WEEK + 1).to_numpy(dtype=np.int64)


def hash_frame(frame: pd.DataFrame) -> bytes:
    """Return the column names and row hashes of `frame`, for use in fingerprints."""
    if frame.empty:
        return b""
    return repr(list(frame.columns)).encode() + pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes()
