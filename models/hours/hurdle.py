"""Hurdle model of weekly hours: the probability of working, and the hours conditional on working.

The priors describe a stable field staff with occasional absences, so the model needs no history.
A few waves of data outweigh them.
"""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.hours.feature_rows import FeatureRows
from fieldcast.models.hours.regression import GlmFit, Term, build_design_matrix, fit_glm
from fieldcast.models.hours.smoothed_levels import PRIOR_ABSENCE_RATE
from fieldcast.models.stats.convergence import label_model

# Log ratio. In the published multilevel model of NSFG, phase two reduced a 30-hour week by 1.4 hours.
PHASE_TWO_EFFECT = -0.045
INTRA_WEEK_CORRELATION = 0.05
RELATIVE_VARIANCE = 0.16


@dataclass(frozen=True)
class HurdleModel:
    """A logistic regression for working at all, and a quasi-Poisson regression for positive hours."""

    probability_model: GlmFit
    hours_model: GlmFit

    def predict(self, rows: FeatureRows) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's probability of working, and its expected hours conditional on working."""
        probability_x = build_design_matrix(_build_probability_terms(rows), len(rows))
        hours_x = build_design_matrix(_build_hours_terms(rows), len(rows))
        return self.probability_model.predict(probability_x), self.hours_model.predict(hours_x, np.log(rows["level"]))

    def compute_error_loadings(self, rows: FeatureRows, group: np.ndarray) -> np.ndarray:
        """Return delta-method loadings of shape (group, coefficient).

        Multiplied by standard normal draws, they give the error in each group's log expected hours that is due to
        uncertainty in the coefficients.
        """
        work_probability, conditional_hours = self.predict(rows)
        mean = work_probability * conditional_hours
        hours_fraction = mean / np.bincount(group, mean)[group]
        components = (
            (self.probability_model, _build_probability_terms, hours_fraction * (1 - work_probability)),
            (self.hours_model, _build_hours_terms, hours_fraction),
        )
        return np.hstack(
            [
                np.column_stack([np.bincount(group, slope * term.values) for term in build_terms(rows)])
                @ fit.covariance_root
                for fit, build_terms, slope in components
            ]
        )


def compute_design_effect(rows: FeatureRows) -> float:
    """Return the variance inflation due to correlated errors among interviewers in the same week."""
    return 1 + INTRA_WEEK_CORRELATION * float(rows["roster_size"].mean()) if len(rows) else 1.0


@label_model("The regression of interviewers' weekly hours")
def fit_hurdle(rows: FeatureRows) -> HurdleModel:
    hours, design_effect = rows["hours"], compute_design_effect(rows)
    has_worked = hours > 0
    dispersion = RELATIVE_VARIANCE * hours[has_worked].mean() if has_worked.any() else 1.0
    return HurdleModel(
        # Absences are less correlated between interviewers than hours are.
        fit_glm("binomial", _build_probability_terms(rows), has_worked * 1.0, rows.weight, 0.0, np.sqrt(design_effect)),
        fit_glm(
            "poisson",
            _build_hours_terms(rows),
            hours,
            rows.weight * has_worked / dispersion,
            np.log(rows["level"]),
            design_effect,
        ),
    )


