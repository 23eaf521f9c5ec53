"""Converts a column to the numeric measures whose weighted means are reported."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fieldcast.models.fieldwork.subgroups import MAX_DISCRETE_VALUES, OTHER_LABEL, build_level_indicators, is_binary


@dataclass(frozen=True)
class Measure:
    """One value per case of a numeric variable, or of the 0/1 indicator of one level."""

    variable: str
    label: str
    values: np.ndarray
    """NaN where missing."""
    is_proportion: bool
    is_change: bool = False


def build_measures(name: str, column: pd.Series, *, proportions_only: bool = False) -> list[Measure]:
    """Return an indicator per level of a text column, or the values of a numeric one.

    With `proportions_only`, a continuous column becomes an indicator of being above its median.
    """
    if column.dtype.kind == "f":
        values, is_indicator = column.to_numpy(), is_binary(column)
        if is_indicator or not proportions_only:
            return [Measure(name, name, values, is_indicator)]
        if column.nunique() > MAX_DISCRETE_VALUES:
            threshold = min(column.quantile(0.5, interpolation="lower"), column[column < column.max()].max())
            return [
                Measure(
                    name, f"{name} above {threshold:,.6g}", np.where(column.isna(), np.nan, values > threshold), True
                )
            ]
    indicators_by_level = build_level_indicators(column)
    measures = [Measure(name, f"{name}: {level}", values, True) for level, values in indicators_by_level.items()]
    return measures[1:] if len(measures) == 2 and OTHER_LABEL not in indicators_by_level else measures


def build_change_measures(before: str, after: str, frame: pd.DataFrame) -> list[Measure]:
    """Return each case's value in column `after` minus that in column `before`; for text, per level indicator."""
    stacked = pd.concat([frame[before], frame[after]], ignore_index=True)
    stacked = stacked if stacked.dtype.kind == "f" else stacked.astype("str")
    return [
        replace(
            measure,
            label=f"{measure.label}, since {before}",
            values=np.diff(measure.values.reshape(2, -1).T)[:, 0],
            is_change=True,
        )
        for measure in build_measures(after, stacked)
    ]
