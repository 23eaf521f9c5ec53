"""Reads the survey and population tables as the user's options specify, and runs the small-area models."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fieldcast.app.areas.column_readers import AreaColumnReader, read_design, read_matching_labels, read_required_labels
from fieldcast.app.areas.options import AreaOptions
from fieldcast.app.areas.outcome_column import read_outcome
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.datasets.data_table import DataTable
from fieldcast.models.areas.area_models.results import LARGE, NONTELEPHONE, REFERENCE, SOURCES, TELEPHONE
from fieldcast.models.areas.catalog import DEFAULT_METHOD, UNIT_LEVEL_METHODS
from fieldcast.models.areas.labels import format_label_list, match_labels, unify_label_spellings
from fieldcast.models.areas.preparation import PopulationTable, SurveyResponses
from fieldcast.models.areas.results import AreaReport
from fieldcast.models.fieldwork.sample_design import SampleDesign
from fieldcast.models.progress import ProgressCallback


@dataclass(frozen=True)
class EstimationInputs:
    """The tables and options of one small-area estimation."""

    survey: DataTable
    population: DataTable | None
    options: AreaOptions
    design: SampleDesign | None = None
    """A wave's sample design; None for an uploaded table, whose design is read from its columns."""
    open_cases: np.ndarray | None = None
    """Mask of the rows that are still in the field."""

    def run_estimation(self, progress: ProgressCallback) -> AreaReport:
        return self._run_area_level(progress) if self.options.is_area_level else self._run_unit_level(progress)

    def _run_unit_level(self, progress: ProgressCallback) -> AreaReport:
        from fieldcast.models.areas.unit_level import estimate_unit_level

        options, table = self.options, self.population
        if table is None or options.count is None:
            raise InvalidInputError(
                f"The method {options.method or DEFAULT_METHOD} requires a population table and its count column, "
                "with the number of people in each area and category.",
                reason="population-required",
            )
        count, area = self._read_counts(table), read_required_labels(table, options.population_area or options.area)
        key_names = [options.area, options.population_area, options.count]
        reserved_names = [*key_names, options.outcome, options.region, options.weight]
        key_columns = {table.get_heading(name) for name in key_names if name and table.has_column(name)}
        names = [name for name in table.match_headings(options.person) if name not in key_columns]
        categories = pd.DataFrame({name: read_required_labels(table, name) for name in names}, index=area.index)
        survey, notes = self._read_responses(read_matching_labels(self.survey, options.area, area), categories)
        reader = AreaColumnReader(list(area.unique()), (table, area, count), (self.survey, survey.area, None))
        context = reader.read_predictors(options.context, [*reserved_names, *names])
        region = reader.read_column(options.region, as_text=True) if options.region else None
        report = estimate_unit_level(
            survey,
            PopulationTable(area, categories, count, context, region, options.relative_counts),
            options.outcome_label,
            method=options.method or DEFAULT_METHOD,
            other_methods=UNIT_LEVEL_METHODS if options.compare else (),
            open_cases=None if self.open_cases is None else survey.area[self.open_cases],
            seed=options.seed,
            progress=progress,
        )
        return replace(report, notes=[*notes, *reader.notes, *report.notes])

    def _run_area_level(self, progress: ProgressCallback) -> AreaReport:
        from fieldcast.models.areas.area_level import aggregate_direct_estimates, estimate_area_level

        options, table, notes = self.options, self.survey, []
        area = (
            read_required_labels(table, options.area)
            if options.estimate
            else unify_label_spellings(table.get_text(options.area), options.area)
        )
        names, sources = list(area.dropna().unique()), []
        if self.population is not None:
            population_area = read_required_labels(self.population, options.population_area or options.area)
            names, area = list(population_area.unique()), read_matching_labels(table, options.area, population_area)
            codes = match_labels(area, names)
            area = area.where(codes < 0, np.array(names, object)[codes])
            sources.append(
                (self.population, population_area, self._read_counts(self.population) if options.count else None)
            )
        period = read_required_labels(table, options.period) if options.period else pd.Series("all", area.index)
        if options.estimate:
            columns = {name: getattr(options, name) for name in ("estimate", "se", "effective_n")}
            direct = pd.DataFrame({key: table.parse_numbers(name) for key, name in columns.items() if name})
            direct = direct.assign(area=area, period=period, source=self._read_sources())
            is_proportion = not options.means and bool(direct["estimate"].dropna().between(0, 1).all())
            notes = ["The estimates are read as shares, since all lie from 0 to 1."] * is_proportion
            if not is_proportion and not options.means and (options.source or not options.se):
                remedy = "Give shares from 0 to 1. Divide percentages, and their standard errors, by 100."
                table.reject_rows(
                    direct["estimate"].to_numpy() > 1,
                    options.estimate,
                    "is not a share",
                    remedy,
                    reason="proportion-out-of-range",
                )
        else:
            survey, notes = self._read_responses(area, pd.DataFrame())
            direct, is_proportion = aggregate_direct_estimates(survey, period, self._read_sources()), survey.is_binary
        if direct["period"].str.match(r"\d").all():
            # Sort years and dates in natural order. Other period labels keep the file's order.
            direct = direct.sort_values(
                "period",
                key=lambda labels: labels.str.replace(r"\d+", lambda match: match[0].zfill(9), regex=True),
                kind="stable",
            )
        reader = AreaColumnReader(names, *sources, (table, area, None))
        reserved_names = [
            value
            for value in options.model_dump(exclude={"large", "category", "method"}).values()
            if isinstance(value, str)
        ]
        context = reader.read_predictors(options.context, list(reserved_names))
        context = context.rename(columns={name: f"{name} (predictor)" for name in ("region", "telephone_share")})
        if options.region:
            context["region"] = reader.read_column(options.region, as_text=True)
        if options.telephone_share:
            context["telephone_share"] = reader.read_column(options.telephone_share)
        report = estimate_area_level(
            direct,
            context,
            options.outcome_label,
            is_proportion=is_proportion,
            method=options.method,
            seed=options.seed,
            progress=progress,
        )
        return replace(report, notes=[*notes, *reader.notes, *report.notes])

    def _read_counts(self, table: DataTable) -> np.ndarray:
        count = table.parse_numbers(name := str(self.options.count))
        table.reject_rows(
            np.isnan(count), name, "the cell is blank", "Write 0 where there is nobody.", reason="missing-value"
        )
        table.reject_rows(count < 0, name, "is negative", "A count is 0 or more.", reason="negative-value")
        return count

    def _read_responses(
        self, area: pd.Series, population_categories: pd.DataFrame
    ) -> tuple[SurveyResponses, list[str]]:
        table, options = self.survey, self.options
        answer, notes = read_outcome(table, options)
        categories = {
            name: read_matching_labels(table, str(name), column) for name, column in population_categories.items()
        }
        design = self.design or read_design(table, options, ~np.isnan(answer))
        if missing_count := np.sum(np.isnan(answer) & (design.weight > 0)):
            notes.append(f"Left out because they have no {options.outcome}: {missing_count:,} of the rows.")
        if self.design is None and not options.weight:
            notes.append("No weight was named, so every respondent counts alike.")
        return SurveyResponses(area, pd.DataFrame(categories, area.index), answer, design), notes

    def _read_sources(self) -> pd.Series:
        """Map the labels in the source column to `SOURCES`."""
        if not (name := self.options.source):
            return pd.Series(REFERENCE, range(len(self.survey)))
        labels = read_required_labels(self.survey, name)
        sources = pd.Series(
            np.array([*SOURCES, None])[match_labels(labels.str.replace(r"[\W_]", "", regex=True), SOURCES)]
        )
        if not (sources == NONTELEPHONE).any():
            # Without a "nontelephone" source, "telephone" names a telephone survey, not a part of the reference survey.
            sources[sources == TELEPHONE] = None
        if large_label := self.options.large:
            if not (is_large := match_labels(labels, [large_label]) == 0).any():
                raise InvalidInputError(
                    f"The column {name} has no value “{large_label}”. Its values are "
                    f"{format_label_list(labels.unique())}.",
                    reason="unknown-source",
                )
            sources[is_large] = LARGE
        unmatched = labels[sources.isna()].unique()
        if len(unmatched) > 1 or (len(unmatched) and (sources == REFERENCE).any()):
            raise InvalidInputError(
                f"{name} holds {format_label_list(labels.unique())}. Say which of them is the large survey. The other "
                "is the reference survey, or its two parts, telephone and nontelephone.",
                reason="ambiguous-sources",
            )
        return sources.fillna(REFERENCE)
