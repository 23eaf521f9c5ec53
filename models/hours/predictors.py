"""The predictor matrix of the multilevel and BART models, with user-facing column labels."""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.cache import Arrays
from fieldcast.models.hours.feature_rows import FeatureRows
from fieldcast.models.hours.history import WaveHistory
from fieldcast.models.hours.hurdle import compute_case_shortage

MAX_COVARIATE_COLUMNS = 80
# In order of importance: with few rows, the multilevel model uses only the first few.
FEATURE_BY_LABEL = {
    "Recent level of hours": "level",
    "Weeks away in a row": "absence_spell",
    "Phase two": "is_phase_two",
    "Weeks ahead": "horizon",
    "Long-run level of hours": "slow_level",
    "Hours in the latest week": "last_hours",
    "Share of weeks away": "absence_rate",
    "Active cases": "caseload",
    "Holidays": "holiday_loss",
    "Contracted hours": "contracted_hours",
    "Hours in the week before": "previous_hours",
    "Weeks of experience": "experience_weeks",
    "Share of the wave gone": "elapsed_fraction",
    "Usual shape of a wave": "wave_profile",
    "Season": "season",
    "Whole staff's latest week": "staff_last_hours",
}


@dataclass(frozen=True)
class PredictorMatrix:
    """Labelled predictors for the training rows (`x`) and the rows to predict (`x_new`)."""

    names: list[str]
    x: np.ndarray
    """Shape (row, predictor); NaN where a value is missing."""
    x_new: np.ndarray

    @classmethod
    def from_columns(cls, training_columns: Arrays, new_columns: Arrays) -> PredictorMatrix:
        """Stack the columns, dropping those that are constant in the training data."""
        varying_names = [name for name, values in training_columns.items() if _has_variation(values)]
        names = varying_names or list(training_columns)[:1]
        return cls(
            names, *(np.column_stack([columns[name] for name in names]) for columns in (training_columns, new_columns))
        )

    def with_indicators(self, name: str, training_values: np.ndarray, new_values: np.ndarray) -> PredictorMatrix:
        """Return a copy with one indicator column per distinct training value, all labelled `name`."""
        levels = np.unique(training_values)
        x = np.hstack([self.x, training_values[:, None] == levels])
        x_new = np.hstack([self.x_new, new_values[:, None] == levels])
        return PredictorMatrix(self.names + [name] * len(levels), x, x_new)


def build_predictor_matrix(
    training_rows: FeatureRows, new_rows: FeatureRows, leaking_covariates: list[str]
) -> PredictorMatrix:
    labels = list_lagged_labels([training_rows.parts[-1].history, new_rows.parts[-1].history], leaking_covariates)

    def build_columns(rows: FeatureRows) -> Arrays:
        base_columns = {label: rows[name] for label, name in FEATURE_BY_LABEL.items()}
        derived_columns = {
            "Away in the latest week": rows["absence_spell"] > 0,
            "Running out of cases": compute_case_shortage(rows)[0],
        }
        date_columns = {"Wave": rows["wave_start"], "Year": rows["year"]}
        return (
            dict(list(base_columns.items())[:1])
            | derived_columns
            | base_columns
            | build_lagged_columns(rows, labels)
            | date_columns
        )

    return PredictorMatrix.from_columns(build_columns(training_rows), build_columns(new_rows))


def list_lagged_labels(histories: list[WaveHistory], leaking_covariates: list[str]) -> list[str]:
    """Return the labels of the paradata and covariates in `histories`, except `leaking_covariates`."""
    paradata = [label for history in histories for label in history.aggregates.paradata]
    covariates = [
        label
        for history in histories
        for name, columns in history.aggregates.covariates.items()
        if name not in leaking_covariates
        for label in columns
    ]
    return list(dict.fromkeys(paradata + list(dict.fromkeys(covariates))[:MAX_COVARIATE_COLUMNS]))


def build_lagged_columns(rows: FeatureRows, labels: list[str]) -> Arrays:
    """Return timesheet, call and covariate summaries of each row's origin week; NaN at origin 0."""
    parts = [part.history.get_weekly_predictors(labels)[:, part.interviewer_index, part.origin] for part in rows.parts]
    return dict(zip(labels, np.concatenate(parts, axis=1), strict=True))


def _has_variation(values: np.ndarray) -> bool:
    finite_values = values[np.isfinite(values)]
    return len(finite_values) > 0 and bool(finite_values.min() < finite_values.max())
