"""Per-case predictions of the key variables, and the nonresponse bias of each estimate."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.key_estimates import VariableKind
from fieldcast.models.response.history import WaveRecord
from fieldcast.models.response.key_variable_models import (
    KeyVariableModel,
    KeyVariableModels,
    build_response_order_terms,
    compute_response_order,
)
from fieldcast.models.response.sample_moments import WEIGHT, SampleMoments
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.glm import fit_glm

# Approximate ratio of a logit slope to the linear slope on a standardised binary variable.
LOGIT_SCALE = 2.5


@dataclass(frozen=True)
class KeyVariableBias:
    """A key variable's estimated nonresponse bias, in its own units; a categorical level is a proportion."""

    name: str
    level: str | None
    kind: VariableKind
    respondents: int
    respondent_mean: float
    estimate: Estimate
    """The mean of the whole eligible sample."""
    bias: Estimate
    """`respondent_mean` minus `estimate`."""
    variance: float
    """The variance of the respondents' weighted mean, ignoring clustering."""
    fmi: float
    """The fraction of missing information, assuming missingness at random given the covariates."""


def estimate_nonresponse_bias(
    models: KeyVariableModels, sample: SampleMoments, weight: np.ndarray
) -> list[KeyVariableBias]:
    """Estimate each key variable's bias. `weight` is the two-phase weight of each row of `wave.responses`."""
    results, imbalance = [], sample.compute_imbalance(sample.respondent_totals)
    for variable in models.variables:
        values = variable.values[: len(weight)]
        is_answered = ~np.isnan(values) & (weight > 0)
        if not is_answered.any():
            continue
        normalised_weight = weight[is_answered] / weight[is_answered].sum()
        mean = float(normalised_weight @ values[is_answered])
        # Item nonresponse leaves fewer respondents than interviews.
        totals = sample.scale_totals(int(is_answered.sum()))
        slopes, covariance = variable.slopes
        residual_variance = min(variable.model.dispersion, 1.0)
        bias = variable.scale * float(imbalance @ slopes)
        margin = (
            1.96
            * variable.scale
            * float(
                np.sqrt(
                    imbalance @ covariance @ imbalance + residual_variance * sample.compute_difference_variance(totals)
                )
            )
        )
        mean_and_bounds = mean - bias + margin * np.array([0, -1, 1])
        mean_and_bounds = mean_and_bounds if variable.kind == "continuous" else mean_and_bounds.clip(0, 1)
        between_variance = residual_variance * float(sample.compute_difference_variance(totals, calibrated=True))
        results.append(
            KeyVariableBias(
                name=variable.name,
                level=variable.level,
                kind=variable.kind,
                respondents=int(is_answered.sum()),
                respondent_mean=mean,
                estimate=Estimate(*mean_and_bounds.tolist()),
                bias=Estimate(*(mean - mean_and_bounds[[0, 2, 1]]).tolist()),
                variance=variable.scale**2 * float(normalised_weight @ normalised_weight),
                fmi=between_variance / (between_variance + sample.sum_squared_weights),
            )
        )
    return results


def predict_key_variables(models: KeyVariableModels, sample: SampleMoments, record: WaveRecord) -> pd.DataFrame:
    """Return each case's predicted key variables and their standard deviations; observed values have sd 0."""
    case_count, respondent_indices = len(record.covariates), record.wave.responses.index.to_numpy()
    response_order = compute_response_order(sample.respondent_totals[WEIGHT])
    response_order = np.where(record.wave.is_interviewed, response_order / 2, response_order + 1)
    predictors = {
        "covariates": record.covariates,
        "response_order": build_response_order_terms(response_order, np.zeros(case_count)),
        "wave": np.tile(np.eye(models.priors["wave"].size)[0], (case_count, 1)),
    }
    predictions = [_predict_variable(variable, models, predictors) for variable in models.variables]
    columns = {}
    for variable, (mean, sd) in zip(models.variables, predictions, strict=True):
        if variable.kind == "categorical":
            # Levels are fitted separately, so rescale their probabilities to the total observed among respondents.
            level_indices = [index for index, other in enumerate(models.variables) if other.name == variable.name]
            total = sum(models.variables[index].mean for index in level_indices)
            mean = mean * total / sum(predictions[index][0] for index in level_indices)
        sd = sd if variable.kind == "continuous" else np.sqrt(mean * np.maximum(1 - mean, 0))
        observed = np.full(case_count, np.nan)
        observed[respondent_indices] = variable.values[: len(respondent_indices)]
        name = variable.name if variable.level is None else f"{variable.name}={variable.level}"
        columns[f"predicted {name}"] = np.where(np.isnan(observed), mean, observed)
        columns[f"sd {name}"] = np.where(np.isnan(observed), sd, 0.0)
    return pd.DataFrame(columns, index=range(case_count))


@label_model("The model of the key variables")
def _predict_variable(
    variable: KeyVariableModel, models: KeyVariableModels, predictors: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    if variable.kind == "continuous":
        model = variable.model
        sd = np.sqrt(model.predict_sd(predictors) ** 2 + model.dispersion)
        return variable.mean + variable.scale * model.predict(predictors), variable.scale * sd
    is_answered = ~np.isnan(variable.values)
    priors = {term: replace(prior, sd=LOGIT_SCALE * np.array(prior.sd)) for term, prior in models.priors.items()}
    rows = {term: column[is_answered] for term, column in models.columns.items()}
    offset = float(np.log(variable.mean / (1 - variable.mean)))
    model = fit_glm(rows, variable.values[is_answered], priors, "binomial", offset)
    # The probit approximation integrates the probability over the posterior of its logit.
    probability = expit(
        (offset + model.predict(predictors)) / np.sqrt(1 + np.pi / 8 * model.predict_sd(predictors) ** 2)
    )
    return probability, np.sqrt(probability * (1 - probability))
