"""Weekly representativeness of a wave's respondents, and the under-represented subgroups."""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.eligible_sample import build_eligible_sample, select_balance_covariates
from fieldcast.models.fieldwork.r_indicator import GroupBalance, RIndicatorEstimator, VariableBalance
from fieldcast.models.stats.convergence import append_convergence_notes
from fieldcast.models.survey.snapshot import Snapshot

MIN_CASE_COUNT = 30
MIN_CASES_PER_COEFFICIENT = 3


@dataclass(frozen=True)
class WeekBalance:
    """The representativeness indicators at the end of one week."""

    week: int
    respondents: int
    mean_propensity: float
    r_indicator: Estimate
    """1 if all propensities are equal. It is also near 1 at a low response rate; use `cv` then."""
    cv: Estimate
    """The propensities' coefficient of variation: the maximal standardised bias of a mean. 0 is best."""


@dataclass(frozen=True)
class Balance:
    """Representativeness by week, with partial indicators for the latest week."""

    weeks: list[WeekBalance]
    """Only weeks with enough respondents and nonrespondents to fit the model."""
    variables: list[VariableBalance]
    """As of the snapshot's week, the most unbalanced first."""
    behind: list[GroupBalance]
    """The under-represented groups, in ascending order of their unconditional partial indicator."""
    notes: list[str]


@append_convergence_notes
def assess_balance(snapshot: Snapshot) -> Balance:
    if snapshot.wave.calls.empty:
        return Balance([], [], [], ["Balance needs call records, and this wave has none yet."])
    groups, excluded_names = select_balance_covariates(snapshot)
    if not groups:
        return Balance(
            [], [], [], ["Balance needs covariates: add columns that describe every case to the cases table."]
        )
    notes = []
    if excluded_names:
        notes.append(
            f"There are too many covariates to judge at once, so these are left out: {', '.join(excluded_names)}."
        )

    weeks, variables = [], []
    for week in range(1, snapshot.week + 1):
        sample = build_eligible_sample(snapshot, groups, week)
        has_weight = sample.weight > 0
        respondent_count = int(np.count_nonzero(sample.has_responded & has_weight))
        required_count = max(MIN_CASE_COUNT, MIN_CASES_PER_COEFFICIENT * sample.x.shape[1])
        if week == snapshot.week:
            notes += _list_observation_notes(snapshot, list(groups), list(sample.groups))
        if not sample.groups:
            continue
        if min(respondent_count, int(has_weight.sum() - respondent_count)) >= required_count:
            indicators = RIndicatorEstimator(sample)
            weeks.append(
                WeekBalance(
                    week,
                    respondent_count,
                    indicators.mean_propensity,
                    indicators.estimate_r_indicator(),
                    indicators.estimate_cv(),
                )
            )
            if week == snapshot.week:
                variables = indicators.compute_partial_indicators()
        elif week == snapshot.week:
            notes.append(
                f"Judging balance on these covariates takes {required_count} respondents and as many nonrespondents."
            )
    behind = [group for variable in variables for group in variable.groups if group.behind]
    return Balance(weeks, variables, sorted(behind, key=lambda group: group.unconditional.mean), notes)


def _list_observation_notes(snapshot: Snapshot, selected_names: list[str], used_names: list[str]) -> list[str]:
    notes = []
    if pending_names := [name for name in selected_names if name not in used_names]:
        notes.append(f"These observations are left out until four cases in five have them: {', '.join(pending_names)}.")
    if observation_names := [name for name in used_names if name in snapshot.settings.covariates.observed]:
        notes.append(
            f"Cases with nothing recorded for {', '.join(observation_names)} count as average there, "
            "because a blank observation says how the visit went, not who lives there."
        )
    return notes
