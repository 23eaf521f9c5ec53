"""Point-in-time snapshots: the only code that truncates records by date.

Models receive only a snapshot, which prevents look-ahead bias.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fieldcast.models.cache import compute_digest
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.survey.data_coverage import DataCoverage
from fieldcast.models.survey.leakage import find_leaking_covariates
from fieldcast.models.survey.settings import Prices
from fieldcast.models.survey.survey import DATE_COLUMN_BY_TABLE, Survey, infer_custom_dtypes
from fieldcast.models.survey.wave import WEEK, Wave, hash_frame


@dataclass(frozen=True, eq=False)
class Snapshot(Survey):
    """A survey's records as of the end of a week of one wave. `truncate_survey` derives an earlier snapshot."""

    wave: Wave
    notes: tuple[str, ...] = ()

    @property
    def week(self) -> int:
        """The last complete week of `wave`; 0 until its first week has ended."""
        return self.wave.completed_weeks

    @property
    def cutoff(self) -> pd.Timestamp:
        """The exclusive upper bound on the timestamps of the records."""
        return self.wave.get_week_start(self.week + 1)

    @property
    def prices(self) -> Prices:
        return self.settings.prices.get_wave_prices(self.wave.name)

    @property
    def other_waves(self) -> tuple[Wave, ...]:
        """The other waves with any activity, oldest first. A wave that overlaps `wave` is not closed."""
        return tuple(wave for wave in self.waves if wave is not self.wave and wave.has_activity)

    @cached_property
    def leaking_covariates(self) -> list[str]:
        return find_leaking_covariates((*self.other_waves[-1:], self.wave))

    @property
    def covariates(self) -> list[str]:
        """The current wave's covariates, excluding those that leak the outcome. Earlier waves may lack some."""
        return [name for name in self.wave.covariates if name not in self.leaking_covariates]

    @cached_property
    def has_screener(self) -> bool:
        return any(wave.has_screening for wave in self.waves)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the settings and all records."""
        staff_tables = (self.interviewers.reset_index(), self.availability, self.pay_rates)
        wave_fingerprints = [wave.fingerprint for wave in self.waves]
        return compute_digest(
            self.wave.name,
            wave_fingerprints,
            self.settings.model_dump_json(),
            [hash_frame(frame) for frame in staff_tables],
        )


def take_snapshot(survey: Survey, wave: str | None = None, week: int | None = None) -> Snapshot:
    """Return the snapshot for a user's request, with notes on any adjustments.

    `wave` defaults to the latest wave with activity, and `week` to its last complete week.
    """
    if not survey.waves:
        raise InsufficientDataError(
            "The survey has no waves yet. Import a waves table with each wave's start and length.", reason="no-waves"
        )
    coverage = DataCoverage.from_survey(survey)
    if wave is None:
        started_waves = [candidate for candidate in survey.waves if coverage.has_started(candidate)]
        if not started_waves:
            raise InsufficientDataError(
                "No work is recorded within any wave. Import timesheets, calls or interviewer_weeks, "
                "and check that their dates fall inside the waves.",
                reason="no-work-recorded",
            )
        selected_wave = started_waves[-1]
    else:
        selected_wave = survey.get_wave(wave)
    if week is not None and not 0 <= week <= selected_wave.weeks:
        raise InsufficientDataError(
            f"Wave {selected_wave.name} has weeks 1 to {selected_wave.weeks}, so there is no week {week}.",
            reason="week-out-of-range",
        )

    last_complete_week = coverage.find_last_complete_week(survey, selected_wave)
    if week is None and last_complete_week == 0 and selected_wave.has_activity:
        survey = backdate_new_hires(survey, selected_wave)
    snapshot = truncate_survey(
        survey, selected_wave.name, last_complete_week if week is None else min(week, last_complete_week)
    )
    notes = []
    if week is None and snapshot.wave.is_closed:
        # Work dated after the wave's last week still counts towards its cost and results.
        waves = tuple(selected_wave if candidate is snapshot.wave else candidate for candidate in snapshot.waves)
        snapshot = replace(snapshot, waves=waves, wave=selected_wave)
    if week is None and coverage.outlier_count:
        subject = "1 record is" if coverage.outlier_count == 1 else f"{coverage.outlier_count} records are"
        notes.append(f"{subject} dated well after all other work, and not taken to mean that more weeks have ended.")
    if week is not None and week > last_complete_week:
        notes.append(f"The data do not reach the end of week {week}, so this is as of week {last_complete_week}.")
    elif week is None and not snapshot.wave.is_closed and _has_work_after(selected_wave, last_complete_week):
        notes.append(
            f"Week {last_complete_week + 1} is not finished in the data, so it is left out and forecast whole."
        )
    if snapshot.leaking_covariates:
        names = ", ".join(snapshot.leaking_covariates)
        notes.append(f"These covariates give away the outcome and are left out of the models: {names}.")
    return replace(snapshot, notes=tuple(notes))


def truncate_survey(survey: Survey, wave: str, week: int) -> Snapshot:
    """Return a snapshot without the records dated after `week` of `wave`. Ended waves are shared, not copied."""
    cutoff = survey.get_wave(wave).get_week_start(week + 1)
    started_waves = [candidate for candidate in survey.waves if candidate.start_date < cutoff or candidate.name == wave]
    future_hire_ids = survey.interviewers.index[survey.interviewers["start_date"] >= cutoff]
    waves = tuple(
        _truncate_wave(candidate, cutoff, survey.settings.covariates.observed, future_hire_ids)
        for candidate in started_waves
    )
    started_ids = survey.interviewers.index[survey.interviewers["start_date"] < cutoff]
    hired_ids = sorted(set(started_ids).union(*(candidate.interviewer_ids for candidate in waves)))
    return Snapshot(
        settings=survey.settings,
        waves=waves,
        interviewers=survey.interviewers[survey.interviewers.index.isin(hired_ids)],
        availability=survey.availability[survey.availability["interviewer_id"].isin(hired_ids)],
        pay_rates=survey.pay_rates[survey.pay_rates["interviewer_id"].isin(hired_ids)],
        wave=next(candidate for candidate in waves if candidate.name == wave),
    )


def backdate_new_hires(survey: Survey, wave: Wave) -> Survey:
    """Set the start date of week-1 hires to the day before `wave`, so that a week-0 snapshot has them.

    Also applies to interviewers without a start date who first appear in `wave`, and in a survey's first wave to
    all interviewers without one. Use it only while week 1 is incomplete.
    """
    returning_ids = set[str]().union(
        *(other_wave.interviewer_ids for other_wave in survey.waves if other_wave.start_date < wave.start_date)
    )
    interviewers = survey.interviewers.reindex(
        survey.interviewers.index.union(pd.Index(sorted(wave.interviewer_ids), dtype="str"))
    )
    start_dates = interviewers["start_date"]
    is_first_appearance = interviewers.index.isin(wave.interviewer_ids - returning_ids) | (not returning_ids)
    is_undated_hire = start_dates.isna() & is_first_appearance
    is_new_hire = is_undated_hire | start_dates.between(wave.start_date, wave.get_week_start(2), "left")
    backdated_interviewers = interviewers.assign(
        start_date=start_dates.mask(is_new_hire, wave.start_date - pd.Timedelta(days=1))
    )
    return replace(survey, interviewers=backdated_interviewers.rename_axis("interviewer_id"))


def _has_work_after(wave: Wave, week: int) -> bool:
    return bool((wave.calls["week"] > week).any() or (wave.timesheets["week"] > week).any())


def _truncate_wave(
    wave: Wave, cutoff: pd.Timestamp, observed_covariates: tuple[str, ...], future_hire_ids: pd.Index
) -> Wave:
    completed_weeks = int(np.clip((cutoff - wave.start_date) // WEEK, 0, wave.weeks))
    if completed_weeks == wave.weeks and wave.last_event_at < cutoff:
        return wave

    tables = {table: getattr(wave, table) for table in DATE_COLUMN_BY_TABLE}
    tables = {table: frame[frame[DATE_COLUMN_BY_TABLE[table]] < cutoff] for table, frame in tables.items()}
    tables["interviewer_weeks"] = infer_custom_dtypes(
        "interviewer_weeks", wave.interviewer_weeks[wave.interviewer_weeks["week"] <= completed_weeks]
    )
    tables["awaited_weeks"] = wave.awaited_weeks[wave.awaited_weeks["week"] <= completed_weeks]
    truncated_wave = replace(wave, completed_weeks=completed_weeks, calls=tables["calls"])

    # A response is available from its interview date, or from the end of the wave if it has no interview.
    is_response_available = truncated_wave.is_interviewed | (truncated_wave.is_closed & ~wave.is_interviewed)
    tables["responses"] = infer_custom_dtypes("responses", wave.responses[is_response_available[wave.responses.index]])

    cases = wave.cases.copy()
    if not truncated_wave.has_phase_two_started:
        cases[["phase2_selected", "phase2_probability"]] = np.nan
    cases["interviewer_id"] = cases["interviewer_id"].mask(cases["interviewer_id"].isin(future_hire_ids))
    is_visited = np.bincount(tables["calls"]["case"], minlength=len(cases)) > 0
    for name in set(observed_covariates) & set(wave.covariates):
        cases[name] = cases[name].where(is_visited)
    return truncated_wave.with_tables(cases=infer_custom_dtypes("cases", cases[~wave.is_unlisted]), **tables)
