"""Reads the sample design, labels and area-level variables from the columns of uploaded tables."""

import numpy as np
import pandas as pd

from fieldcast.app.areas.options import AreaOptions
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.datasets.columns import match_headings
from fieldcast.app.datasets.data_table import DataTable
from fieldcast.app.records.column_names import normalize_name
from fieldcast.models.areas.labels import format_label_list, match_labels, unify_label_spellings
from fieldcast.models.fieldwork.sample_design import SampleDesign

MAX_AREA_CATEGORIES = 60


def read_design(table: DataTable, options: AreaOptions, has_answer: np.ndarray) -> SampleDesign:
    weight = np.ones(len(table))
    if options.weight:
        weight = table.parse_numbers(options.weight)
        table.reject_rows(
            np.isnan(weight) & has_answer,
            options.weight,
            "the cell is blank",
            "Every respondent needs one.",
            reason="missing-value",
        )
        table.reject_rows(weight < 0, options.weight, "is negative", "A weight is 0 or more.", reason="negative-value")
    stratum, cluster = (table.get_text(name) if name else None for name in (options.strata, options.cluster))
    return SampleDesign.from_weights(np.nan_to_num(weight), stratum=stratum, cluster=cluster)


def read_matching_labels(table: DataTable, name: str, reference_labels: pd.Series) -> pd.Series:
    """Return the column's codes or its value labels, whichever match more of `reference_labels`.

    Text such as NA counts as missing unless it is one of `reference_labels`.
    """
    codes, names = table.get_text(name), list(reference_labels.dropna().unique())
    best_labels = max(codes, table.get_labelled_text(name), key=lambda labels: np.sum(match_labels(labels, names) >= 0))
    return best_labels.where(table.has_value(name) | (match_labels(best_labels, names) >= 0))


def read_required_labels(table: DataTable, name: str) -> pd.Series:
    """Read a text column with consistent spellings, rejecting missing values."""
    text = table.get_text(name)
    table.reject_rows(
        text.isna().to_numpy(),
        name,
        "the cell is blank",
        "Fill it in, or remove the row if it is a total.",
        reason="missing-value",
    )
    return unify_label_spellings(text, f"In {table.name}, {table.get_heading(name)}")


class AreaColumnReader:
    """Reads area-level columns, each from the first table that has it."""

    def __init__(self, area_names: list[str], *sources: tuple[DataTable, pd.Series, np.ndarray | None]) -> None:
        """Each source is a table, its rows' area labels, and optionally their counts for weighting a mean."""
        self.area_names, self.sources, self.notes = area_names, sources, list[str]()

    def read_predictors(self, patterns: list[str], reserved_names: list[str | None]) -> pd.DataFrame:
        """Read the matching columns and dummy-code text ones. Wildcards skip `reserved_names`."""
        headings = {normalize_name(name): name for table, *_ in reversed(self.sources) for name in table.headings}
        source = " or ".join(table.name for table, *_ in self.sources)
        reserved = {normalize_name(name or "") for name in reserved_names}
        columns = [pd.DataFrame(index=self.area_names)]
        for name in match_headings(list(headings.values()), patterns, source):
            if normalize_name(name) in reserved:
                if normalize_name(name) in (normalize_name(pattern) for pattern in patterns if "*" not in pattern):
                    raise InvalidInputError(
                        f"{name} cannot be an area predictor, because another option already names it.",
                        reason="predictor-role-conflict",
                    )
                continue
            values = self.read_column(name)
            if values.dtype.kind != "f" and values.nunique() > MAX_AREA_CATEGORIES:
                raise InvalidInputError(
                    f"{name} has {values.nunique():,} distinct values, above the limit of {MAX_AREA_CATEGORIES} for a "
                    "text predictor. Group them, or leave it out.",
                    reason="too-many-categories",
                )
            columns.append(pd.get_dummies(values.to_frame(name), prefix_sep=": ", drop_first=True, dtype=float))
        return pd.concat(columns, axis="columns")

    def read_column(self, name: str, as_text: bool = False) -> pd.Series:
        """Return one value per area. A numeric column that varies within an area gives its count-weighted mean."""
        table, area, count = next((source for source in self.sources if source[0].has_column(name)), self.sources[0])
        heading, values = table.get_heading(name), table.get_text(name) if as_text else table.get_column(name)
        if not as_text and table.describe_mixed_columns([heading]):
            table.parse_numbers(name)  # Raises with the line of the first cell that is not a number.
        code = match_labels(area, self.area_names)
        value_by_area = values.groupby(code).first()
        is_varying = (values.groupby(code).nunique() > 1).drop(-1, errors="ignore")
        if is_varying.any():
            if values.dtype.kind != "f" or count is None:
                raise InvalidInputError(
                    f"{heading} must be the same throughout an area, but in {table.name} it differs within "
                    f"{format_label_list(self.area_names[index] for index in is_varying.index[is_varying])}.",
                    reason="varies-within-area",
                )
            value_by_area = (values * count).groupby(code).sum() / (values.notna() * count).groupby(code).sum()
            self.notes.append(f"{heading} differs within areas, so each area's mean over its population is used.")
        value_by_area = value_by_area.reindex(range(len(self.area_names))).set_axis(self.area_names)
        if value_by_area.isna().any():
            raise InvalidInputError(
                f"{table.name} gives no {heading} for these areas: "
                f"{format_label_list(value_by_area.index[value_by_area.isna()])}. Give it for every area in the "
                "population table, or leave it out.",
                reason="missing-area-value",
            )
        return value_by_area
