"""Converts a stored wave to a sample for weighting."""

import numpy as np
import pandas as pd

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.fieldwork.eligible_sample import build_eligible_sample, select_balance_covariates
from fieldcast.models.fieldwork.key_estimates import WeeklySamples
from fieldcast.models.stats.convergence import collect_convergence_failures, format_convergence_notes
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.weights.sample import ColumnRoles, Sample

DESIGN_PREDICTORS = ("stratum", "base_weight")


def build_wave_sample(snapshot: Snapshot) -> tuple[Sample, ColumnRoles]:
    """Use covariates and answers from earlier waves as predictors, and this wave's key variables as outcomes."""
    wave = snapshot.wave
    if wave.is_unlisted.all():
        raise InsufficientDataError(
            f"Wave {wave.name} has no list of cases. Import its cases table to make weights.", reason="no-cases"
        )
    with collect_convergence_failures() as failed_labels:
        eligible = build_eligible_sample(snapshot, select_balance_covariates(snapshot)[0], snapshot.week)
    design = WeeklySamples.from_snapshot(snapshot).current_design
    has_answers = np.isin(np.arange(len(wave.cases)), wave.responses[wave.key_variables].dropna(how="all").index)
    responded = eligible.has_responded | (has_answers & (eligible.eligibility > 0))

    covariates = wave.cases[[*wave.covariates, *(name for name in DESIGN_PREDICTORS if wave.cases[name].nunique() > 1)]]
    answers = wave.responses[wave.key_variables].reindex(wave.cases.index)
    answers = answers.rename(columns=lambda name: f"{name} (answer)" if name in wave.cases else name)
    earlier_answers, latest_columns = _collect_earlier_answers(snapshot)
    changes = [
        (latest_columns[key], name)
        for key, name in zip(wave.key_variables, answers, strict=True)
        if key in latest_columns
    ]

    notes = (
        []
        if wave.is_closed
        else [f"{wave.name} is still in the field: these weights are for its first {snapshot.week} weeks."]
    )
    if unknown_eligibility_count := np.sum(~responded & (eligible.weight > 0) & (eligible.eligibility < 1)):
        notes.append(
            f"{unknown_eligibility_count:,} cases of unknown eligibility count by their estimated chance of being "
            "eligible."
        )
    if unselected_respondent_count := np.sum(responded & (design.weight == 0)):
        notes.append(
            f"{unselected_respondent_count:,} cases responded although phase two had left them out. Their weight is 0."
        )
    notes += format_convergence_notes(failed_labels)
    sample = Sample(
        frame=pd.concat([covariates, earlier_answers, answers], axis="columns"),
        responded=responded,
        design=design,
        eligibility=np.where(responded, 1, eligible.eligibility),
        observed_covariates=frozenset(snapshot.settings.covariates.observed),
        notes=tuple(notes),
    )
    return sample, ColumnRoles([*covariates, *earlier_answers], outcomes=list(answers), changes=changes)


def _collect_earlier_answers(snapshot: Snapshot) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return earlier waves' answers joined by `person_id`, and each key variable's most recent column name."""
    person_ids, columns, latest_columns = snapshot.wave.cases["person_id"], {}, {}
    for other_wave in snapshot.waves:
        other_ids = other_wave.cases["person_id"]
        if (
            other_wave.start_date >= snapshot.wave.start_date
            or not (was_sampled := person_ids.isin(other_ids.dropna())).any()
        ):
            continue
        responded = person_ids.isin(
            other_ids[other_wave.is_interviewed | other_ids.index.isin(other_wave.responses.index)].dropna()
        )
        columns[f"responded ({other_wave.name})"] = responded.astype(float).where(was_sampled)
        answers = other_wave.responses[other_wave.key_variables].set_axis(other_ids[other_wave.responses.index])
        answers = answers[answers.index.notna() & ~answers.index.duplicated()].reindex(person_ids)
        for name in other_wave.key_variables:
            if answers[name].notna().any():
                latest_columns[name] = f"{name} ({other_wave.name})"
                columns[latest_columns[name]] = answers[name].set_axis(person_ids.index)
    return pd.DataFrame(columns, index=person_ids.index), latest_columns
