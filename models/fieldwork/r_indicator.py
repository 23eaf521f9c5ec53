"""The R-indicator, the coefficient of variation of propensities, and their partial indicators."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.eligible_sample import EligibleSample

Z_95 = 1.959964
# A group is flagged if its propensity is significantly below the mean, and by at least this fraction of it.
MIN_RELATIVE_SHORTFALL = 0.1
FAMILYWISE_ERROR_RATE = 0.05
MIN_MEAN_CELL_SIZE = 20


@dataclass(frozen=True)
class GroupBalance:
    """The category-level partial R-indicators of one subgroup."""

    variable: str
    label: str
    cases: int
    share: float
    """The group's weighted proportion of the eligible sample."""
    propensity: float
    """The group's mean propensity: its weighted response rate, including partial interviews."""
    unconditional: Estimate
    """Negative if the group is under-represented."""
    conditional: float
    """The partial indicator within the cells of the other variables."""
    behind: bool


@dataclass(frozen=True)
class VariableBalance:
    """The variable-level partial R-indicators of one covariate."""

    name: str
    unconditional: float
    conditional: float
    groups: list[GroupBalance]


class RIndicatorEstimator:
    """Bias-adjusted representativeness indicators of an eligible sample.

    Intervals treat cases as independent, so they are conditional on the sampled areas and the interviewers.
    """

    def __init__(self, sample: EligibleSample) -> None:
        self.sample = sample
        fit = sample.fit_response_propensity()
        self.propensity, self.influence = fit.fitted, fit.influence
        self.covariance = fit.influence.T @ fit.influence
        self.weight = sample.weight / sample.weight.sum()
        self.mean_propensity = float(self.weight @ self.propensity)
        self.deviation = self.propensity - self.mean_propensity
        self.raw_variance = float(self.weight @ self.deviation**2)
        gradients = sample.x * (self.propensity * (1 - self.propensity))[:, None]
        self.mean_gradient = self.weight @ gradients
        self.centred_gradients = gradients - self.mean_gradient

    @cached_property
    def variance(self) -> float:
        """The variance of the propensities minus its estimation bias; may be negative.

        The gradients are centred, since an error common to all propensities adds no variance.
        """
        bias = np.trace(self._compute_bias_matrix(self.centred_gradients))
        return float(self.raw_variance - bias + np.sum((self.weight * self.deviation) ** 2))

    def estimate_r_indicator(self) -> Estimate:
        propensity_sd = self._estimate_propensity_sd(self.centred_gradients)
        return Estimate(*(max(0.0, 1 - 2 * sd) for sd in (propensity_sd.mean, propensity_sd.high, propensity_sd.low)))

    def estimate_cv(self) -> Estimate:
        propensity_sd = self._estimate_propensity_sd(
            self.centred_gradients - np.outer(self.deviation / self.mean_propensity, self.mean_gradient)
        )
        return Estimate(
            propensity_sd.mean / self.mean_propensity,
            propensity_sd.low / self.mean_propensity,
            propensity_sd.high / self.mean_propensity,
        )

    def _compute_bias_matrix(self, gradients: np.ndarray) -> np.ndarray:
        weighted_gradients = gradients * np.sqrt(self.weight)[:, None]
        return self.covariance @ (weighted_gradients.T @ weighted_gradients)

    def _estimate_propensity_sd(self, gradients: np.ndarray) -> Estimate:
        """Return the propensities' standard deviation, with an interval from test inversion.

        The variance estimate has a sampling variance proportional to `a` times the true variance plus `b`. Solving for
        the true variance keeps coverage near 0, where the delta method fails.
        """
        model_influence = self.influence @ (2 * (self.weight * self.deviation) @ gradients)
        sampling_influence = self.weight * (self.deviation**2 - self.raw_variance)
        a = Z_95**2 * np.sum((model_influence + sampling_influence) ** 2) / max(self.raw_variance, 1e-300)
        bias_matrix = self._compute_bias_matrix(gradients)
        b = Z_95**2 * 2 * np.sum(bias_matrix * bias_matrix.T)
        estimate = max(self.variance, 0)
        half_width = np.sqrt(a * estimate + a**2 / 4 + b)
        low, high = np.sqrt(np.maximum(0, estimate + a / 2 + np.array([-half_width, half_width])))
        return Estimate(estimate**0.5, float(low), float(high))

    def compute_partial_indicators(self) -> list[VariableBalance]:
        """Return the variables by descending imbalance, with the bias adjustment applied pro rata."""
        groups = self.sample.groups
        threshold = ndtri(FAMILYWISE_ERROR_RATE / sum(len(group.categories) for group in groups.values()))
        shrinkage = max(self.variance, 0) / max(self.raw_variance, 1e-300)
        variables = []
        for name, group in groups.items():
            within_cell_squares = self.weight * self._compute_conditional_deviations(name) ** 2
            mask_by_label = {label: group.codes == code for code, label in enumerate(group.categories)}
            group_balances = [
                self._compute_group_balance(
                    name, label, is_member, float(within_cell_squares @ is_member) ** 0.5, threshold
                )
                for label, is_member in mask_by_label.items()
                if self.weight @ is_member > 0
            ]
            between_variance = sum(group_balance.unconditional.mean**2 for group_balance in group_balances)
            unconditional = (shrinkage * between_variance) ** 0.5
            variables.append(
                VariableBalance(
                    name, unconditional, float(shrinkage * within_cell_squares.sum()) ** 0.5, group_balances
                )
            )
        return sorted(variables, key=lambda variable: -variable.unconditional)

    def _compute_group_balance(
        self, name: str, label: str, is_member: np.ndarray, conditional: float, threshold: float
    ) -> GroupBalance:
        proportion = float(self.weight @ is_member)
        group_weight = self.weight * is_member / proportion
        difference = float(group_weight @ self.deviation)
        influence = self.influence @ (group_weight @ self.centred_gradients) + group_weight * (
            self.deviation - difference
        )
        influence -= self.weight * self.deviation
        # The variance is underestimated in a small group with few respondents, so floor it at its null value.
        null_variance = self.mean_propensity * (1 - self.mean_propensity) * np.sum((group_weight - self.weight) ** 2)
        standard_error = float(max(influence @ influence, null_variance)) ** 0.5
        return GroupBalance(
            variable=name,
            label=label,
            cases=int(np.count_nonzero(group_weight)),
            share=proportion,
            propensity=self.mean_propensity + difference,
            unconditional=Estimate(
                *(proportion**0.5 * (difference + Z_95 * standard_error * sign) for sign in (0, -1, 1))
            ),
            conditional=conditional,
            behind=bool(difference < min(threshold * standard_error, -MIN_RELATIVE_SHORTFALL * self.mean_propensity)),
        )

    def _compute_conditional_deviations(self, name: str) -> np.ndarray:
        """Return each propensity minus its cell mean, with cells defined by all other variables."""
        cell = np.zeros(len(self.weight), np.int64)
        for other_name, group in self.sample.groups.items():
            if other_name != name:
                cell = pd.factorize(cell * (len(group.categories) + 1) + group.codes)[0]
        cell_weight = np.bincount(cell, self.weight)
        if np.count_nonzero(self.weight) >= MIN_MEAN_CELL_SIZE * np.count_nonzero(cell_weight):
            return (
                self.propensity
                - (np.bincount(cell, self.weight * self.propensity) / np.maximum(cell_weight, 1e-300))[cell]
            )
        # Cells of one or two cases would make every partial indicator 0, so a regression replaces the cell means.
        other_columns = np.delete(np.arange(len(self._gram)), self.sample.column_slices[name])
        moments = self.sample.x.T @ (self.weight * logit(np.clip(self.propensity, 1e-12, 1 - 1e-12)))
        beta = np.zeros(len(self._gram))
        gram = self._gram[np.ix_(other_columns, other_columns)]
        beta[other_columns] = np.linalg.lstsq(gram, moments[other_columns])[0]
        return self.propensity - expit(self.sample.x @ beta)

    @cached_property
    def _gram(self) -> np.ndarray:
        return (self.sample.x.T * self.weight) @ self.sample.x
