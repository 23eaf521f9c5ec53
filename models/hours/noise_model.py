"""The distribution of weekly hours about their mean: absences, individual noise and shocks shared by all staff."""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.hours.feature_rows import FeatureRows
from fieldcast.models.hours.hurdle import compute_design_effect
from fieldcast.models.hours.regression import GlmFit, Term, build_design_matrix, fit_glm
from fieldcast.models.stats.convergence import label_model

# The weekly AR(1) coefficient of persistent deviations.
AR_COEFFICIENT = 0.92
TAIL_DF = 12
PRIOR_SKEW, PRIOR_SKEW_WEIGHT = 0.5, 20
# The prior probability of absence after 0, 1, 2, and 3 or more consecutive weeks of absence.
PRIOR_ABSENCE_PROBABILITIES = np.array([0.06, 0.3, 0.55, 0.85])
# Relative variances of shared shocks: one week's total, its persistent part, and that part's growth per week.
PRIOR_SHOCK_VARIANCES = np.array([0.075, 0.04, 0.02]) ** 2
PRIOR_SHOCK_WEEKS = 8
SHOCK_HALF_LIFE_YEARS = 2
# Errors at a survey's start can be several times the forecast; uncapped, they would outweigh years of data.
MAX_SHOCK_VARIANCE = 0.7**2


