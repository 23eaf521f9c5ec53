"""Converts a wave or an uploaded table, and the user's options, to the inputs of `compute_weights`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.datasets.columns import match_headings, resolve_heading
from fieldcast.app.datasets.data_table import DataTable
from fieldcast.app.records.column_names import normalize_name
from fieldcast.app.weights.options import DESIGN_OPTIONS, WeightOptions
from fieldcast.models.fieldwork.sample_design import SampleDesign
from fieldcast.models.progress import ProgressCallback
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.weights.raking import to_level_labels
from fieldcast.models.weights.sample import ColumnRoles, MarginTotals, Sample
from fieldcast.models.weights.wave_sample import build_wave_sample
from fieldcast.models.weights.weighting import WeightingResult, compute_weights

MAX_STRATA_AS_PREDICTOR = 30
TOTAL_COLUMNS = ("total", "count", "share", "percent", "n")


@dataclass(frozen=True)
class WeightingInputs:
    """A validated sample with its column roles and options."""

    sample: Sample
    roles: ColumnRoles
    options: WeightOptions

    def run_weighting(self, progress: ProgressCallback) -> WeightingResult:
        return compute_weights(
            self.sample,
            self.roles,
            models=self.options.model_names,
            requested_scheme=self.options.scheme,
            replicate_count=self.options.replicates,
            seed=self.options.seed,
            progress=progress,
        )


def prepare_wave_weighting(
    snapshot: Snapshot, options: WeightOptions, margins: DataTable | None = None
) -> WeightingInputs:
    sample, roles = build_wave_sample(snapshot)
    return WeightingInputs(
        sample, _apply_options(roles, sample, f"Wave {snapshot.wave.name}", options, margins), options
    )


def prepare_table_weighting(
    table: DataTable, options: WeightOptions, margins: DataTable | None = None
) -> WeightingInputs:
    if options.responded is None:
        raise InvalidInputError(
            f"Name the column of {table.name} that says who responded.", reason="response-column-required"
        )
    # Fieldcast's exports hold phase two in these columns, and weights that ignored it would be biased.
    default_columns = {name: name for name in ("phase2_selected", "phase2_probability") if name in table.grid.columns}
    name_by_option = default_columns | options.model_dump(include=set(DESIGN_OPTIONS), exclude_none=True)
    columns = {option: table.get_heading(name) for option, name in name_by_option.items()}
    eligible = (
        _read_required_column(table, columns["eligible"], table.parse_flags)
        if "eligible" in columns
        else np.ones(len(table))
    )
    design = _build_design(table, columns, eligible == 1)
    responded, in_scope = table.parse_flags(options.responded), design.weight * eligible > 0
    if (responded == 0).any():
        remedy = "Write 1 for a respondent and 0 for a nonrespondent. Mark the ineligible in a column of their own."
        table.reject_rows(
            np.isnan(responded) & in_scope, options.responded, "the cell is blank", remedy, reason="missing-value"
        )

    frame = table.frame.drop(columns=columns["responded"])
    predictors = [name for name in frame if name not in columns.values() or name == columns.get("base_weight")]
    if (strata := columns.get("strata")) in frame and frame[strata].nunique() <= MAX_STRATA_AS_PREDICTOR:
        frame[strata] = to_level_labels(frame[strata])
        predictors.append(strata)
    if options.existing_weight:
        frame[table.get_heading(options.existing_weight)] = table.parse_numbers(options.existing_weight)
    notes = _list_design_notes(columns, int(np.sum((responded == 1) & ~in_scope)))
    sample = Sample(frame, responded == 1, design, eligible, weight_name=columns.get("base_weight"))
    roles = _apply_options(ColumnRoles(predictors), sample, table.name, options, margins)
    parse_warnings = table.describe_mixed_columns(
        dict.fromkeys([*roles.predictors, *roles.benchmarks, *roles.outcomes])
    )
    return WeightingInputs(replace(sample, notes=(*parse_warnings, *notes)), roles, options)


def _list_design_notes(columns: dict[str, str], zero_weight_count: int) -> tuple[str, ...]:
    notes = [] if "base_weight" in columns else ["No base weight was named, so every case starts with a weight of 1."]
    if phase2_columns := [name for option, name in columns.items() if option.startswith("phase2")]:
        notes.append(f"The phase-two subsample is taken from {' and '.join(phase2_columns)}.")
    if zero_weight_count:
        notes.append(
            f"{zero_weight_count:,} respondents get a weight of 0: they have no base weight, are ineligible or were "
            "dropped."
        )
    return tuple(notes)


def _read_required_column(
    table: DataTable, name: str, read: Callable[[str], np.ndarray], is_required: np.ndarray | bool = True
) -> np.ndarray:
    """Read a column, rejecting missing values in the rows where `is_required` is true."""
    values = read(name)
    table.reject_rows(
        np.isnan(values) & is_required,
        name,
        "the cell is blank",
        "Every case needs one, nonrespondents too.",
        reason="missing-value",
    )
    return np.nan_to_num(values)


def _build_design(table: DataTable, columns: dict[str, str], eligible: np.ndarray) -> SampleDesign:
    def read_labels(option: str) -> pd.Series | None:
        return table.get_text(columns[option]) if option in columns else None

    base_weight, population_size = np.ones(len(table)), None
    if name := columns.get("base_weight"):
        base_weight = _read_required_column(table, name, table.parse_numbers, eligible)
        table.reject_rows(
            base_weight < 0,
            name,
            "is negative",
            "A weight is 0 or more. Replace codes for missing values.",
            reason="negative-value",
        )
    if name := columns.get("population_size"):
        population_size = _read_required_column(table, name, table.parse_numbers)
        table.reject_rows(
            population_size < 1,
            name,
            "is too small",
            "Give the number of clusters in the stratum's population.",
            reason="population-size-too-small",
        )
    selected = (
        table.parse_flags(columns["phase2_selected"]) if "phase2_selected" in columns else np.full(len(table), np.nan)
    )
    phase2_stratum = read_labels("phase2_strata")
    selection_groups = pd.Series(selected).groupby(
        np.zeros(len(table)) if phase2_stratum is None else phase2_stratum, dropna=False
    )
    probability = np.where(selected == 1, selection_groups.transform("mean"), 1)
    if name := columns.get("phase2_probability"):
        supplied = table.parse_numbers(name)
        is_supplied = ~np.isnan(supplied) & ((selected == 1) | np.isnan(selected).all())
        table.reject_rows(
            is_supplied & ((supplied <= 0) | (supplied > 1)),
            name,
            "is not a probability",
            "It must be above 0, up to 1.",
            reason="invalid-probability",
        )
        probability = np.where(is_supplied, supplied, probability)
    design = SampleDesign.from_weights(
        base_weight,
        stratum=read_labels("strata"),
        cluster=read_labels("cluster"),
        population=population_size,
        is_retained=selected != 0,
        probability=probability,
        subsample_stratum=phase2_stratum,
    )
    if (design.fpc < 0).any():
        raise InvalidInputError(
            f"The column {columns['population_size']} is smaller than the number of sampled clusters in "
            f"{np.sum(design.fpc < 0):,} of the {len(design.fpc):,} strata. Give each stratum's number of clusters in "
            "the population.",
            reason="population-size-too-small",
        )
    return design


def _apply_options(
    roles: ColumnRoles, sample: Sample, source: str, options: WeightOptions, margins: DataTable | None
) -> ColumnRoles:
    frame, headings = sample.frame, list(sample.frame)
    find_heading = partial(resolve_heading, headings, table_name=source)

    def match_patterns(patterns: Iterable[str]) -> list[str]:
        return match_headings(headings, patterns, source)

    existing_weight = find_heading(options.existing_weight) if options.existing_weight else None
    if existing_weight:
        values = pd.to_numeric(frame[existing_weight], errors="coerce")[sample.responded & sample.in_scope]
        if not (values >= 0).all() or not values.any():
            raise InvalidInputError(
                f"{existing_weight} cannot be compared as a weight: it is blank or negative for some respondents, or "
                "0 for all.",
                reason="invalid-existing-weight",
            )
    ignored_names = match_headings([*headings, options.responded or ""], options.ignore, source)
    pairs = [
        (find_heading(before), find_heading(after))
        for before, _, after in (item.partition(":") for item in options.change)
    ]
    return replace(
        roles,
        predictors=[name for name in roles.predictors if name not in ignored_names],
        benchmarks=match_patterns(options.benchmarks),
        related=match_patterns(options.related),
        core=match_patterns(options.core),
        raking=match_patterns(options.rake),
        margins=_read_margins(margins, frame, find_heading) if margins else {},
        existing_weight=existing_weight,
        outcomes=match_patterns(options.outcomes) or roles.outcomes,
        changes=pairs or roles.changes,
    )


def _read_margins(table: DataTable, frame: pd.DataFrame, find_heading: Callable[[str], str]) -> MarginTotals:
    total_column = next((name for name in table.headings if normalize_name(name) in TOTAL_COLUMNS), "total")
    totals, margins = table.parse_numbers(total_column), {}
    table.reject_rows(
        ~(totals >= 0),
        total_column,
        "is not a total",
        "Give each level's count or share in the population.",
        reason="invalid-total",
    )
    variables, levels = table.get_text("variable").fillna("").map(find_heading), table.get_text("level")
    for name in variables.unique():
        rows = (variables == name).to_numpy()
        values = levels[rows]
        if frame[name].dtype.kind == "f":
            values = to_level_labels(pd.to_numeric(values, errors="coerce")).where(
                lambda text: text != "(blank)", values
            )
        is_duplicate = values.duplicated().reindex(levels.index, fill_value=False).to_numpy()
        table.reject_rows(
            is_duplicate, "level", f"is given twice for {name}", "Give each level once.", reason="duplicate-level"
        )
        margins[name] = dict(zip(to_level_labels(values), totals[rows].tolist(), strict=True))
    return margins
