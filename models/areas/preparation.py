"""Validates a survey and a population table, and encodes them as `AreaData`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.areas import validation
from fieldcast.models.areas.data import AreaData, Cells
from fieldcast.models.areas.fitting_weights import compute_fitting_weights
from fieldcast.models.areas.labels import format_label_list, match_labels
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.fieldwork.sample_design import SampleDesign

MAX_LEVELS, MAX_PREDICTORS, MAX_CELLS = 200, 100, 2_000_000
# The two tables never classify identically, so some cells have more respondents than population.
MAX_OVERFLOW_FRACTION = 0.02


@dataclass(frozen=True)
class SurveyResponses:
    """One row per unit of the design. Rows with no answer or no weight contribute only to variances."""

    area: pd.Series
    categories: pd.DataFrame
    """Individual-level variables as text, with the population table's column names."""
    answer: np.ndarray
    design: SampleDesign

    @property
    def has_answer(self) -> np.ndarray:
        return ~np.isnan(self.answer) & (self.design.weight > 0)

    @property
    def is_binary(self) -> bool:
        return bool(np.isin(self.answer[self.has_answer], (0, 1)).all())


@dataclass(frozen=True)
class PopulationTable:
    """Counts by area and individual-level categories. Duplicate rows are summed."""

    area: pd.Series
    categories: pd.DataFrame
    count: np.ndarray
    context: pd.DataFrame
    """Numeric predictors, indexed by area."""
    region: pd.Series | None = None
    """Indexed by area."""
    has_relative_counts: bool = False
    """The user declared that the counts are not absolute."""


def prepare_area_data(survey: SurveyResponses, population: PopulationTable) -> tuple[AreaData, np.ndarray, list[str]]:
    """Return the encoded data, each survey row's area code (-1 if the row is unused), and notes for the report."""
    if len(population.area) > MAX_CELLS:
        raise InsufficientDataError(
            f"The population table has {len(population.area):,} rows, above the limit of {MAX_CELLS:,}. Use fewer "
            "categories.",
            reason="too-many-population-rows",
        )
    names = list(population.area.unique())
    levels = {str(name): list(column.unique()) for name, column in population.categories.items()}
    population_area, area = match_labels(population.area, names), match_labels(survey.area, names)
    is_usable = survey.has_answer & survey.area.notna().to_numpy()
    population_codes = _encode_categories(population.categories, levels)
    survey_codes = _encode_categories(survey.categories[is_usable], levels)
    answer = survey.answer[is_usable]

    mismatches = validation.describe_label_mismatches("Areas", survey.area[is_usable], area[is_usable], names)
    for index, (name, labels) in enumerate(levels.items()):
        if len(labels) > MAX_LEVELS:
            raise InsufficientDataError(
                f"{name} has {len(labels):,} categories. Group them into at most {MAX_LEVELS}.",
                reason="too-many-categories",
            )
        mismatches += validation.describe_label_mismatches(
            f"Categories of {name}", survey.categories[name][is_usable], survey_codes[:, index], labels
        )
    if mismatches:
        raise InsufficientDataError(
            " ".join([*mismatches, "Use the same labels in both tables."]), reason="unmatched-labels"
        )
    validation.validate_answers(answer, area[is_usable])
    notes = validation.validate_areas(names, np.bincount(population_area, population.count), area[is_usable])
    for index, (name, labels) in enumerate(levels.items()):
        notes += validation.validate_categories(
            name, labels, survey_codes[:, index], np.bincount(population_codes[:, index], population.count)
        )
    if missing_area_count := np.sum(survey.has_answer & ~is_usable):
        notes.append(f"Left out because their area is blank: {missing_area_count:,} of the answers.")
    context, constant_names = _standardise_predictors(population.context.reindex(names))
    if constant_names:
        notes.append(f"Left out because they are the same in every area: {format_label_list(constant_names)}.")

    profiles, profile = np.unique(np.vstack([population_codes, survey_codes]), axis=0, return_inverse=True)
    cells, cell_index = Cells(population_area, profile[: len(population_codes)]).factorize()
    respondents = Cells(area[is_usable], profile[len(population_codes) :])
    count = np.bincount(cell_index, population.count)
    interview_counts = np.bincount(respondents.area, minlength=len(names))
    respondent_cell = respondents.find_indices_in(cells)
    uncounted = respondents[(survey_codes >= 0).all(axis=1) & ((respondent_cell < 0) | (count[respondent_cell] == 0))]
    profile_labels = [
        ", ".join(labels[code] for labels, code in zip(levels.values(), row, strict=True)) for row in profiles
    ]
    validation.validate_cell_coverage(uncounted, interview_counts, names, profile_labels)
    overflow = len(uncounted) + np.maximum(respondents.count_rows_in(cells) - count, 0)[count > 0].sum()
    is_finite = (
        not population.has_relative_counts
        and overflow <= MAX_OVERFLOW_FRACTION * len(respondents)
        and _are_absolute_counts(cells, count, interview_counts)
    )

    design, region = survey.design, population.region
    weight = compute_fitting_weights(
        design.weight[is_usable],
        answer,
        respondents.area,
        survey_codes,
        design.cluster[is_usable],
        count.sum() * is_finite,
    )
    centre, scale = (0.0, 1.0) if survey.is_binary else (float(answer.mean()), float(answer.std()))
    data = AreaData(
        area_names=names,
        context=context,
        region=pd.factorize(region[names])[0] if region is not None and 1 < region.nunique() < len(names) else None,
        levels=levels,
        profiles=profiles,
        population=cells,
        population_counts=count,
        is_finite_population=bool(is_finite),
        respondents=respondents,
        answer=(answer - centre) / scale,
        weight=weight,
        is_binary=survey.is_binary,
        centre=centre,
        scale=scale,
    )
    return data, np.where(is_usable, area, -1), notes


def _are_absolute_counts(cells: Cells, count: np.ndarray, interview_counts: np.ndarray) -> bool:
    size = np.bincount(cells.area, count)
    is_normalised = any(np.allclose(size, total, rtol=0.01) for total in (100, 1000))
    return bool(not is_normalised and (count % 1 == 0).all() and (size >= interview_counts).all())


def _encode_categories(categories: pd.DataFrame, levels: dict[str, list[str]]) -> np.ndarray:
    codes = [match_labels(categories[name], labels) for name, labels in levels.items()]
    return np.array(codes, int).reshape(len(levels), len(categories)).T


def _standardise_predictors(context: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    if context.shape[1] > MAX_PREDICTORS:
        raise InsufficientDataError(
            f"There are {context.shape[1]:,} area predictors. Name at most {MAX_PREDICTORS}.",
            reason="too-many-predictors",
        )
    varying = context.loc[:, context.nunique() > 1].astype(float)
    return (varying - varying.mean()) / varying.std(ddof=0), [name for name in context if name not in varying]
