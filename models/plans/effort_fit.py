"""Fits the effort model, which joins the hours worked to the response models' attempts."""

import numpy as np
import pandas as pd

from fieldcast.models.cache import Cache
from fieldcast.models.hours.work_to_date import WorkToDate, compute_work_to_date
from fieldcast.models.response.effort import EffortModel, fit_effort_model
from fieldcast.models.response.fitting import fit_response_models
from fieldcast.models.survey.snapshot import Snapshot


def fit_effort_to_hours(snapshot: Snapshot, cache: Cache) -> tuple[EffortModel, list[WorkToDate]]:
    """Return the model, and the work of each training wave with the current one last."""

    def fit_model() -> tuple[EffortModel, list[WorkToDate]]:
        history, table, propensity_models, *_ = fit_response_models(snapshot, cache)
        work_by_wave = [compute_work_to_date(snapshot, record.wave, cache) for record in history.records]
        field_hours = [_get_recorded_field_hours(work) for work in work_by_wave]
        interview_probability = propensity_models.predict_interview_probability(table.columns)
        return fit_effort_model(history, field_hours, interview_probability), work_by_wave

    return cache.memoize_latest("effort", snapshot, fit_model)


def _get_recorded_field_hours(work: WorkToDate) -> pd.Series:
    """Field hours by interviewer and week; 0 if imputed from calls, which would bias attempts per hour."""
    index = pd.MultiIndex.from_product([work.interviewers, work.weeks], names=["interviewer_id", "week"])
    return pd.Series(np.where(work.state == "missing", 0, work.field_hours).ravel(), index)
