"""Weighting schemes: nonresponse adjustments that turn design weights into respondent weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fieldcast.models.weights.entropy_balancing import append_principal_components, fit_entropy_balancing
from fieldcast.models.weights.raking import Margin, rake_weights
from fieldcast.models.weights.sample import Cases, compute_effective_sample_size

PROPENSITY_CLASS_COUNT = 5
TRIM_FRACTION = 0.01
# Propensities are floored at this fraction of the response rate.
MIN_RELATIVE_PROPENSITY = 0.05
# In units of predictors per effective respondent. 1 is optimal for an outcome with an R² of 0.5.
RELATIVE_PENALTIES = 2.0 ** np.arange(6, -2, -1)
# With many predictors the penalty leaves residual imbalance on each; extrapolating the targets can offset it.
MIN_PREDICTORS_FOR_COMPONENTS = 50
OVERSHOOT = 0.1


@dataclass(frozen=True)
class CalibrationControls:
    """Variables whose totals a scheme calibrates to, which removes the variance that they explain from an estimate."""

    build_matrix: Callable[[], np.ndarray]
    penalty: float = 0.0
    overshoot: float = 0.0
    has_population_totals: bool = False


@dataclass(frozen=True)
class Scheme:
    """One nonresponse adjustment and the weights that it produces."""

    name: str
    weights: np.ndarray
    """One per case; 0 for nonrespondents."""
    reweight: Callable[[np.ndarray], np.ndarray]
    """Applies the adjustment to other design weights, such as those of a bootstrap replicate."""
    controls: CalibrationControls | None = None
    parent: Scheme | None = field(default=None, repr=False)
    """The scheme whose weights this one adjusts."""


def build_scaled_scheme(name: str, cases: Cases, factor: np.ndarray | float) -> Scheme:
    """Multiply the respondents' design weights by `factor`, and rescale them to the whole sample's total."""

    def reweight(weight: np.ndarray) -> np.ndarray:
        adjusted = np.where(cases.responded, weight * factor, 0)
        return adjusted * weight.sum() / (adjusted.sum() or 1)

    return Scheme(name, reweight(cases.weight), reweight)


def build_raked_scheme(name: str, cases: Cases, parent: Scheme, margins: list[Margin]) -> Scheme:
    return Scheme(
        name,
        rake_weights(parent.weights, cases.weight, margins),
        lambda weight: rake_weights(parent.reweight(weight), weight, margins, strict=False),
        CalibrationControls(
            lambda: np.hstack([margin.build_indicators() for margin in margins]),
            has_population_totals=margins[0].population_totals is not None,
        ),
        parent,
    )


def build_propensity_schemes(model: str, cases: Cases, propensity: np.ndarray) -> Iterator[Scheme]:
    """Yield the inverse propensity, trimmed inverse propensity and propensity class schemes of one model."""
    factor = 1 / np.maximum(
        propensity, MIN_RELATIVE_PROPENSITY * np.average(cases.responded, weights=cases.fitting_weight)
    )
    yield build_scaled_scheme(f"ipw_{model}", cases, factor)
    limits = np.quantile(factor[cases.responded], [TRIM_FRACTION, 1 - TRIM_FRACTION])
    yield build_scaled_scheme(f"trimmed_{model}", cases, factor.clip(*limits))
    # An edge that would leave a class without respondents is dropped, which merges that class with its neighbour.
    class_edges = np.quantile(propensity, np.arange(1, PROPENSITY_CLASS_COUNT) / PROPENSITY_CLASS_COUNT)
    counts_below = np.searchsorted(np.sort(propensity[cases.responded]), class_edges, side="right")
    class_edges = class_edges[(np.diff(counts_below, prepend=0) > 0) & (counts_below < cases.responded.sum())]
    classes = Margin("propensity class", np.searchsorted(class_edges, propensity))
    yield build_raked_scheme(f"classes_{model}", cases, build_scaled_scheme("base", cases, 1), [classes])


@dataclass(frozen=True)
class Balancer:
    """Fits entropy balancing schemes on the columns of `x`, of shape (case, column)."""

    cases: Cases
    x: np.ndarray
    overshoot: float = 0.0
    """Extrapolation of the target means, as a fraction of the respondents' initial imbalance."""

    @cached_property
    def _respondent_x(self) -> np.ndarray:
        return self.x[self.cases.responded]

    def fit_path(self, name: str, parent: Scheme, penalties: Sequence[float]) -> Iterator[Scheme]:
        """Yield a scheme per penalty, each warm-started from the last. `penalties` should be in descending order."""
        beta = None
        for penalty in penalties:
            weights, beta = self._fit_weights(parent.weights, self.cases.weight, penalty, beta)

            def reweight(weight: np.ndarray, penalty: float = penalty, beta: np.ndarray = beta) -> np.ndarray:
                return self._fit_weights(parent.reweight(weight), weight, penalty, beta)[0]

            yield Scheme(name, weights, reweight, CalibrationControls(lambda: self.x, penalty, self.overshoot), parent)

    def _fit_weights(
        self, initial_weights: np.ndarray, design_weights: np.ndarray, penalty: float, beta: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if not initial_weights.any():
            return initial_weights, np.zeros(self.x.shape[1])
        sample_weights = design_weights / design_weights.sum()
        respondent_weights = design_weights * self.cases.responded / (design_weights @ self.cases.responded)
        target = (sample_weights + self.overshoot * (sample_weights - respondent_weights)).astype(np.float32) @ self.x
        balanced_weights, beta = fit_entropy_balancing(
            self._respondent_x, initial_weights[self.cases.responded], target, penalty, beta
        )
        weights = np.zeros(len(design_weights))
        weights[self.cases.responded] = balanced_weights * design_weights.sum()
        return weights, beta


def build_candidate_schemes(
    cases: Cases, x: np.ndarray, predictor_count: int, propensities_by_model: Mapping[str, np.ndarray]
) -> Iterator[Scheme]:
    """Yield every candidate scheme except raking. Balancing is yielded once per penalty and overshoot."""
    yield (base_scheme := build_scaled_scheme("base", cases, 1))
    parent_by_name = {"balancing": base_scheme}
    for model, propensity in propensities_by_model.items():
        ipw_scheme, *other_schemes = build_propensity_schemes(model, cases, propensity)
        yield from (ipw_scheme, *other_schemes)
        if model == "lasso":
            parent_by_name["balancing_lasso"] = ipw_scheme
    is_high_dimensional = predictor_count >= MIN_PREDICTORS_FOR_COMPONENTS
    x = append_principal_components(x) if is_high_dimensional else x
    penalties = RELATIVE_PENALTIES * predictor_count / compute_effective_sample_size(base_scheme.weights)
    for overshoot in (0, OVERSHOOT) if is_high_dimensional else (0,):
        balancer = Balancer(cases, x, overshoot)
        for name, parent in parent_by_name.items():
            yield from balancer.fit_path(name, parent, penalties.tolist())
