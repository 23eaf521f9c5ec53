"""Completion curves: the fraction of a wave's final interviews that are complete by a given day."""

from collections.abc import Sequence

import numpy as np

from fieldcast.models.survey.wave import Wave


def compute_release_days(wave: Wave) -> np.ndarray:
    """Return each case's 0-based day of release."""
    return (wave.cases["released_on"] - wave.start_date).dt.days.fillna(0).to_numpy(int).clip(0)


def list_interview_days(wave: Wave) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each interviewed case, and the 0-based day of its first interview."""
    interviews = wave.first_interview_calls
    return interviews["case"].to_numpy(), (interviews["called_at"] - wave.start_date).dt.days.to_numpy()


def compute_elapsed_fractions(wave: Wave) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct fractions of their field period that cases have had, and the number of cases with each."""
    release_day, case_counts = np.unique_counts(compute_release_days(wave))
    is_in_wave = release_day < 7 * wave.weeks
    release_day = release_day[is_in_wave]
    return ((7 * wave.completed_weeks - release_day) / (7 * wave.weeks - release_day)).clip(0), case_counts[is_in_wave]


def evaluate_default_curve(elapsed_fractions: np.ndarray, power: float) -> np.ndarray:
    """Return the completed fraction if the interviews still to come fall with `power` of the time left."""
    return 1 - (1 - elapsed_fractions) ** power


def evaluate_empirical_curve(elapsed_fractions: np.ndarray, closed_waves: Sequence[Wave]) -> np.ndarray:
    """Return the completed fraction at `elapsed_fractions`, averaged over `closed_waves`, which have interviews."""
    curves = []
    for wave in closed_waves:
        case_indices, day = list_interview_days(wave)
        release_day = compute_release_days(wave)[case_indices]
        interview_fractions = np.sort(
            ((day + 0.5 - release_day) / np.maximum(7 * wave.weeks - release_day, 1)).clip(0, 1)
        )
        curves.append(np.searchsorted(interview_fractions, elapsed_fractions) / len(case_indices))
    return np.mean(curves, axis=0)
