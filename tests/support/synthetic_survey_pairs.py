"""Synthetic pairs of surveys with known true values: a small unbiased one in some areas, and a large biased one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

from fieldcast.models.areas.area_models.fitting import fit_area_models

PROCESSES = ("arcsine", "logit", "neither", "rare")


@dataclass(frozen=True)
class SurveyPair:
    """Inputs of `fit_area_models`, with the true values and the true mean bias."""

    direct: pd.DataFrame
    context: pd.DataFrame
    truth: np.ndarray
    """Shape (area, period)."""
    bias: float


def simulate_survey_pair(
    process, seed, area_count=200, period_count=2, region_count=10, predictor_count=3, sampled_fraction=0.4
):
    """`arcsine` follows the Bayesian model and `logit` the mixed model; `rare` is `logit` at about 5%.

    `neither` has a probit link, heavy tails, a nonlinear predictor, area trends, misstated effective sizes, and a bias
    that depends on a predictor, attenuates true differences and grows with time.
    """
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(area_count, predictor_count))
    region = rng.integers(region_count, size=area_count)
    time = np.linspace(0, 1, period_count)
    signal = (x @ rng.normal(size=predictor_count))[:, None] / np.sqrt(max(predictor_count, 1))
    x0 = x[:, :1] if predictor_count else np.zeros((area_count, 1))
    coverage = rng.uniform(0.8, 0.98, (area_count, 1))

    def draw_effects(region_sd, area_sd, period_sd):
        persistent = rng.normal(0, region_sd, region_count)[region] + rng.normal(0, area_sd, area_count)
        return persistent[:, None] + rng.normal(0, period_sd, (area_count, period_count))

    if process == "arcsine":
        theta = 0.95 + 0.05 * signal + 0.04 * time + draw_effects(0.03, 0.05, 0.02)
        phone, nonphone = np.sin(theta) ** 2, np.sin(theta - 0.2 + draw_effects(0, 0.05, 0.02)) ** 2
        large = np.sin((1.06 + draw_effects(0.02, 0.02, 0.01)) * theta) ** 2
    elif process == "neither":
        latent = (
            -0.4 + 0.12 * signal + 0.05 * x0**2 + draw_effects(0.08, 0, 0) + 0.09 * rng.standard_t(4, (area_count, 1))
        )
        latent = latent + rng.normal(0.1, 0.07, (area_count, 1)) * time
        phone, nonphone = ndtr(latent), ndtr(latent + 0.4 + 0.1 * x0)
        large = ndtr(0.8 * ndtri(phone) - 0.22 - 0.04 * time + 0.04 * x0 + draw_effects(0.05, 0.04, 0))
    else:
        linear = logit(0.05 if process == "rare" else 0.65) + 0.2 * signal + 0.2 * time + draw_effects(0.15, 0.25, 0.08)
        phone = nonphone = expit(linear)
        large = expit(linear + 0.35 + draw_effects(0.1, 0.1, 0))
    truth = coverage * phone + (1 - coverage) * nonphone

    names = np.array([f"area {number}" for number in range(area_count)])
    is_sampled = rng.permutation(area_count)[:, None] < sampled_fraction * area_count
    size = is_sampled * np.ceil(rng.lognormal(np.log(35), 0.7, (area_count, 1)) * np.ones(period_count)).astype(int)
    large_size = (rng.random((area_count, 1)) < 0.97) * np.ceil(
        rng.lognormal(np.log(120), 0.9, (area_count, 1)) * np.ones(period_count)
    )
    phone_size = rng.binomial(size, coverage)
    counts = {
        "telephone": (rng.binomial(phone_size, phone), phone_size),
        "nontelephone": (rng.binomial(size - phone_size, nonphone), size - phone_size),
        "large": (rng.binomial(large_size.astype(int), large), large_size),
    }
    counts["reference"] = (counts["telephone"][0] + counts["nontelephone"][0], size)
    frames = []
    for source in counts if process in ("arcsine", "neither") else ("reference", "large"):
        successes, trials = counts[source]
        area, period = np.nonzero(trials)
        size_error = rng.lognormal(0, 0.2 * (process == "neither"), len(area))
        columns = {
            "estimate": successes[area, period] / trials[area, period],
            "effective_n": trials[area, period] * size_error,
        }
        frames.append(pd.DataFrame({"area": names[area], "period": period.astype(str), "source": source, **columns}))
    context = pd.DataFrame(x, names).add_prefix("x").assign(region=region.astype(str), telephone_share=coverage[:, 0])
    direct = pd.concat(frames).sort_values("period", kind="stable", ignore_index=True).assign(se=np.nan)
    return SurveyPair(direct, context, truth, float((large - truth)[large_size > 0].mean()))


def compute_mse_and_coverage(model, truth):
    """Return the mean squared error, and the fraction of true values inside their intervals."""
    mean, low, high = np.array([(value.mean, value.low, value.high) for value in model.values]).T
    return float(np.mean((mean - truth.ravel()) ** 2)), float(np.mean((low <= truth.ravel()) & (truth.ravel() <= high)))


def fit_single_source(pair, source):
    """Fit Fay-Herriot to one of the two surveys."""
    return fit_area_models(
        pair.direct[pair.direct["source"] == source], pair.context, is_proportion=True, seed=0
    ).models[0]


def build_milk_tables(milk):
    """Convert the milk data to the two tables that `fit_area_models` takes."""
    milk = milk.set_index("SmallArea")
    columns = {"area": milk.index, "period": "all", "source": "reference", "estimate": milk["yi"], "se": milk["SD"]}
    return pd.DataFrame(columns), pd.get_dummies(milk["MajorArea"], drop_first=True)