def decompose_mean(
    work_probability: np.ndarray, conditional_hours: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Factor another model's `mean` into a probability of working and conditional hours.

    The lower `work_probability` is, the more of the difference from the hurdle model's mean it absorbs.
    """
    mean = np.maximum(mean, 0.05 * work_probability * conditional_hours)
    adjusted_probability = np.minimum(
        work_probability * (mean / (work_probability * conditional_hours)) ** (1 - work_probability),
        np.maximum(work_probability, 0.98),
    )
    return adjusted_probability, mean / adjusted_probability


def compute_case_shortage(rows: FeatureRows) -> tuple[np.ndarray, np.ndarray]:
    """Return the risk (0 to 1) of running out of cases by each row's week, and an indicator of having none.

    The risk is based on the interviewer's own closure rate.
    """
    weeks_of_supply = (rows["caseload"] + 0.5) / (rows["closure_rate"] + 0.5)
    has_no_cases = rows["caseload"] < 0.5
    return np.nan_to_num(np.exp(-weeks_of_supply / rows["horizon"])) * ~has_no_cases, has_no_cases * 1.0


def _build_probability_terms(rows: FeatureRows) -> list[Term]:
    log_horizon, absence_spell, is_new = np.log(rows["horizon"]), rows["absence_spell"], rows["experience_weeks"] == 0
    shortage, has_no_cases = compute_case_shortage(rows)
    last_shortfall = np.where(absence_spell == 0, np.minimum(rows["last_hours"] / rows["level"] - 1, 0), 0)
    capped_spell, is_between_waves = np.minimum(absence_spell, 3) / 3, (rows["origin"] == 0) & ~is_new
    return [
        Term(1.0, 2.9, 0.7, is_shared=True),
        Term(log_horizon, -0.2, 0.2, is_shared=True),
        Term(rows["horizon"] / 10, -0.1, 0.2, is_shared=True),
        Term(absence_spell >= 1, -1.3, 0.7),
        Term(absence_spell >= 2, -1.0, 0.7),
        Term(absence_spell >= 3, -0.8, 0.7),
        Term(np.log(np.maximum(absence_spell, 3) / 3), -0.8, 0.5),
        Term((absence_spell >= 1) * log_horizon, 0.5, 0.4),
        Term(capped_spell * log_horizon, 0.1, 0.3),
        Term(is_between_waves, -0.8, 0.7),
        Term(is_between_waves * log_horizon, 0.2, 0.3),
        Term(is_new, 0.0, 0.7),
        Term(is_new * capped_spell, 0.5, 1.0),
        Term(1 / (1 + rows["experience_weeks"]), 0.0, 0.5),
        Term(np.log(rows["absence_rate"] / PRIOR_ABSENCE_RATE), -0.3, 0.3),
        Term(rows["recent_absence_rate"] - PRIOR_ABSENCE_RATE, -0.5, 1.0),
        Term(last_shortfall, 0.3, 0.4),
        Term(last_shortfall / rows["horizon"], 0.3, 0.5),
        Term(np.log(rows["level"] / rows["prior_level"]), 0.3, 0.4),
        Term(np.log(rows["fast_level"] / rows["level"]), 0.3, 0.7),
        Term(shortage, -0.3, 1.5),
        Term(has_no_cases, -1.0, 1.5),
        Term(has_no_cases * (absence_spell >= 1), -2.0, 1.5),
        Term(has_no_cases * is_between_waves, -2.0, 1.5),
        Term(_compute_relative_caseload(rows, 1), 0.2, 0.4),
        Term(rows["is_phase_two"], 0.0, 0.25, is_shared=True),
        Term(rows["elapsed_fraction"] - 0.5, 0.0, 0.3, is_shared=True),
        Term(rows["holiday_loss"], -1.0, 2.0, is_shared=True),
        Term(rows["wave_profile"] - rows["recent_wave_profile"], 1.0, 1.0, is_shared=True),
        Term(rows["staff_absence_rate"] * (absence_spell == 1), 1.0, 2.0),
    ]


def _build_hours_terms(rows: FeatureRows) -> list[Term]:
    level, inverse_horizon, log_horizon = rows["level"], 1 / rows["horizon"], np.log(rows["horizon"])
    shortage, has_no_cases = compute_case_shortage(rows)
    last_deviation = np.where(rows["absence_spell"] == 0, np.minimum(rows["last_hours"] / level - 1, 2), 0)
    fast_log_ratio, slow_log_ratio, prior_log_ratio = (
        np.log(rows[name] / level) for name in ("fast_level", "slow_level", "prior_level")
    )
    inexperience = 1 / (1 + rows["experience_weeks"])
    survival_rate = rows["caseload"] / (rows["caseload"] + rows["closure_rate"] + 0.5)
    remaining_cases = rows["caseload"] * rows["sampling_fraction"] * survival_rate ** (rows["horizon"] - 1)
    return [
        Term(1.0, 0.0, 0.04, is_shared=True),
        Term(rows["prior_uncertainty"], 0.0, 0.22, is_shared=True),
        Term(log_horizon, 0.0, 0.02, is_shared=True),
        Term(last_deviation * inverse_horizon, 0.05, 0.07),
        Term(fast_log_ratio, 0.0, 0.15),
        Term(fast_log_ratio * inverse_horizon, 0.1, 0.2),
        Term(slow_log_ratio, 0.35, 0.2),
        Term(slow_log_ratio * log_horizon, 0.1, 0.1),
        Term(prior_log_ratio, 0.1, 0.1),
        Term(np.log(rows["staff_level"] / level), 0.03, 0.08),
        Term(prior_log_ratio * log_horizon, 0.03, 0.05),
        Term(prior_log_ratio * inexperience, 0.3, 0.3),
        Term(inexperience * (inexperience < 1), 0.0, 0.15),
        Term((inexperience == 1) * (1 - np.minimum(rows["prior_uncertainty"], 1)), 0.0, 0.2),
        Term(rows["absence_spell"] >= 1, -0.03, 0.08),
        Term((rows["absence_spell"] >= 1) * inverse_horizon, 0.0, 0.1),
        Term(rows["recent_absence_rate"] - PRIOR_ABSENCE_RATE, 0.0, 0.2),
        Term(shortage, -0.05, 0.3),
        Term(has_no_cases, -0.2, 0.3),
        Term(np.nan_to_num(2 / (2 + remaining_cases)), -0.2, 0.3),
        Term(_compute_relative_caseload(rows, 5), 0.02, 0.06),
        Term(rows["is_phase_two"], PHASE_TWO_EFFECT, 0.08, is_shared=True),
        Term(rows["is_phase_two"] - rows["is_switching"], 0.0, 0.03, is_shared=True),
        Term(rows["elapsed_fraction"] - 0.5, 0.0, 0.04, is_shared=True),
        Term(rows["week"] == 1, 0.0, 0.06, is_shared=True),
        Term(rows["holiday_loss"], -0.8, 0.5, is_shared=True),
        Term(rows["season"], 0.3, 0.3, is_shared=True),
        Term(rows["wave_profile"] - rows["recent_wave_profile"], 0.4, 0.3, is_shared=True),
        Term(rows["staff_last_hours"] * inverse_horizon, 0.0, 0.15, is_shared=True),
        Term(rows["staff_fast_level"], 0.0, 0.25, is_shared=True),
        Term(rows["staff_slow_level"], 0.0, 0.25, is_shared=True),
    ]


def _compute_relative_caseload(rows: FeatureRows, pseudocount: float) -> np.ndarray:
    return np.nan_to_num(np.log((rows["caseload"] + pseudocount) / (rows["staff_caseload"] + pseudocount)))