@dataclass(frozen=True)
class NoiseModel:
    """The fitted noise model, which turns any model's expected hours into predictive draws."""

    variance_model: GlmFit
    """Predicts the variance of hours in a worked week."""
    persistence_model: GlmFit
    """Predicts the fraction of that variance that persists into later weeks."""
    skew: float
    """The right skew of hours in worked weeks; see `_to_positive_multipliers`."""
    absence_probabilities: np.ndarray
    shock_components: np.ndarray
    observed_week_count: int
    interviewer_factor: float = 1.0
    shared_factor: float = 1.0

    def predict_variance(self, rows: FeatureRows, conditional_hours: np.ndarray) -> np.ndarray:
        """Return the variance of each row's hours, conditional on working."""
        x = build_design_matrix(_build_variance_terms(rows, conditional_hours), len(rows))
        return self.interviewer_factor**2 * self.variance_model.predict(x, 2 * np.log(conditional_hours))

    def predict_shock_variances(self, horizon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the transient and the persistent relative variance of shared shocks at each `horizon`."""
        one_week_variance, persistent, growth = self.shock_components * self.shared_factor**2
        return np.full(len(horizon), one_week_variance - persistent), persistent + growth * (horizon - 1)

    def simulate(
        self,
        rows: FeatureRows,
        work_probability: np.ndarray,
        conditional_hours: np.ndarray,
        mean_multipliers: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return draws of shape (phase, draw, interviewer, week), with common random numbers across phases.

        Their mean is `work_probability * conditional_hours`, both of shape (phase, interviewer, week).
        `mean_multipliers` are draws of the relative error in that mean.
        """
        draw_count, (_, interviewer_count, week_count) = mean_multipliers.shape[1], conditional_hours.shape
        horizon = np.arange(1, week_count + 1)
        transient, persistent = self.predict_shock_variances(horizon)
        # With few observed weeks, the scale of the shocks is itself uncertain.
        df = 6 + self.observed_week_count / 4
        shock_scale = np.sqrt((df - 2) / rng.chisquare(df, (draw_count, 1)))
        shock_variance = transient + persistent
        shock = shock_scale * _simulate_deviations(rng, (draw_count,), persistent / shock_variance, tail_df=6)
        shock = _to_positive_multipliers(shock_variance, shock, skew=0)[:, None, :]

        x = build_design_matrix(_build_persistence_terms(rows), len(rows))
        persistence = self.persistence_model.predict(x).reshape(conditional_hours.shape)[0]
        deviations = _simulate_deviations(rng, (draw_count, interviewer_count), persistence.clip(0.02, 0.9), TAIL_DF)
        relative_variance = (
            self.predict_variance(rows, conditional_hours.ravel()).reshape(conditional_hours.shape)
            / conditional_hours**2
        )
        relative_variance = np.maximum(relative_variance - shock_variance, relative_variance / 2)
        hours = self._simulate_presence(work_probability, draw_count, rng) * mean_multipliers
        for phase, values in enumerate(hours):
            values *= shock * _to_positive_multipliers(relative_variance[phase], deviations, self.skew)
            values *= work_probability[phase] * conditional_hours[phase] / np.maximum(values.mean(axis=0), 1e-12)
        return hours

    def _simulate_presence(self, work_probability: np.ndarray, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return a (phase, draw, interviewer, week) mask of worked weeks, with serially correlated absences.

        Short absences tend to end and long ones to persist, while each week keeps its marginal `work_probability`.
        """
        phase_count, interviewer_count, week_count = work_probability.shape
        log_odds = np.log(self.absence_probabilities / (1 - self.absence_probabilities))
        absent_counts = np.minimum(np.round((1 - work_probability) * draw_count), draw_count - 1).astype(int)
        is_present = np.empty((phase_count, draw_count, interviewer_count, week_count), bool)
        absence_spell = np.zeros((interviewer_count, draw_count), int)
        for week in range(week_count):
            logistic_noise = rng.logistic(size=absence_spell.shape)
            latent_absence = log_odds[np.minimum(absence_spell, len(log_odds) - 1)] + logistic_noise
            threshold = np.take_along_axis(
                np.sort(latent_absence, axis=1), draw_count - 1 - absent_counts[:, :, week].T, axis=1
            )
            is_present[..., week] = threshold.T[:, None, :] >= latent_absence.T
            absence_spell = np.where(is_present[0, :, :, week].T, 0, absence_spell + 1)
        return is_present


@label_model("The model of week-to-week variation in hours")
def fit_noise_model(rows: FeatureRows, work_probability: np.ndarray, conditional_hours: np.ndarray) -> NoiseModel:
    """Fit the noise model to the errors of past forecasts."""
    hours, horizon = rows["hours"], rows["horizon"]
    has_worked = hours > 0
    # A squared normal error has dispersion 2; 3 allows for heavy tails.
    weight = rows.weight * has_worked / 3
    squared_errors = np.square(hours - conditional_hours) * has_worked
    terms = _build_variance_terms(rows, conditional_hours)
    variance_model = fit_glm(
        "gamma", terms, squared_errors, weight, 2 * np.log(conditional_hours), compute_design_effect(rows)
    )

    row_indices = np.flatnonzero(_has_next_horizon(rows))
    sd = np.sqrt(variance_model.predict(build_design_matrix(terms, len(rows)), 2 * np.log(conditional_hours)))
    standardized_errors = (hours - conditional_hours) * has_worked / sd
    skew = _fit_skew(standardized_errors, sd / conditional_hours, weight)
    products = (
        standardized_errors[row_indices]
        * standardized_errors[row_indices + 1]
        / AR_COEFFICIENT ** (horizon[row_indices + 1] - horizon[row_indices])
    )
    pair_weight = rows.weight[row_indices] * has_worked[row_indices] * has_worked[row_indices + 1] / 1.5
    terms = [
        term._replace(values=np.broadcast_to(term.values, len(rows))[row_indices])
        for term in _build_persistence_terms(rows)
    ]
    persistence_model = fit_glm("gaussian", terms, products, pair_weight)

    absence_spell = np.minimum(rows["absence_spell"][horizon == 1], 3).astype(int)
    absent_counts = np.bincount(absence_spell, ~has_worked[horizon == 1], 4)
    row_counts = np.bincount(absence_spell, minlength=4)
    absence_probabilities = (absent_counts + 10 * PRIOR_ABSENCE_PROBABILITIES) / (row_counts + 10)
    observed_week_count = int(rows.compute_group_index("week").max(initial=-1)) + 1
    return NoiseModel(
        variance_model,
        persistence_model,
        skew,
        absence_probabilities,
        _fit_shock_components(rows, work_probability * conditional_hours),
        observed_week_count,
    )


def _build_variance_terms(rows: FeatureRows, conditional_hours: np.ndarray) -> list[Term]:
    inexperience = 1 / (1 + rows["experience_weeks"])
    return [
        Term(1.0, np.log(0.13), 0.7),
        Term(np.log(conditional_hours / rows["prior_level"]), -1.0, 0.4),
        Term(np.log(rows["prior_level"] / 25), -0.5, 0.3),
        Term(np.log(rows["horizon"]), 0.08, 0.06),
        Term(np.log(rows["relative_volatility"]), 0.8, 0.3),
        Term(inexperience, 0.6, 0.25),
        Term(rows["absence_spell"] >= 1, 0.1, 0.2),
        Term(rows["is_phase_two"], 0.05, 0.2),
        Term(rows["holiday_loss"], 1.0, 1.0, is_shared=True),
    ]


def _build_persistence_terms(rows: FeatureRows) -> list[Term]:
    inexperience = 1 / (1 + rows["experience_weeks"])
    return [Term(1.0, 0.15, 0.12), Term(np.log(rows["horizon"]), 0.05, 0.05), Term(inexperience, 0.4, 0.15)]


def _has_next_horizon(rows: FeatureRows) -> np.ndarray:
    """Return whether each row is followed by the next horizon of the same interviewer and origin."""
    return (np.diff(rows["interviewer_code"]) == 0) & (np.diff(rows["origin"]) == 0) & (np.diff(rows["horizon"]) > 0)


def compute_error_cross_products(
    rows: FeatureRows, mean: np.ndarray, lag: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Estimate the covariance of different interviewers' relative errors, for each origin and target week.

    `lag` 0 compares errors in the same week, and 1 compares them with the next horizon's.
    Returns the covariances, the index of one row per estimate, and each estimate's weight in weeks.
    """
    row_indices = np.flatnonzero(_has_next_horizon(rows)) if lag else np.arange(len(rows))
    group, error = rows.compute_group_index("origin", "week")[row_indices], rows["hours"] - mean

    def sum_products(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        squared_terms = np.bincount(group, values[row_indices] * values[row_indices + lag])
        all_terms = np.bincount(group, values[row_indices]) * np.bincount(group, values[row_indices + lag])
        return all_terms - squared_terms, squared_terms

    group_sizes = np.bincount(group)
    (products, _), (scale, squared_terms) = sum_products(error), sum_products(mean)
    is_usable = (group_sizes > 1) & (scale > 1e-9)
    date = rows["wave_start"] + rows["week"] / 52
    recency = 0.5 ** ((date.max(initial=0) - date) / SHOCK_HALF_LIFE_YEARS)
    group_rows = np.zeros(len(group_sizes), int)
    group_rows[group] = row_indices
    group_rows = group_rows[is_usable]
    # In a small staff, individual noise masks the shared shock.
    reliability = (1 + 15 * squared_terms[is_usable] / scale[is_usable]) ** -2
    relative_covariance = np.clip(products[is_usable] / scale[is_usable], -MAX_SHOCK_VARIANCE, MAX_SHOCK_VARIANCE)
    return relative_covariance, group_rows, 2 * (rows.weight * recency)[group_rows] * reliability


def _fit_shock_components(rows: FeatureRows, mean: np.ndarray) -> np.ndarray:
    """Fit the shock variances by weighted least squares on error cross-products, with priors as pseudo-data."""
    normal_matrix, moments = np.diag([1.0, 1.0, 10.0]) * PRIOR_SHOCK_WEEKS, np.zeros(3)
    moments += normal_matrix @ PRIOR_SHOCK_VARIANCES
    for lag in (0, 1):
        products, row_indices, weight = compute_error_cross_products(rows, mean, lag)
        horizon = rows["horizon"][row_indices]
        x = (
            np.column_stack([np.full(len(horizon), 1 - lag), np.full(len(horizon), lag), horizon - 1])
            * AR_COEFFICIENT**lag
        )
        normal_matrix += x.T @ (x * weight[:, None])
        moments += x.T @ (products * weight)
    one_week_variance, persistent, growth = np.maximum(
        np.linalg.solve(normal_matrix, moments), PRIOR_SHOCK_VARIANCES / 8
    )
    return np.array([max(one_week_variance, persistent), persistent, growth])


def _simulate_deviations(
    rng: np.random.Generator, shape: tuple[int, ...], persistence: np.ndarray, tail_df: int
) -> np.ndarray:
    """Return unit-variance draws of shape (*shape, week): AR(1) for the fraction `persistence`, else Student t."""
    week_count = persistence.shape[-1]
    persistent = rng.standard_normal((week_count, *shape))
    for week in range(1, week_count):
        persistent[week] = AR_COEFFICIENT * persistent[week - 1] + np.sqrt(1 - AR_COEFFICIENT**2) * persistent[week]
    transient = rng.standard_t(tail_df, (*shape, week_count)) * np.sqrt(1 - 2 / tail_df)
    return np.sqrt(persistence) * np.moveaxis(persistent, 0, -1) + np.sqrt(1 - persistence) * transient


def _fit_skew(standardized_errors: np.ndarray, relative_sd: np.ndarray, weight: np.ndarray) -> float:
    """Match the third moment of the standardised errors, which the model sets to 1.5 * skew * `relative_sd`."""
    expected = 1.5 * relative_sd
    moment = weight @ (expected * standardized_errors.clip(-3, 3) ** 3) + PRIOR_SKEW * PRIOR_SKEW_WEIGHT
    return float(np.clip(moment / (weight @ expected**2 + PRIOR_SKEW_WEIGHT), 0, 1.2))


def _to_positive_multipliers(variance: np.ndarray, deviations: np.ndarray, skew: float) -> np.ndarray:
    """Transform `deviations` into positive multipliers with mean about 1 and the given `variance`.

    With `skew` 0 the multipliers are as symmetric as the deviations. With 1 their square roots are, which is
    enforced as the standard deviation approaches the mean.
    """
    sd = np.sqrt(np.minimum(variance, 2))
    quadratic_coefficient = np.maximum(skew, np.clip(2 * sd - 0.6, 0.01, 1)) * sd / 4
    clipped_deviations = np.maximum(deviations, -0.5 / quadratic_coefficient)
    return np.maximum(
        1
        + sd
        / np.sqrt(1 + 2 * quadratic_coefficient**2)
        * (clipped_deviations + quadratic_coefficient * (clipped_deviations**2 - 1)),
        0.02,
    )
