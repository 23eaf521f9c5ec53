"""Results computed only for stored runs: the wave to date, compared with its forecast and plan."""

from functools import cached_property

import pandas as pd

from fieldcast.app.pipeline.analysis import Analysis
from fieldcast.models.fieldwork.balance import Balance, assess_balance
from fieldcast.models.fieldwork.case_table import build_call_table, build_case_table
from fieldcast.models.hours.forecast_revisions import compute_forecast_revisions
from fieldcast.models.hours.work_to_date import WorkToDate, compute_work_to_date
from fieldcast.models.monitoring.staffing import StaffMember, build_staff_members
from fieldcast.models.monitoring.wave_progress import WaveProgress, compute_wave_progress


class MonitoringAnalysis(Analysis):
    """Adds fieldwork monitoring results to `Analysis`; separate so that forecast commands import fewer models."""

    @cached_property
    def cases(self) -> pd.DataFrame:
        return build_case_table(self.snapshot)

    @cached_property
    def calls(self) -> pd.DataFrame:
        return build_call_table(self.snapshot.wave)

    @cached_property
    def work(self) -> WorkToDate:
        return compute_work_to_date(self.snapshot, cache=self.cache)

    @cached_property
    def staff_members(self) -> list[StaffMember]:
        revisions = compute_forecast_revisions(
            self.snapshot, model=self.model, tuning=self.tuning, seed=self.seed, cache=self.cache
        )
        one_week_ahead_hours = {
            (forecast.interviewer_id, forecast.week): forecast.hours for forecast in revisions.one_step_forecasts
        }
        return build_staff_members(
            self.snapshot, self.work, self.hours_forecast.draws, one_week_ahead_hours, self.cases, self.calls
        )

    @cached_property
    def wave_progress(self) -> WaveProgress:
        draws = self.hours_forecast.draws
        return compute_wave_progress(
            self.snapshot, self.work, draws, self.projection, self.cases, self.cache, self.seed
        )

    @cached_property
    def balance(self) -> Balance | None:
        return None if self.calls.empty else assess_balance(self.snapshot)
