"""Converts a stored wave to the inputs of small-area estimation."""

import numpy as np
import pandas as pd
import pyarrow as pa

from fieldcast.app.areas.estimation_request import EstimationInputs
from fieldcast.app.areas.options import AreaOptions
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.datasets.data_table import DataTable
from fieldcast.app.imports.grid import build_grid
from fieldcast.app.weights.respondents import WeightedRespondents
from fieldcast.models.fieldwork.subgroups import bin_values
from fieldcast.models.survey.case_status import compute_case_status
from fieldcast.models.survey.snapshot import Snapshot

COUNT_COLUMN = "people represented"


def prepare_wave_estimation(
    snapshot: Snapshot, respondents: WeightedRespondents, population: DataTable | None, options: AreaOptions
) -> tuple[EstimationInputs, list[str]]:
    """Return the inputs and notes for the report. Without a population table, the weighted sample serves as one."""
    wave, frame, open_cases = snapshot.wave, respondents.frame, None
    notes = [respondents.weighting_note, *respondents.convergence_notes]
    if not wave.is_closed:
        open_cases = compute_case_status(wave, reissue=snapshot.settings.phase2.reissue)["active"].to_numpy()
        notes.append(f"{wave.name} is still in the field: this is from its first {snapshot.week} weeks.")
    table = _to_table(f"Wave {wave.name}", frame)
    if population is None and not options.is_area_level:
        category_columns, area = table.match_headings(options.person), table.get_heading(options.area)
        if invalid_columns := [name for name in category_columns if name not in {*wave.covariates, "stratum"}]:
            raise InvalidInputError(
                f"{invalid_columns[0]} is not known for nonrespondents, so using it as a category requires a "
                "population table.",
                reason="population-required",
            )
        frame = frame.assign(**{name: bin_values(frame[name], min_size=30).astype(str) for name in category_columns})
        is_eligible = (respondents.eligible_weight > 0) & frame[area].notna()
        eligible_cases = frame.assign(**{COUNT_COLUMN: respondents.eligible_weight})[is_eligible]
        table, population = _to_table(table.name, frame), _to_table(table.name, eligible_cases)
        options = options.model_copy(update={"count": COUNT_COLUMN, "relative_counts": True, "population_area": None})
        notes.append(
            "With no population table, each area is taken to be like its sampled cases, and others are unknown."
        )
    return EstimationInputs(table, population, options, respondents.design, open_cases), notes


def _to_table(name: str, frame: pd.DataFrame) -> DataTable:
    """Wrap a frame as a `DataTable`, so that a wave is read by the same code as an uploaded file."""
    cells = [pa.array(column, from_pandas=True) for _, column in frame.items()]
    return DataTable(build_grid(name, list(frame), cells, np.arange(len(frame)) + 2))
